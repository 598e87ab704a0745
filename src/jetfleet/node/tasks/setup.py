"""The `setup` task, which `gather_facts` runs."""

import os
import pwd
import re
import socket
import struct
import sys
import time
from typing import Dict, List, Optional

from jetfleet.node import files
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.lib import network
from jetfleet.node.model import Result, task
from jetfleet.node.runtime import Node
from jetfleet.node.system import hostname, platform_facts, services

# By the names in os-release's ID and ID_LIKE.
_DISTRIBUTIONS = {"raspbian": "Debian", "rhel": "RedHat", "centos": "CentOS", "arch": "Archlinux"}
_FAMILIES = {
    "debian": "Debian",
    "ubuntu": "Debian",
    "rhel": "RedHat",
    "fedora": "RedHat",
    "suse": "Suse",
    "arch": "Archlinux",
}
_PACKAGE_MANAGERS = ("apt-get", "dnf", "yum", "zypper", "pacman", "apk")
_DATE_FORMATS = {
    "year": "%Y",
    "month": "%m",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "weekday": "%A",
    "weekday_number": "%w",
    "weeknumber": "%W",
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "tz": "%Z",
    "tz_offset": "%z",
    "iso8601_basic_short": "%Y%m%dT%H%M%S",
}


@task
def setup(node: Node, *, filter: Optional[List[str]] = None) -> Result:
    """Gather the node's facts, under Ansible's names, and its Jetson identity as `jetson`.

    `filter` keeps those that match a pattern, such as `ansible_distribution*` or `*_mb`.
    """
    node.use_login_locale()
    facts = {"ansible_" + name: value for name, value in _facts(node).items()}
    if filter:
        from fnmatch import fnmatchcase

        patterns = [prefix + pattern for pattern in filter for prefix in ("", "ansible_")]
        facts = {
            name: value
            for name, value in facts.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
        }
    return {"ansible_facts": facts}


def _facts(node: Node) -> Result:
    manager = next(filter(node.which, _PACKAGE_MANAGERS), "unknown")
    return {
        # First, so that no interface's name can take the place of another fact.
        **_network(),
        **_system(),
        **_distribution(),
        **_hardware(),
        **_user(),
        **platform_facts.virtualization(),
        **platform_facts.selinux(),
        "local": platform_facts.local_facts(node),
        "env": dict(node.environment),
        "date_time": _date_time(),
        "pkg_mgr": manager.partition("-")[0],
        "service_mgr": "systemd" if services.systemd_runs() else "service",
        "jetson": read_jetson(),
    }


def _system() -> Result:
    system = os.uname()
    return {
        "system": system.sysname,
        "kernel": system.release,
        "kernel_version": system.version,
        "machine": system.machine,
        "architecture": system.machine,
        **hostname.facts(system.nodename),
        "python_version": "{}.{}.{}".format(*sys.version_info),
    }


def _distribution() -> Result:
    release = _assignments("/etc/os-release") or _assignments("/usr/lib/os-release")
    identifier = release.get("ID", "linux")
    name = _DISTRIBUTIONS.get(identifier, identifier.capitalize())
    lineage = [identifier, *release.get("ID_LIKE", "").split()]
    version = release.get("VERSION_ID", "NA")
    point_release = files.read_or_empty("/etc/debian_version").strip()
    exact = name == "Debian" and point_release.startswith(version + ".")
    codename = release.get("VERSION_CODENAME") or release.get("UBUNTU_CODENAME", "NA")
    lsb = _assignments("/etc/lsb-release")
    lsb_release = lsb.get("DISTRIB_RELEASE", version)
    return {
        "distribution": name,
        "distribution_version": point_release if exact else version,
        "distribution_major_version": version.partition(".")[0],
        "distribution_release": codename,
        "os_family": next((_FAMILIES[each] for each in lineage if each in _FAMILIES), name),
        "lsb": {
            "id": lsb.get("DISTRIB_ID", name),
            "release": lsb_release,
            "major_release": lsb_release.partition(".")[0],
            "codename": lsb.get("DISTRIB_CODENAME", codename),
            "description": lsb.get("DISTRIB_DESCRIPTION", release.get("PRETTY_NAME", name)),
        },
    }


def _hardware() -> Result:
    online = os.sysconf("SC_NPROCESSORS_ONLN")
    # ARM lists no sockets, and Ansible then counts each core as one.
    sockets = set(
        re.findall(r"^physical id\s*: (\d+)", files.read_or_empty("/proc/cpuinfo"), re.MULTILINE)
    )
    memory = dict(
        re.findall(r"^(\w+): +(\d+) kB", files.read_or_empty("/proc/meminfo"), re.MULTILINE)
    )
    return {
        "uptime_seconds": int(float(files.read_or_empty("/proc/uptime").partition(" ")[0] or 0)),
        "processor_vcpus": online,
        "processor_count": len(sockets) or online,
        "processor_nproc": len(os.sched_getaffinity(0)),
        **{
            name.lower() + "_mb": int(memory.get(name, 0)) // 1024
            for name in ("MemTotal", "MemFree", "SwapTotal", "SwapFree")
        },
    }


def _user() -> Result:
    account = pwd.getpwuid(os.getuid())
    return {
        "user_id": account.pw_name,
        "user_uid": account.pw_uid,
        "user_gid": account.pw_gid,
        "user_dir": account.pw_dir,
        "user_shell": account.pw_shell,
    }


def _network() -> Result:
    interfaces = network.interfaces()
    route = network.default_route()
    facts: Result = {}
    default: Result = {}
    for each in interfaces:
        link = {"macaddress": each.mac, "mtu": each.mtu}
        addresses = [_describe_address(address) for address in each.addresses]
        details = {"device": each.name, "active": each.up, **link}
        if addresses:
            details["ipv4"] = addresses[0]
        if addresses[1:]:
            details["ipv4_secondaries"] = addresses[1:]
        facts[each.name.replace("-", "_")] = details
        if route and route.interface == each.name and addresses:
            source = network.source_address(route.gateway) if route.gateway else None
            used = next((one for one in addresses if one["address"] == source), addresses[0])
            gateway = {"gateway": route.gateway} if route.gateway else {}
            default = {"interface": each.name, "alias": each.name, **link, **used, **gateway}
    every = [address.ip for each in interfaces for address in each.addresses]
    return {
        **facts,
        "interfaces": [each.name for each in interfaces],
        "all_ipv4_addresses": [ip for ip in every if not ip.startswith("127.")],
        "default_ipv4": default,
    }


def _describe_address(address: network.Address) -> Dict[str, str]:
    (number,) = struct.unpack("!I", socket.inet_aton(address.ip))
    host_bits = (1 << 32 - address.prefix) - 1
    parts = {
        "address": number,
        "netmask": 0xFFFFFFFF ^ host_bits,
        "network": number & ~host_bits,
        "broadcast": number | host_bits,
    }
    dotted = {key: socket.inet_ntoa(struct.pack("!I", value)) for key, value in parts.items()}
    return {**dotted, "prefix": str(address.prefix)}


def _date_time() -> Dict[str, str]:
    now = time.time()
    local = time.localtime(now)
    return {
        **{key: time.strftime(form, local) for key, form in _DATE_FORMATS.items()},
        "epoch": str(int(now)),
        "epoch_int": str(int(now)),
        "iso8601": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)),
        "iso8601_basic": "{}{:06d}".format(
            time.strftime("%Y%m%dT%H%M%S", local), int(now % 1 * 1e6)
        ),
    }


def _assignments(path: str) -> Dict[str, str]:
    pairs = re.findall(r"^(\w+)=(.*)", files.read_or_empty(path), re.MULTILINE)
    return {key: value.strip().strip("\"'") for key, value in pairs}
