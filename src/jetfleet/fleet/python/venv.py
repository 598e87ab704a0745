"""Changes the packages of a node's venv, all or nothing."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having, typed
from jetfleet.engine.runner import HOST_ERRORS, describe_failure
from jetfleet.errors import JetfleetError, UnreachableError
from jetfleet.events import Changed
from jetfleet.fleet.artifacts.cache import INSTALLED, key_of
from jetfleet.fleet.python.closure import Distribution, close
from jetfleet.fleet.python.installed import parse_distributions
from jetfleet.fleet.python.location import python_spec
from jetfleet.fleet.python.selection import Compile, Packages, WheelsToInstall
from jetfleet.fleet.python.target import Target
from jetfleet.node.python.env import PythonSpec
from jetfleet.node.python.installed import survey
from jetfleet.node.python.wheels import discard_packages, prepare_packages, switch_packages

# `python -m venv` puts these in a venv of the user's own.
_SEEDS = {"pip", "setuptools", "wheel", "pkg-resources"}
_NAME = re.compile(r"[a-z0-9]+(-+[a-z0-9]+)*$")


@dataclass(frozen=True)
class Candidate:
    """The venv as it will be after a change, and the packages that this may have broken."""

    python: PythonSpec
    site: Path
    replaced: list[str]


@dataclass(frozen=True)
class Contents:
    """A venv's intact `packages`, and the version of each that is `ours`, damaged or not."""

    packages: Mapping[str, Distribution]
    ours: Mapping[str, str]

    @classmethod
    def parse(cls, survey: Mapping[str, Any]) -> Contents:
        listed = survey["packages"]
        ours = {name: str(each["version"]) for name, each in listed.items() if "sha256" in each}
        damaged = dict.fromkeys(typed(survey["damaged"], dict[str, str]), "(damaged)")
        return cls(parse_distributions(listed), ours | damaged)

    def by_hand(self, needed: Collection[str]) -> list[Distribution]:
        """Return what the user installed, and the project does not ask for."""
        others = self.packages.keys() - {*self.ours, *needed, *_SEEDS}
        return [self.packages[name] for name in sorted(others)]

    def affected_by(self, names: Collection[str], markers: Mapping[str, str]) -> list[str]:
        """Return the packages that are among `names`, or need one of them at any depth."""
        changed = self.packages.keys() & names
        return [
            name
            for name in (filter(_NAME.match, sorted(self.packages)) if changed else ())
            if changed & {name, *close([Requirement(name)], self.packages, markers).needed}
        ]

    def dropped(self, needed: Collection[str], markers: Mapping[str, str]) -> list[str]:
        """Return what jetfleet installed, and neither the project nor the user's packages need."""
        roots = [Requirement(each.name) for each in self.by_hand(needed) if _NAME.match(each.name)]
        theirs = close(roots, self.packages, markers).needed & self.packages.keys()
        return sorted(self.ours.keys() - {*needed, *theirs})


@dataclass(frozen=True)
class Venv:
    """A venv on the node or on top of an image, as its survey found it. It need not exist yet.

    `receipts` are its intact packages, each with the file that jetfleet installed it from.
    """

    host: Host
    path: Path
    python: PythonSpec
    target: Target
    contents: Contents
    receipts: Mapping[str, Mapping[str, Any]]

    @classmethod
    def read(cls, host: Host, path: Path) -> Venv:
        parse = partial(cls.parse, host, path, python_spec(path / "bin/python"))
        return host.ask(survey, parse, venv=path, with_packages=True)

    @classmethod
    def parse(cls, host: Host, path: Path, python: PythonSpec, reply: Mapping[str, Any]) -> Venv:
        return cls(
            host, path, python, Target.parse(reply), Contents.parse(reply), reply["packages"]
        )

    @property
    def site(self) -> Path:
        return self.path / f"lib/{self.target.python_name}/site-packages"

    def update(
        self,
        packages: Packages,
        compile_: Compile,
        prove: Callable[[Candidate], object],
        other_files: Sequence[str] = (),
    ) -> None:
        """Give it the selected packages, and keep their files and `other_files` from a prune."""
        to_install = packages.gather(compile_)
        self.change(to_install, prove)
        kept = (to_install.needed - to_install.wheels.keys()) & self.receipts.keys()
        hashes = {self.receipts[name].get("sha256") for name in kept} | {*other_files}
        hashes |= {wheel.artifact.sha256 for wheel in to_install.wheels.values()}
        host, cache, link = self.host, packages.fetcher.cache, self.host.connect().link
        key = key_of(host.name, link.user, link.host_key, str(self.path))
        note = {"host": host.name, "hashes": sorted(str(each) for each in hashes if each)}
        if cache.recall(INSTALLED, key) != note:
            cache.remember(INSTALLED, key, note)

    def change(self, to_install: WheelsToInstall, prove: Callable[[Candidate], object]) -> None:
        """Install the wheels, and uninstall what jetfleet installed that is no longer needed.

        The venv changes only after `prove` has returned.
        """
        listed = [f"{name} {wheel.version}" for name, wheel in to_install.wheels.items()]
        summary, dropped = self._describe(listed, to_install.needed)
        if summary:
            self.host.change(summary, lambda: self._replace(to_install, dropped, prove))

    def plan(self, packages: Packages, *, is_complete: bool = True) -> None:
        """Report what `update` would do. Unless the selection `is_complete`, nothing would go."""
        needed = packages.selection.needed if is_complete else self.contents.ours
        if summary := self._describe(packages.planned(), needed)[0]:
            self.host.outcome.changes.append(Changed(summary))

    def _describe(self, listed: Sequence[str], needed: Collection[str]) -> tuple[str, list[str]]:
        """Return the summary of a change, and the packages that it uninstalls."""
        contents = self.contents
        if by_hand := contents.by_hand(needed):
            theirs = ", ".join(f"{each.name} {each.version}" for each in by_hand)
            self.host.note(f"installed by hand, and left as they are: {theirs}")
        dropped = contents.dropped(needed, self.target.markers)
        steps = {"install": listed, "uninstall": [f"{n} {contents.ours[n]}" for n in dropped]}
        return "; ".join(f"{verb} {', '.join(s)}" for verb, s in steps.items() if s), dropped

    def _replace(
        self, to_install: WheelsToInstall, dropped: list[str], prove: Callable[[Candidate], object]
    ) -> None:
        host, wheels, about = self.host, to_install.wheels, to_install.about
        try:
            made = host.ask(
                prepare_packages,
                having(folder=str, python=str, site=str),
                venv=self.path,
                site=self.site,
                python=self.python,
                pip=to_install.pip.artifact.blob if to_install.pip else None,
                wheels={name: wheel.artifact.blob for name, wheel in wheels.items()},
                about={name: dict(about[name]) for name in wheels},
                unpacked_size=sum(wheel.unpacked_size for wheel in wheels.values()),
                remove=dropped,
            )
            affected = self.contents.affected_by(wheels, self.target.markers)
            replaced = [name for name in affected if name not in dropped]
            prove(Candidate(self.python | {"python": made["python"]}, Path(made["site"]), replaced))
        except UnreachableError:
            raise
        except HOST_ERRORS as error:
            with contextlib.suppress(*HOST_ERRORS):
                host.call(discard_packages, venv=self.path)
            problem = describe_failure(error)[1]
            hint = f"{problem.hint}\nThe packages in {self.path} are unchanged.".strip()
            raise JetfleetError(problem.message, hint=hint, evidence=problem.evidence) from None
        host.call(switch_packages, venv=self.path, site=self.site, folder=Path(made["folder"]))
