"""Resolves a host's settings by running the user's own ssh client with -G."""

from __future__ import annotations

import getopt
import os
import re
import shutil
from dataclasses import replace

from jetfleet.errors import InputError
from jetfleet.transport.base import Target
from jetfleet.transport.cancel_scope import CancelScope
from jetfleet.transport.programs import run_program
from jetfleet.transport.settings import (
    DEFAULT_PORT,
    JUMP_HOST,
    HostOptions,
    Options,
    Settings,
    local_account,
)

_SSH_FLAGS = "1246AaCfGgKkMNnqsTtvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:o:P:p:R:S:W:w:"
_MAX_JUMPS = 10
# Names reach a shell through ProxyCommand and Match exec, and ssh before 9.6 does not check them.
_UNSAFE_HOST = re.compile(r"""^$|^-|@-|[\s\x00-\x1f'"`$\\;&<>|(){},]""")
_UNSAFE_USER = re.compile(r"""^-|\s-|\\$|\$.|[\x00-\x1f'"`;&<>|(){}]""")


class SshConfig:
    def __init__(self, scope: CancelScope) -> None:
        self._scope = scope
        self._client = shutil.which("ssh")
        self._resolved: dict[tuple[Target, bool], Settings] = {}

    def resolve(self, target: Target, jumps: int = 0) -> Settings:
        key = (replace(target, name="", password=None), jumps > 0)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(target, jumps)
        return self._resolved[key]

    def _resolve(self, target: Target, jumps: int) -> Settings:
        _check_names(target)
        flags = _parse_flags(target.ssh_args)
        key = os.path.expanduser(target.private_key) if target.private_key else None
        is_jump_host = jumps > 0
        options = HostOptions(target.host, self._read(target, key, is_jump_host))
        if options.get("proxycommand") and options.is_on("proxyusefdpass"):
            raise InputError(
                f"The ssh config for {target.host} sets ProxyUseFdpass, which is not supported",
                hint="Use ProxyJump, or a ProxyCommand that relays its input and output.",
            )
        chain = options.get("proxyjump")
        if chain is None:
            return Settings(options, None, key, is_jump_host)
        if jumps == _MAX_JUMPS:
            raise InputError(
                f"The jump hosts around {target.host} form a loop",
                hint="Give the first jump host 'ProxyJump none' in your ssh config.",
            )
        hop = _last_hop(options.expand(chain), flags.get("-F"))
        return Settings(options, self.resolve(hop, jumps + 1), key, is_jump_host)

    def _read(self, target: Target, key: str | None, is_jump_host: bool) -> Options:
        if self._client is None:
            return _options_without_client(target, key)
        # ssh keeps the first value that it sees, so the inventory's come first.
        command = [self._client, "-G", "-T", "-o", "RemoteCommand=none"]
        for flag, value in (("-l", target.user), ("-p", target.port), ("-i", key)):
            if value is not None:
                command += [flag, str(value)]
        # ssh prints the control path expanded, which tells us what %C is in its version.
        command += [*target.ssh_args, "-S", "%C"]
        # `Match command` and `Match sessiontype` must see the kind of session that we will open.
        if is_jump_host:
            command += ["-N", "--", target.host]
        else:
            command += ["--", target.host, "exec /bin/sh"]
        done = run_program(command, self._scope)
        if done.returncode != 0:
            # The arguments are not shown, because a ProxyCommand among them may hold a token.
            raise InputError(
                f"ssh refuses the options or the configuration for {target.host}",
                evidence=done.stderr,
                hint="Check your ssh config and ansible_ssh_common_args with 'ssh -G HOST'.",
            )
        options: dict[str, list[str]] = {}
        for line in done.stdout.splitlines():
            name, _, text = line.partition(" ")
            options.setdefault(name, []).append(text)
        return options


def _check_names(target: Target) -> None:
    if _UNSAFE_HOST.search(target.host):
        raise InputError(
            f"{target.host!r} is not a host name or an address",
            hint="Correct the node's name or its ansible_host.",
        )
    if _UNSAFE_USER.search(target.user or ""):
        raise InputError(f"{target.user!r} is not a user name", hint="Correct ansible_user.")


def _parse_flags(ssh_args: tuple[str, ...]) -> dict[str, str]:
    """Return the options. Refuse any other word, which ssh would take for the host."""
    try:
        flags, words = getopt.getopt(list(ssh_args), _SSH_FLAGS)
        if words or "--" in ssh_args:
            raise getopt.GetoptError(f"{(words or ['--'])[0]!r} is not an option")
    except getopt.GetoptError as error:
        raise InputError(
            f"Bad ssh arguments: {error}",
            hint="Correct ansible_ssh_common_args. Quote a value that has spaces, as in "
            "-o ProxyCommand='nc %h %p'.",
        ) from None
    return dict(flags)


def _last_hop(chain: str, config_file: str | None) -> Target:
    """Return the last host of a ProxyJump. As in ssh, it inherits -F and no other argument."""
    earlier, _, last = chain.rpartition(",")
    hop = JUMP_HOST.fullmatch(last)
    if hop is None:
        raise InputError(f"{last!r} is not a jump host", hint="Write it as [USER@]HOST[:PORT].")
    return Target(
        name=last,
        host=hop["host"].strip("[]"),
        port=int(hop["port"]) if hop["port"] else None,
        user=hop["user"],
        ssh_args=(
            *(("-F", config_file) if config_file else ()),
            *(("-J", earlier) if earlier else ()),
        ),
    )


def _options_without_client(target: Target, key: str | None) -> Options:
    user, home = local_account()
    if target.ssh_args or os.path.exists(os.path.join(home, ".ssh", "config")):
        raise InputError(
            "ssh options and ~/.ssh/config are read with the ssh command, which is not installed",
            hint="Install the OpenSSH client: sudo apt install openssh-client",
        )
    default_keys = [f"~/.ssh/id_{kind}" for kind in ("rsa", "ecdsa", "ed25519")]
    return {
        "hostname": [target.host],
        "port": [str(target.port or DEFAULT_PORT)],
        "user": [target.user or user],
        "identityfile": [] if key else default_keys,
        "userknownhostsfile": ["~/.ssh/known_hosts"],
        "globalknownhostsfile": ["/etc/ssh/ssh_known_hosts"],
    }
