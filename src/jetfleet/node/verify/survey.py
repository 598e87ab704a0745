"""Reads everything that `verify` needs from one node, in one request."""

import contextlib
import functools
import os
import sys
import time
from pathlib import Path
from typing import Callable, Dict, List

from jetfleet.node import files
from jetfleet.node.cluster.identity import read_identity
from jetfleet.node.cluster.survey import survey_network
from jetfleet.node.jetson.cuda import read_gpu_groups, read_toolkit
from jetfleet.node.jetson.power import read_power
from jetfleet.node.jetson.probe import read_jetson
from jetfleet.node.jetson.sensors import read_heat
from jetfleet.node.launch.checks import find_port
from jetfleet.node.lib import environment, network, sysfs
from jetfleet.node.lib.threads import each_at_once
from jetfleet.node.model import Result, TaskError, task
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.python.programs import run_program
from jetfleet.node.runtime import Node, describe_end
from jetfleet.node.swap import system as swap
from jetfleet.node.verify import kernel, keys, machine, mpi, python, system

_GPU_SECONDS = 60
# These search folders that need not be the user's, such as /opt and /etc/pip.conf.
_SEARCHES = ("python", "mpi")
_INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "OMPI_MCA_btl_tcp_if_include")


@task
def survey_node(
    node: Node,
    *,
    parts: List[str],
    cuda_home: Path,
    venv: Path,
    hostfile: Path,
    mpi_prefixes: List[Path],
    uses_mpi: bool,
    look_up_names: bool,
    torch_python: PythonSpec,
) -> Result:
    """Return each of the `parts` by name, the `errors` of those that failed, and the `clock`."""
    started = time.time()
    shell = functools.lru_cache()(lambda: _shell_variables(node))
    # Once, before the threads start. If it fails, each part that needs it reports that.
    with contextlib.suppress(OSError, TaskError):
        shell()
    readers: Dict[str, Callable[[], Result]] = {
        "board": lambda: {**read_jetson(str(cuda_home)), "kernel": os.uname().release},
        "cuda": lambda: {**read_toolkit(node, home=cuda_home), **read_gpu_groups(node)},
        "gpu": lambda: _run_kernel(node),
        "python": lambda: python.read(node, shell(), torch_python, look_up_names),
        "mpi": lambda: mpi.read(node, shell(), list(map(str, mpi_prefixes)), uses_mpi),
        "swap": swap.totals,
        "disk": lambda: machine.read_disks(str(venv)),
        "memory": lambda: machine.read_memory(node),
        "shared_memory": system.read_shared_memory,
        "l4t_packages": system.read_l4t_packages,
        "processes": machine.read_processes,
        "identity": lambda: read_identity(node),
        "keys": keys.read_keys,
        "names": lambda: _read_names(node, shell(), hostfile, look_up_names),
        "network": lambda: _read_network(node),
        "power": lambda: read_power(node),
        "sensors": read_heat,
    }
    found: Result = {"errors": {}}

    def read(part: str) -> None:
        try:
            with contextlib.ExitStack() if part in _SEARCHES else sysfs.strictly():
                found[part] = readers[part]()
        except Exception as error:
            found["errors"][part] = str(error) or type(error).__name__

    # The parts that wait for a child process get a thread each.
    slow = [[part] for part in parts if part in ("gpu", "python", "mpi")]
    quick = [part for part in parts if [part] not in slow]
    each_at_once(lambda batch: list(map(read, batch)), [*slow, quick])
    return {**found, "clock": [started, time.time()]}


def _shell_variables(node: Node) -> Dict[str, str]:
    """Return the environment of a command that the user starts over SSH."""
    # Shells pass over an environment file that they cannot read, but this raises.
    files.read(os.path.expanduser("~/" + environment.ENVIRONMENT_FILE))
    ended = node.run(environment.provisioned(["env", "-0"]), check=False, timeout=30)
    if ended.rc != 0 or ended.timed_out:
        cause = ended.last_lines or "the shell " + describe_end(ended)
        raise TaskError("~/{} does not load: {}".format(environment.ENVIRONMENT_FILE, cause))
    pairs = (entry.partition("=") for entry in ended.stdout.split("\0") if entry)
    return {name: value for name, _, value in pairs}


def _run_kernel(node: Node) -> Result:
    command = environment.provisioned([sys.executable, "-IBS"])
    found, ended = run_program(node, command, kernel, "run_kernel", timeout=_GPU_SECONDS)
    passed = ended.rc == 0 and not ended.timed_out and found.get("step") == "done"
    return {**found, "end": None if passed else describe_end(ended), "output": ended.last_lines}


def _read_names(node: Node, shell: Dict[str, str], hostfile: Path, look_up: bool) -> Result:
    path, hostname = os.path.join(os.path.expanduser("~"), hostfile), os.uname().nodename
    resolves = None
    if look_up and not shell.get("GLOO_SOCKET_IFNAME"):
        resolves = node.run(["getent", "ahosts", hostname], check=False, timeout=15).rc == 0
    ssh_config = sysfs.text(os.path.expanduser("~/.ssh/config")) or ""
    return {
        "hostname": hostname,
        "hostname_resolves": resolves,
        "ssh_block": ssh_config.partition("# BEGIN jetfleet\n")[2].partition("# END jetfleet")[0],
        "hostfile_path": path,
        "hostfile": sysfs.text(path),
        "etc_hosts": sysfs.text("/etc/hosts") or "",
        "interfaces": {name: shell[name] for name in _INTERFACE_VARIABLES if shell.get(name)},
    }


def _read_network(node: Node) -> Result:
    links = {}
    for interface in network.interfaces():
        folder = "/sys/class/net/" + interface.name
        if interface.addresses:
            links[interface.name] = {
                "mtu": interface.mtu,
                "speed": sysfs.number(folder + "/speed"),
                "duplex": sysfs.text(folder + "/duplex"),
                "wireless": bool(sysfs.entries(folder, "wireless|phy80211")),
            }
    port = find_port(node, wanted=0)["port"]
    return {**survey_network(node), "links": links, "port": port}
