"""Runs the controller's uv for a node's platform, and other programs that fetch for it."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.fetcher import Requester
from jetfleet.fleet.artifacts.source import without_secrets
from jetfleet.fleet.python.indexes import Indexes
from jetfleet.fleet.python.origin import Origin, Resolved
from jetfleet.fleet.python.requirements_file import read_toml
from jetfleet.fleet.python.target import Target

# The glibc 2.x that uv can resolve for. A node gets the newest that it has.
_GLIBC = (17, 28, *range(31, 41))
_OPTIONS = (
    *("--quiet", "--color=never", "--no-python-downloads", "--system-certs", "--no-sources"),
    # As pip does. uv's own default is the first index that has the name.
    "--index-strategy=unsafe-best-match",
    *("--config-file=uv.toml", "--cache-dir=cache", "--output-file=pylock.toml"),
)


class ProgramError(Exception):
    """A program failed. The message is its output, without secrets."""


def run_program(
    host: Requester,
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str] | None = None,
    text: str = "",
) -> None:
    """Run a program with `text` as its input. It has no terminal, and Ctrl-C ends it."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as child:
        data: bytes | None = text.encode()
        try:
            while child.returncode is None:
                host.raise_if_interrupted()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    sent, data = data, None
                    output = child.communicate(sent, timeout=0.2)[0]
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            raise
    if child.returncode:
        raise ProgramError(without_secrets(output.decode(errors="replace")).strip())


@dataclass(frozen=True)
class Uv:
    """`uv pip compile` in the folder `work`. Without `use_index`, it looks only at local files."""

    host: Requester
    target: Target
    indexes: Indexes
    work: Path
    links: Sequence[Path]
    use_index: bool
    offline: bool
    # Source packages whose metadata only a node can work out. They count as needing nothing.
    unread: set[str] = field(default_factory=set)
    # Each is a package and a dependency of it, whose address in the metadata is passed over.
    by_name: set[tuple[str, str]] = field(default_factory=set)

    def compile(
        self,
        requirements: Sequence[str],
        constraints: Sequence[str] = (),
        preferred: Sequence[Resolved] = (),
        options: Sequence[str] = (),
        commits: Mapping[str, Origin] | None = None,
    ) -> list[dict[str, Any]]:
        """Return the packages as tables of a pylock.toml. Raise ProgramError.

        A git branch or tag that one of `commits` was taken from still leads to that commit.
        """
        import tomli_w
        from uv import find_uv_bin

        # uv keeps to the versions in its output file where it can.
        tables: list[dict[str, Any]] = [
            {"name": each.name, "version": str(each.version)} for each in preferred if each.version
        ]
        tables += [_git_table(*each) for each in (commits or {}).items()]
        earlier = {"lock-version": "1.0", "created-by": "jetfleet", "packages": tables}
        (self.work / "pylock.toml").write_text(tomli_w.dumps(earlier))
        (self.work / "constraints.txt").write_text("\n".join(constraints))
        direct = {
            line.partition(" @ ")[0].partition("[")[0] for line in requirements if " @ " in line
        }
        settings = {
            "override-dependencies": [
                {"package": {"name": package}, "dependencies": [name for _, name in pairs]}
                for package, pairs in groupby(sorted(self.by_name), key=lambda pair: pair[0])
            ],
            "dependency-metadata": [
                {"name": name} | ({"version": "0"} if name in direct else {})
                for name in sorted(self.unread)
            ],
        }
        (self.work / "uv.toml").write_text(tomli_w.dumps(settings))
        command = [find_uv_bin(), "pip", "compile", "-", "--constraints=constraints.txt"]
        # A build that needs torch fails at once, rather than download gigabytes for its metadata.
        (self.work / "build.txt").write_text("torch<0")
        command += [
            "--build-constraints=build.txt",
            *_OPTIONS,
            *self._target_options(),
            *self._index_options(),
            *options,
        ]
        run_program(self.host, command, self.work, self._environment(), "\n".join(requirements))
        return list(read_toml(self.work / "pylock.toml").get("packages", ()))

    def _target_options(self) -> list[str]:
        target = self.target
        if target.machine not in ("aarch64", "x86_64") or target.glibc < _GLIBC[0]:
            raise JetfleetError(
                f"packages cannot be resolved for {target}",
                hint="Install them on the node yourself, and set `torch_install: existing`.",
            )
        glibc = max(each for each in _GLIBC if each <= target.glibc)
        return [
            f"--python={sys.executable}",
            f"--python-version={target.python}",
            f"--python-platform={target.machine}-manylinux_2_{glibc}",
        ]

    def _index_options(self) -> list[str]:
        indexes = self.indexes
        options = ["--offline"] if self.offline else []
        if indexes.is_set("no-index") or not self.use_index:
            options.append("--no-index")
        strategies = {":all:": "allow"} if indexes.is_set("pre") else {}
        for option, strategy in (("all-releases", "allow"), ("only-final", "disallow")):
            strategies |= dict.fromkeys(set(indexes.names(option)) - {":none:"}, strategy)
        if strategy := strategies.pop(":all:", ""):
            options.append(f"--prerelease={strategy}")
        options += [f"--prerelease-package={name}={each}" for name, each in strategies.items()]
        if indexes.value("keyring-provider") == "subprocess":
            options.append("--keyring-provider=subprocess")
        for option in ("no-binary", "only-binary"):
            options += [f"--{option}={name}" for name in indexes.names(option)]
        return options

    def _environment(self) -> dict[str, str]:
        links = [path.as_uri() for path in self.links]
        links += self.indexes.links(only_local=not self.use_index)
        # One configuration, pip's, so that the result does not depend on the user's own uv.
        env = self.indexes.git_environment()
        own = {name: value for name, value in env.items() if not name.startswith("UV_")}
        own |= {"UV_FIND_LINKS": ",".join(links)} if links else {}
        # uv only reads metadata here, and must not refuse a wheel that pip installs.
        own |= {"UV_NO_WRAP": "1", "UV_INSECURE_NO_ZIP_VALIDATION": "1"}
        return own | self.indexes.uv_environment()


def _git_table(name: str, origin: Origin) -> dict[str, Any]:
    values = {"type": "git", "url": origin.location, "commit-id": origin.commit}
    values |= {"requested-revision": origin.revision} if origin.revision else {}
    return {"name": name, "vcs": values}
