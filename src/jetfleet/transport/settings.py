"""The SSH settings of one host, taken from the options that `ssh -G` prints."""

from __future__ import annotations

import os
import pwd
import re
import shlex
import socket
from collections.abc import Mapping, Sequence
from typing import Literal

from jetfleet.errors import InputError
from jetfleet.node.lib.known_hosts import host_field

DEFAULT_PORT = 22
DEFAULT_CONNECT_TIMEOUT = 10.0

JUMP_HOST = re.compile(r"(?:ssh://)?(?:(?P<user>.+)@)?(?P<host>\[.+\]|[^:]+)(?::(?P<port>\d+))?")

Options = Mapping[str, Sequence[str]]
OnUnknownKey = Literal["accept", "ask", "refuse"]

_ON_UNKNOWN_KEY: dict[str, OnUnknownKey] = {
    "true": "refuse",
    "yes": "refuse",
    "accept-new": "accept",
    "false": "accept",
    "no": "accept",
}
_ADDRESS_FAMILIES = {"inet": socket.AF_INET, "inet6": socket.AF_INET6}
_METHOD_SWITCHES = {
    "publickey": "pubkeyauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
    "password": "passwordauthentication",
}


class Settings:
    """How to reach, trust and log in to one host. Equal jump hosts share a connection."""

    def __init__(
        self,
        options: HostOptions,
        jump: Settings | None,
        private_key: str | None,
        is_jump_host: bool,
    ) -> None:
        get, is_on = options.get, options.is_on
        self.hostname = options.expand("%h")
        self.port = int(options.expand("%p"))
        self.user = options.expand("%r")

        self.is_jump_host = is_jump_host
        self.jump = jump
        self.proxy_template = get("proxycommand")
        self.proxy_command = self.proxy_template and options.expand(self.proxy_template)
        self.address_family = _ADDRESS_FAMILIES.get(get("addressfamily") or "", socket.AF_UNSPEC)
        self.bind_address = get("bindaddress")
        self.connect_timeout = float(get("connecttimeout") or 0) or DEFAULT_CONNECT_TIMEOUT
        self.keepalive_interval = int(get("serveraliveinterval") or 0)

        self.host_key_alias = get("hostkeyalias")
        self.user_known_hosts = options.paths_on_one_line("userknownhostsfile")
        self.global_known_hosts = options.paths_on_one_line("globalknownhostsfile")
        self.hash_known_hosts = is_on("hashknownhosts")
        self.on_unknown_key = _ON_UNKNOWN_KEY.get(get("stricthostkeychecking") or "", "ask")
        self.revoked_host_keys = next(iter(options.paths("revokedhostkeys")), None)
        # Its arguments, with the tokens that depend on the host key still unexpanded.
        self.known_hosts_command = options.known_hosts_command()
        self.check_host_ip = is_on("checkhostip")

        # The algorithms that the ssh config allows. None means that there is no config.
        self.ciphers = options.listed("ciphers")
        self.macs = options.listed("macs")
        self.kex = options.listed("kexalgorithms")
        self.host_key_algorithms = options.listed("hostkeyalgorithms")
        # The second is its name before OpenSSH 8.5.
        self._signatures = options.listed("pubkeyacceptedalgorithms", "pubkeyacceptedkeytypes")
        self.minimum_rsa_bits = int(get("requiredrsasize") or 1024)

        preferred = options.listed("preferredauthentications") or _METHOD_SWITCHES
        self.methods = {
            method
            for method, switch in _METHOD_SWITCHES.items()
            if method in preferred and get(switch) not in ("no", "false")
        }
        self.batch_mode = is_on("batchmode")
        self.private_key = private_key
        self.identity_files = options.paths("identityfile")
        self.certificate_files = options.paths("certificatefile")
        self.identities_only = is_on("identitiesonly")
        self.agent_socket = options.agent_socket("identityagent", "SSH_AUTH_SOCK")
        self.forwarded_agent_socket = (
            self.agent_socket if is_on("forwardagent") else options.agent_socket("forwardagent")
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.hostname, self.port))

    def signs_with(self, algorithm: str) -> bool:
        return self._signatures is None or algorithm in self._signatures

    @property
    def address(self) -> str:
        """The host's name for messages."""
        if self.port == DEFAULT_PORT:
            return self.hostname
        return f"{self.hostname} port {self.port}"

    @property
    def known_as(self) -> str:
        """The host's name in known_hosts."""
        if self.host_key_alias:
            return self.host_key_alias.lower()
        return host_field(self.hostname.lower(), self.port)


def local_account() -> tuple[str, str]:
    """Return the local user's name and home. As in ssh, they come from the password database."""
    try:
        entry = pwd.getpwuid(os.getuid())
    except KeyError:
        return os.environ.get("USER", str(os.getuid())), os.path.expanduser("~")
    return entry.pw_name, entry.pw_dir


class HostOptions:
    """Reads single options, and expands what `ssh -G` leaves unexpanded."""

    def __init__(self, host: str, options: Options) -> None:
        self._options = options
        local_user, self._home = local_account()
        local_host = socket.gethostname()
        hostname, port, user = (options[name][0] for name in ("hostname", "port", "user"))
        last_jump = JUMP_HOST.fullmatch((self.get("proxyjump") or "").rpartition(",")[2])
        self._tokens = {
            "%": "%",
            "C": self.get("controlpath") or "",
            "d": self._home,
            "h": hostname,
            "i": str(os.getuid()),
            "j": last_jump["host"].strip("[]") if last_jump else "",
            "k": self.get("hostkeyalias") or host,
            "L": local_host.partition(".")[0],
            "l": local_host,
            "n": host,
            "p": port,
            "r": user,
            "u": local_user,
        }

    def get(self, name: str) -> str | None:
        value = self._options.get(name, ["none"])[0]
        return None if value == "none" else value

    def is_on(self, name: str) -> bool:
        return self.get(name) in ("yes", "true")

    def expand(self, text: str) -> str:
        return re.sub(r"%(.)", lambda token: self._tokens.get(token[1], token[0]), text)

    def listed(self, *names: str) -> list[str] | None:
        """Return the comma-separated values of the first of these options that is set."""
        return next((text.split(",") for name in names if (text := self.get(name))), None)

    def _path(self, text: str) -> str:
        path = re.sub(r"\$\{\w+\}", lambda name: os.path.expandvars(name[0]), self.expand(text))
        return self._home + path[1:] if path.startswith("~/") else os.path.expanduser(path)

    def paths(self, name: str) -> tuple[str, ...]:
        return tuple(self._path(text) for text in self._options.get(name, ()) if text != "none")

    def paths_on_one_line(self, name: str) -> tuple[str, ...]:
        # ssh prints these unquoted, so a space inside a path looks like one between paths.
        paths: list[str] = []
        for word in (self.get(name) or "").split():
            if paths and paths[-1].startswith(("/", "~")) and not word.startswith(("/", "~")):
                paths[-1] += f" {word}"
            else:
                paths.append(word)
        return tuple(map(self._path, paths))

    def known_hosts_command(self) -> tuple[str, ...]:
        try:
            return tuple(map(self._path, shlex.split(self.get("knownhostscommand") or "")))
        except ValueError as error:
            raise InputError(
                f"Cannot read KnownHostsCommand: {error}", hint="Correct it in your ssh config."
            ) from None

    def agent_socket(self, name: str, default: str = "none") -> str | None:
        value = self._options.get(name, [default])[0]
        if value == "SSH_AUTH_SOCK" or re.fullmatch(r"\$\w+", value):
            return os.environ.get(value.removeprefix("$")) or None
        return None if value in ("none", "no", "false") else self._path(value)
