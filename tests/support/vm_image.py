"""The SD card of the virtual machines: Debian for arm64 with systemd, built once.

Emulation is slow, so the packages are unpacked natively, and only their `postinst` scripts run in
a machine. Nothing is registered with this machine's kernel.
"""

from __future__ import annotations

import io
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from jetfleet.errors import JetfleetError
from jetfleet.sim import access, contents, host, rootfs, wheels
from jetfleet.sim.boards import BOARDS, DEFAULT_BOARD, DEVICE_TREE
from jetfleet.sim.plan import FIRST_NODE_OCTET, SUBNET, File, Link
from jetfleet.sim.spec import DEFAULT_PASSWORD, LOGIN_HOME, LOGIN_UID, LOGIN_USER, NodeSpec

# As on a stock board, there is no pip and no python3-venv.
_PACKAGES = [
    "?essential",
    *("apt", "mawk", "usr-is-merged", "e2fsprogs", "fdisk", "kmod", "mount", "udev", "procps"),
    *("systemd-sysv", "systemd-timesyncd", "dbus", "libpam-systemd", "network-manager"),
    *("openssh-server", "openssh-client", "sudo", "python3", "iproute2", "tzdata"),
]
# It has ext4 and NVMe built in, and so needs no initramfs.
_KERNEL = "linux-image-cloud-arm64"

_CONFIGURED = "all packages are configured"
_CONFIGURE = f"""#!/bin/sh -ex
export PATH={host.SYSTEM_PATH} DEBIAN_FRONTEND=noninteractive
mount -t proc proc /proc
mount -t devtmpfs dev /dev
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
dpkg --force-unsafe-io --force-depends --configure base-passwd mawk base-files debconf
dpkg --force-unsafe-io --configure --pending
depmod
groupadd --system --force render
useradd --uid {LOGIN_UID} --create-home --groups sudo --shell /bin/bash {LOGIN_USER}
echo '{LOGIN_USER}:{DEFAULT_PASSWORD}' | chpasswd
rm -f /usr/sbin/policy-rc.d /etc/ssh/ssh_host_*
echo u > /proc/sysrq-trigger
sync
sleep 2
echo {_CONFIGURED}
"""

MAX_MACHINES = 2
INTERFACE = "enp0s2"


def mac_address(index: int) -> str:
    return f"02:00:00:00:01:{index:02x}"


# What JetPack's nvzramconfig does: half of the RAM as compressed swap, ahead of any file.
_ZRAM = """\
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -ec 'modprobe zram; echo 1500M > /sys/block/zram0/disksize'
ExecStart=mkswap /dev/zram0
ExecStart=swapon --priority 5 /dev/zram0
"""
_PLAIN_NETWORK = """\
[Service]
Type=oneshot
ExecStart=ip address add ${ADDRESS}/24 dev eth0
ExecStart=ip link set eth0 up
"""
_SETTINGS = {
    "/etc/systemd/system/nvzramconfig.service": _ZRAM,
    # The worst that ext4 allows: content reaches the card only when it is flushed, while names
    # (`commit=1` in vm.py) do so at once.
    "/etc/sysctl.d/slow-card.conf": "vm.dirty_expire_centisecs = 360000\n",
    "/etc/systemd/journald.conf.d/volatile.conf": "[Journal]\nStorage=volatile\nReadKMsg=no\n",
    "/etc/systemd/logind.conf.d/keep.conf": "[Login]\nUserStopDelaySec=infinity\n",
    "/etc/modules-load.d/network.conf": "virtio_pci\nvirtio_net\n",
    "/etc/systemd/system/plain-network.service": _PLAIN_NETWORK,
    "/etc/systemd/system/systemd-udev-trigger.service.d/few.conf": (
        "[Service]\nExecStart=\nExecStart=udevadm trigger -c add -s net -s block\n"
    ),
    # A profile for each machine, in place of a DHCP server.
    **{
        f"/etc/NetworkManager/system-connections/wired{index}.nmconnection": (
            f"[connection]\nid=wired{index}\ntype=ethernet\n"
            f"[ethernet]\nmac-address={mac_address(index)}\n"
            f"[ipv4]\nmethod=manual\naddress1={SUBNET}.{FIRST_NODE_OCTET + index}/24\n"
            "[ipv6]\nmethod=disabled\n"
        )
        for index in range(MAX_MACHINES)
    },
}
_LINKS = {
    "/etc/systemd/system/multi-user.target.wants/nvzramconfig.service": "../nvzramconfig.service",
    # These only cost time. user@0 would start with each of the tests' own logins.
    **{
        f"/etc/systemd/system/{unit}": "/dev/null"
        for unit in (
            *("user@0.service", "getty.target", "timers.target", "e2scrub_reap.service"),
            *("NetworkManager-wait-online.service", "NetworkManager-dispatcher.service"),
            *("modprobe@.service", "kmod-static-nodes.service", "ldconfig.service"),
            *("systemd-sysusers.service", "systemd-journal-catalog-update.service"),
            *("systemd-binfmt.service", "systemd-random-seed.service", "systemd-repart.service"),
            *("systemd-tmpfiles-setup-dev.service", "systemd-journal-flush.service"),
            *("systemd-update-utmp.service", "systemd-update-utmp-runlevel.service"),
            *("dev-hugepages.mount", "dev-mqueue.mount", "proc-sys-fs-binfmt_misc.automount"),
            *("sys-kernel-debug.mount", "sys-kernel-tracing.mount", "systemd-fsckd.socket"),
        )
    },
    **{
        f"/etc/systemd/system-generators/systemd-{name}-generator": "/dev/null"
        for name in (
            *("cryptsetup", "getty", "gpt-auto", "hibernate-resume", "integritysetup", "rc-local"),
            *("run", "system-update", "sysv", "veritysetup"),
        )
    },
}
# As after the first-boot setup: a password, and no key.
BOARD = NodeSpec(sudo="password", key_login=False, interface=INTERFACE, files=_SETTINGS)

# PyPI's build of this release for aarch64 needs no CUDA.
_WHEELS = ["torch==2.9.1", "numpy", "pip", "setuptools", "wheel"]

SYSTEM = host.cached("vm-system", (rootfs.SUITE, _PACKAGES, _KERNEL, _CONFIGURE))
CARD = host.cached("vm-card", (SYSTEM.name, BOARD, BOARDS[DEFAULT_BOARD], _LINKS))
WHEELS = host.cached("vm-wheels", _WHEELS)
# What `time_source` installs.
_DEBS = ["chrony", "ucf", "sensible-utils"]
DEBS = host.cached("vm-debs", (rootfs.SUITE, _DEBS))

# No pointer authentication and one core, which are the cheapest to emulate.
HARDWARE = ["-machine", "virt", "-cpu", "cortex-a72", "-m", "3G", "-nodefaults", "-display", "none"]


# Protections that are costly to emulate.
_UNPROTECTED = "mitigations=off norandmaps init_on_alloc=0 audit=0 lsm=capability SYSTEMD_SECCOMP=0"


def qemu(kernel: Path, disk: Path, *boot_options: str) -> list[str]:
    """The command for a machine that boots from `disk`."""
    options = " ".join(
        ["root=/dev/nvme0n1 rootfstype=ext4 rootwait quiet", _UNPROTECTED, *boot_options]
    )
    return [
        host.program("qemu-system-aarch64"),
        *HARDWARE,
        *("-kernel", str(kernel), "-append", options),
        *nvme(disk),
    ]


def nvme(disk: Path) -> list[str]:
    # `unsafe` spares this machine's disk. A flush still reaches the file, which outlives qemu.
    return [
        *("-drive", f"if=none,id={disk.stem},file={disk},format={disk.suffix[1:]},cache=unsafe"),
        *("-device", f"nvme,drive={disk.stem},serial={disk.stem}"),
    ]


def _apt_in(folder: Path) -> Callable[..., str]:
    """Return what runs an apt program for arm64. This machine's apt gives only its proxy."""
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "status").touch()
    mirror = [*rootfs.mirror(), "http://deb.debian.org/debian"][0]
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(
        f"deb [signed-by={keyring}] {mirror} {rootfs.SUITE} main\n"
    )
    (folder / "apt.conf").write_text(
        "#clear APT;\n#clear DPkg;\n"
        'APT { Architecture "arm64"; Architectures "arm64"; Sandbox::User "root"; };\n'
        f'Dir {{ State "{folder}"; State::status "{folder}/status"; Cache "{folder}"; }};\n'
        f'Dir::Etc {{ SourceList "{folder}/sources.list"; SourceParts "-"; }};\n'
    )

    def apt(program: str, *arguments: str) -> str:
        command = [program, "--config-file", folder / "apt.conf", *arguments]
        return host.run(command, cwd=folder, to="download Debian's arm64 packages")

    apt("apt-get", "update")
    return apt


def _download(folder: Path) -> tuple[list[Path], Path]:
    """Return the packages and the kernel's package."""
    apt = _apt_in(folder)
    apt("apt-get", "install", "--yes", "--download-only", "--no-install-recommends", *_PACKAGES)
    apt("apt-get", "download", *re.findall(r"Depends: (\S+)", apt("apt-cache", "depends", _KERNEL)))
    return sorted(folder.glob("archives/*.deb")), next(folder.glob("linux-image-*.deb"))


def _extract(package: Path, root: Path) -> list[str]:
    """Return the paths that it has put under `root`."""
    line = 'dpkg-deb --fsys-tarfile "$0" | tar -xv --keep-directory-symlink -C "$1"'
    listed = host.run(["bash", "-o", "pipefail", "-c", line, package, root], to="unpack a package")
    return [name[1:].rstrip("/") or "/." for name in listed.splitlines()]


def _unpack(package: Path, root: Path) -> None:
    """Do what `dpkg --unpack` does, without the `preinst` script."""
    database, control = root / "var/lib/dpkg", package.with_suffix(".control")
    host.run(["dpkg-deb", "--control", package, control], to=f"unpack {package.name}")
    fields = (control / "control").read_text().rstrip("\n")
    (control / "control").unlink()
    name = package.name.partition("_")[0] + (":arm64" if "\nMulti-Arch: same" in fields else "")
    (control / "list").write_text("".join(f"{path}\n" for path in _extract(package, root)))
    for file in control.iterdir():
        file.rename(database / f"info/{name}.{file.name}")
    with open(database / "status", "a") as status:
        status.write(f"{fields}\nStatus: install ok unpacked\n\n")


def _build_system(folder: Path) -> None:
    print("Building Debian for arm64 (once; about five minutes)", file=sys.stderr)
    disk = folder / "card.raw"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        packages, kernel = _download(Path(scratch, "apt"))
        root = Path(scratch, "root")
        for name in ("bin", "sbin", "lib"):
            (root / "usr" / name).mkdir(parents=True)
            (root / name).symlink_to(f"usr/{name}")
        (root / "var/lib/dpkg/info").mkdir(parents=True)
        (root / "var/lib/dpkg/info/format").write_text("1\n")
        for package in packages:
            _unpack(package, root)
        _extract(kernel, root)
        shutil.move(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        (root / "root/configure").write_text(_CONFIGURE)
        (root / "root/configure").chmod(0o755)
        mkfs = [
            host.program("mkfs.ext4"),
            "-q",
            "-E",
            "lazy_itable_init=0",
            "-d",
            root,
            disk,
            "16G",
        ]
        host.run(mkfs, to="make the card's file system")
    command = qemu(folder / "kernel", disk, "rw init=/root/configure panic=-1")
    with open(folder / "console.log", "w+", errors="replace") as log:
        subprocess.run(
            [*command, "-no-reboot", "-serial", "stdio"], stdin=subprocess.DEVNULL, stdout=log
        )
        log.seek(0)
        console = log.read()
    assert f"\n{_CONFIGURED}" in console, console[-4000:]


def _build_card(folder: Path) -> None:
    """Add a simulated board's files to the system, and its name to qemu's device tree."""
    files = contents.of_node(
        BOARD,
        host_key=access.make_key(folder / "host_key"),
        login_key=access.make_key(folder / "root_key"),
        rootless=False,
    )
    files["/root/.ssh/authorized_keys"] = File((folder / "root_key.pub").read_bytes())
    files |= {path: Link(target) for path, target in _LINKS.items()}

    tree = folder / "board.dtb"
    dump = [host.program("qemu-system-aarch64"), *HARDWARE, "-machine", f"dumpdtb={tree}"]
    host.run(dump, to="read qemu's device tree")
    for name in ("model", "compatible"):
        values = files.pop(f"{DEVICE_TREE}/{name}").content.decode().rstrip("\0").split("\0")
        host.run([host.program("fdtput"), "-ts", tree, "/", name, *values], to="name the board")

    with tarfile.open(folder / "files.tar", "w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path[1:])
            entry.uid = entry.gid = LOGIN_UID if path.startswith(LOGIN_HOME) else 0
            if isinstance(file, Link):
                entry.type, entry.linkname = tarfile.SYMTYPE, file.target
                archive.addfile(entry)
            else:
                # NetworkManager ignores a profile that others can read.
                entry.mode = 0o600 if path.endswith(".nmconnection") else file.mode
                entry.size = len(file.content)
                archive.addfile(entry, io.BytesIO(file.content))
    script = """
        cp --sparse=always "$0" card.raw
        mkdir root
        mount -o loop card.raw root
        tar -x --numeric-owner -f files.tar -C root
        umount root
    """
    confined = [host.program("unshare"), "--mount", "sh", "-ec", script, SYSTEM / "card.raw"]
    host.run(confined, cwd=folder, to="write the board's files to the card")


def _download_wheels(folder: Path) -> None:
    print("Downloading PyTorch for aarch64 (once; 130 MB)", file=sys.stderr)
    wheels.download(_WHEELS, rootfs.PYTHON_VERSION, folder, machine="aarch64")


def _download_debs(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _apt_in(Path(scratch))("apt-get", "download", *_DEBS)
        for package in Path(scratch).glob("*.deb"):
            shutil.move(package, folder)


def prepare() -> None:
    host.build_once(DEBS, _download_debs)
    host.build_once(WHEELS, _download_wheels)
    host.build_once(SYSTEM, _build_system)
    host.build_once(CARD, _build_card)


if __name__ == "__main__":
    try:
        prepare()
    except JetfleetError as error:
        sys.exit(f"{error}\n{error.problem.evidence}\n{error.problem.hint}")
