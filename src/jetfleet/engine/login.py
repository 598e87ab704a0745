"""Turns a host's variables into the way to log in to it."""

from __future__ import annotations

import contextlib
import functools
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from jetfleet.engine.options import Options
from jetfleet.errors import InputError, Location
from jetfleet.node.lib import pythons
from jetfleet.node.lib.arguments import to_bool
from jetfleet.node.values import text_of
from jetfleet.project.inventory import LOCALHOST_NAMES
from jetfleet.project.vault import NoVaultPasswordError
from jetfleet.remote.connection import Settings
from jetfleet.templating.scope import Scope
from jetfleet.templating.source import SourceDict, Template
from jetfleet.transport.base import Target

T = TypeVar("T")

# Of several spellings that are set, the first wins, as in Ansible.
_HOST = ("ansible_ssh_host", "ansible_host")
_PORT = ("ansible_ssh_port", "ansible_port")
_USER = ("ansible_ssh_user", "ansible_user")
_KEY = ("ansible_ssh_private_key_file", "ansible_private_key_file")
_PASSWORD = ("ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
_BECOME_PASSWORD = (
    *("ansible_sudo_password", "ansible_sudo_pass"),
    *("ansible_become_pass", "ansible_become_password"),
)
_SSH_ARGS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_TIMEOUT = ("ansible_ssh_timeout", "ansible_timeout")
_INTERPRETER = ("ansible_python_interpreter",)
_OTHER_SPELLING = Location("another spelling")
# The login variables are read again for each task, and shlex is slow.
_split = functools.cache(shlex.split)

SECRET_VARIABLES = (*_PASSWORD, *_BECOME_PASSWORD)
CONNECTION_VARIABLES = frozenset(
    (*_HOST, *_PORT, *_USER, *_KEY, *SECRET_VARIABLES, *_SSH_ARGS, *_TIMEOUT, *_INTERPRETER)
) | {"ansible_connection", "ansible_become", "ansible_become_user", "ansible_become_method"}


def settings_for(name: str, scope: Scope, options: Options, folder: Path | None = None) -> Settings:
    """Return how to connect to the host. A local connection's commands start in `folder`."""
    local = bool(read_variable(scope, ("ansible_connection",), _is_local))
    read_variable(scope, ("ansible_become_method",), _only("sudo"))
    if local:
        # As in Ansible, a group's SSH settings mean nothing here, whatever they hold.
        address = read_variable(scope, _HOST, _word) or name
        target = Target(name, address, local=True, local_folder=str(folder) if folder else None)
    else:
        target = _ssh_target(name, scope, options)
    interpreter = read_variable(scope, _INTERPRETER, text_of)
    become_password, locked = options.become_password, None
    try:
        become_password = read_variable(scope, _BECOME_PASSWORD, text_of) or become_password
    except NoVaultPasswordError as error:
        locked = None if become_password else error.problem
    if options.one_password and not locked:
        become_password = become_password or target.password
    return Settings(
        target,
        interpreter=None if interpreter and interpreter.startswith("auto") else interpreter,
        become_password=become_password,
        become_password_problem=locked,
        # Runs on different fleets may all delegate to the same controller.
        takes_lock=not (local and name in LOCALHOST_NAMES),
    )


def read_variable(
    scope: Scope, spellings: tuple[str, ...], convert: Callable[[Any], T]
) -> T | None:
    """Return the first of these variables that is set. A bad value raises at its own line."""
    for name in spellings:
        is_set = name in scope and scope.origin(name) != _OTHER_SPELLING
        if is_set and (value := scope.as_written(name)) is not None:
            try:
                return convert(value)
            except ValueError as error:
                raise InputError(f"{name}: {error}", location=scope.origin(name)) from None
    return None


def user_to_become(scope: Scope, become: bool, user: str | None) -> str | None:
    """Return whom to run as, or None for the login user. Variables outrank the arguments."""
    chosen = read_variable(scope, ("ansible_become",), to_bool)
    user = read_variable(scope, ("ansible_become_user",), text_of) or user
    return (user or "root") if (become if chosen is None else chosen) else None


def is_rootless(scope: Scope) -> bool:
    """Return whether sudo is ruled out, by `jetfleet_rootless` or by `ansible_become: false`."""
    is_chosen = read_variable(scope, ("jetfleet_rootless",), to_bool)
    return is_chosen or read_variable(scope, ("ansible_become",), to_bool) is False


def python_choice(scope: Scope) -> dict[str, str]:
    """Return the variable that tells a node which of its Pythons the host's commands get."""
    # A bad value is for the tasks that need a Python to report.
    with contextlib.suppress(InputError):
        if python := read_variable(scope, ("torch_python",), text_of):
            return {pythons.VARIABLE: python}
        if venv := read_variable(scope, ("python_venv",), text_of):
            return {pythons.VARIABLE: f"{venv}/bin/python"}
    return {}


def is_apt_through_controller(scope: Scope) -> bool:
    return bool(read_variable(scope, ("apt_through_controller",), to_bool))


def with_other_spellings(
    fallbacks: Mapping[str, Any], layers: Sequence[Mapping[str, Any]]
) -> list[Mapping[str, Any]]:
    """Add a layer that defines `ansible_user` where `ansible_ssh_user` is set, or the reverse."""
    others = SourceDict(_OTHER_SPELLING)
    for older, newer in (_HOST, _PORT, _USER):
        values = [layer[older] for layer in layers if older in layer]
        if not values and any(newer in layer for layer in (fallbacks, *layers)):
            others.put(older, Template("{{ " + newer + " }}", _OTHER_SPELLING))
        # If the older name is defined by the newer one, this would be circular.
        elif values and newer not in str(values[-1]):
            others.put(newer, Template("{{ " + older + " }}", _OTHER_SPELLING))
    return [fallbacks, others, *layers]


def _ssh_target(name: str, scope: Scope, options: Options) -> Target:
    key = read_variable(scope, _KEY, text_of) or options.private_key
    ssh_args = [word for each in _SSH_ARGS for word in read_variable(scope, (each,), _words) or ()]
    if timeout := read_variable(scope, _TIMEOUT, _seconds):
        ssh_args += ["-o", f"ConnectTimeout={timeout}"]
    return Target(
        name=name,
        host=read_variable(scope, _HOST, _word) or name,
        port=read_variable(scope, _PORT, _port),
        user=read_variable(scope, _USER, _word) or options.user,
        password=read_variable(scope, _PASSWORD, text_of) or options.password,
        private_key=os.path.expanduser(key) if key else None,
        ssh_args=tuple(ssh_args),
    )


def _only(*allowed: str) -> Callable[[Any], None]:
    def check(value: Any) -> None:
        if text_of(value) not in allowed:
            raise ValueError(f"jetfleet supports {allowed[0]}, not '{value}'")

    return check


def _is_local(value: Any) -> bool:
    kind = text_of(value).removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")
    if kind not in ("local", "ssh", "paramiko", "paramiko_ssh", "smart"):
        raise ValueError(f"jetfleet supports ssh and local, not '{value}'")
    return kind == "local"


def _word(value: Any) -> str:
    text = text_of(value).strip()
    if len(text.split()) != 1 or text.startswith("-") or not text.isprintable():
        raise ValueError(f"{text!r} is not a name or an address")
    return text


def _words(value: Any) -> list[str]:
    return _split(text_of(value))


def _seconds(value: Any) -> int:
    text = text_of(value).strip()
    if not (text.isascii() and text.isdigit()):
        raise ValueError(f"'{text}' is not a whole number of seconds")
    return int(text)


def _port(value: Any) -> int:
    text = text_of(value).strip()
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 65536):
        raise ValueError(f"'{text}' is not a port number")
    return int(text)
