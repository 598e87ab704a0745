"""jetfleet for scripts. Each function runs the command of its name, and asks nothing.

from jetfleet import api

assert api.apply("inventories/lab.yaml", tags=["pytorch"])
trained = api.run("inventories/lab.yaml", ["train.py", "--epochs", "3"], torch=True, push=".")
print(trained.output["orin01"], trained["job"]["hosts"]["orin01"]["usage"]["joules"])

A keyword is the command's long option, as `skip_tags` is `--skip-tags`. In addition, `extra_vars`
is a mapping, and `stream` is a text file that gets what the command would have printed.
A bad argument or file raises InputError. A node that fails or is down is in the result.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from jetfleet import cli
from jetfleet.cli.script import Script
from jetfleet.cli.session import Session
from jetfleet.errors import ExitCode, InputError, InputErrors, Location
from jetfleet.fleet.verify import run as verifying
from jetfleet.fleet.verify.results import Check, Report, Status
from jetfleet.masking import SECRETS
from jetfleet.templating.source import SourceDict

__all__ = ["Check", "InputError", "Report", "Result", "Status"]
__all__ += ["apply", "jobs", "logs", "pull", "push", "run", "stop", "verify"]

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    """How a command ended. It is true if that succeeded, and `result[KEY]` reads `document`."""

    exit_code: int
    # What `--json` prints.
    document: dict[str, Any]
    # The last 10,000 lines that a job printed on each node.
    output: dict[str, str] = field(repr=False)

    @property
    def ok(self) -> bool:
        return self.exit_code == ExitCode.OK

    def __bool__(self) -> bool:
        return self.ok

    def __getitem__(self, key: str) -> Any:
        return self.document[key]


def apply(inventory: FilePath, playbook: FilePath | None = None, **options: Any) -> Result:
    """Provision the nodes, or run a playbook on them."""
    return _call("apply", [inventory] if playbook is None else [inventory, playbook], options)


def run(inventory: FilePath, command: str | Sequence[object] = (), **options: Any) -> Result:
    """Run a job. A string is a shell line, and a list of several words arrives unchanged."""
    words = [command] if isinstance(command, str) else list(map(str, command))
    return _call("run", [inventory], options, words)


def jobs(inventory: FilePath, **options: Any) -> Result:
    """List or prune the jobs on the nodes."""
    return _call("jobs", [inventory], options)


def logs(inventory: FilePath, name: str, **options: Any) -> Result:
    """Read, follow or save a job's output."""
    return _call("logs", [inventory, name], options)


def stop(inventory: FilePath, name: str, **options: Any) -> Result:
    """End a job on all its nodes."""
    return _call("stop", [inventory, name], options)


def push(inventory: FilePath, source: FilePath, dest: FilePath, **options: Any) -> Result:
    """Copy what differs in a file or folder to every node."""
    return _call("push", [inventory, source, dest], options)


def pull(inventory: FilePath, source: FilePath, dest: FilePath, **options: Any) -> Result:
    """Copy what differs from every node."""
    return _call("pull", [inventory, source, dest], options)


def verify(
    inventory: FilePath,
    *,
    quick: bool = False,
    strict: bool = False,
    only: str | Iterable[str] | None = None,
    limit: str | None = None,
    extra_vars: Mapping[str, Any] | None = None,
    save: FilePath | None = None,
    against: FilePath | None = None,
) -> Report:
    """Check whether the nodes are ready."""
    options = {"limit": limit, "extra_vars": extra_vars}
    with _arguments("verify", [inventory], options) as args, Session(args) as session:
        return verifying.verify(
            session.open_run(),
            quick=quick,
            strict=strict,
            only=only.replace(" ", "").split(",") if isinstance(only, str) else only,
            save=Path(save) if save else None,
            against=Path(against) if against else None,
        )


def _call(
    command: str, operands: list[FilePath], options: dict[str, Any], words: Sequence[str] = ()
) -> Result:
    with _arguments(command, operands, options, words) as args:
        exit_code = int(args.run(args))
    if exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    output = {host: "".join(lines) for host, lines in args.script.lines.items()}
    return Result(exit_code, args.script.document, output)


@contextlib.contextmanager
def _arguments(
    command: str, operands: list[FilePath], options: dict[str, Any], words: Sequence[str] = ()
) -> Iterator[argparse.Namespace]:
    """Yield what the command's own parser makes of a call, and pass on warnings and errors."""
    variables = SourceDict(Location("extra_vars"))
    variables.update(options.pop("extra_vars", None) or {})
    stream: TextIO | None = options.pop("stream", None)
    with open(os.devnull, "w", errors="replace") as nowhere:
        script = Script(stream or nowhere, variables)
        try:
            flags = [flag for each in options.items() for flag in _flags(*each)]
            paths = [os.fspath(each) for each in operands]
            args = cli.parse([command, *paths, "--json", *flags], list(words))
            args.script = script
            yield args
        except InputError as error:
            raise InputErrors(SECRETS.mask(error.problems)) from None
        finally:
            for problem in script.warnings:
                warnings.warn(str(SECRETS.mask(problem)), stacklevel=1)


def _flags(keyword: str, value: object) -> list[str]:
    option = "--" + keyword.rstrip("_").replace("_", "-")
    if value is None or isinstance(value, bool):
        return [option] if value else []
    if isinstance(value, Mapping):
        pairs = (name if each is None else f"{name}={each}" for name, each in value.items())
        return [f"{option}={pair}" for pair in pairs]
    if isinstance(value, list | tuple | set):
        if not value and keyword in ("limit", "tags"):
            raise InputError(f"{keyword} is empty", hint="None stands for all.")
        # If one of these two is repeated, only the last counts.
        value = [shlex.join(map(str, value))] if keyword == "launcher_args" else value
        value = [",".join(map(str, value))] if keyword == "limit" else value
        return [f"{option}={each}" for each in value]
    return [f"{option}={value}"]
