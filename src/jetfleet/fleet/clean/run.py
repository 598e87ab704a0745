"""The steps of `jetfleet clean`, in order."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetfleet.engine.flush import flush_nodes
from jetfleet.engine.host import Host, NodeError
from jetfleet.engine.replies import having, parse_reply, typed
from jetfleet.engine.run import Run
from jetfleet.errors import JetfleetError
from jetfleet.fleet.bootstrap.steps import Step, run_steps
from jetfleet.fleet.cluster.settings import HostfileSettings
from jetfleet.fleet.common.privilege import as_root_if_needed
from jetfleet.fleet.common.settings import read_node_settings
from jetfleet.fleet.jetson.settings import SwapSettings
from jetfleet.fleet.jetson.storage import StorageLocation
from jetfleet.fleet.models.settings import ModelList
from jetfleet.fleet.openmpi.settings import MpiLocation
from jetfleet.fleet.python.location import PythonSettings
from jetfleet.fleet.python.login import inventory_of
from jetfleet.fleet.python.selection import WheelsToInstall
from jetfleet.fleet.python.venv import Venv
from jetfleet.node.build.swap import remove_swap
from jetfleet.node.clean import builds, home, images, models, system, venvs
from jetfleet.node.model import NEEDS_ROOT, Result
from jetfleet.node.swap.settings import SwapPath
from jetfleet.project.settings import setting

_parse_pythons = having(
    key=str, old=list[str], others=list[str], shared_with=list[str], venvs=dict[str, str]
)
_parse_builds = having(folders=list[str], with_swap=list[str], kept=list[str])


@dataclass(frozen=True)
class CleanSettings:
    python: PythonSettings
    models: ModelList
    mpi: MpiLocation
    swap: SwapSettings
    ssd: StorageLocation
    hostfile: HostfileSettings
    build_dir: Path = setting("build_dir")


class Cleaning:
    """One run of `clean`.

    With `everything`, it also undoes the provisioning. `freed` counts each node's bytes.
    """

    def __init__(self, run: Run, *, everything: bool) -> None:
        self._run, self._everything = run, everything
        self._settings = read_node_settings(CleanSettings, run)
        self._pythons: dict[str, Result] = {}
        self.freed: Counter[str] = Counter()

    def execute(self) -> None:
        steps = [
            Step("See who uses the node", self._check_users),
            Step("Remove builds and unfinished transfers", self._remove_builds),
            Step("Remove venvs, models and images", self._remove_environments),
        ]
        if self._everything:
            steps += [
                Step("Undo the changes to the home folder", self._clean_home),
                Step("Undo the changes to the system", self._clean_system),
            ]
        run_steps(self._run, "Clean", steps, self._run.nodes)
        flush_nodes(self._run)

    def _check_users(self, host: Host) -> None:
        found = self._pythons[host.name] = host.ask(
            venvs.find_pythons,
            _parse_pythons,
            python=self._settings[host.name].python.python_spec,
            inventory=inventory_of(host),
            everything=self._everything,
        )
        if self._everything and found["shared_with"] and not host.force:
            raise JetfleetError(
                f"another inventory also uses the Python in {found['key']}",
                evidence="\n".join(found["shared_with"]),
                hint="Give --force if it is a copy of this one, or may lose that Python too.",
            )
        if self._undoes_shared(host):
            host.call(home.refuse_if_in_use, force=host.force, check=host.check)
        elif self._everything:
            host.warn(
                f"another project has its Python in {', '.join(found['others'])}, so only this "
                "project's venv and models go",
                "Run `clean --all` for that project too, or give --force to undo what they share.",
            )

    def _undoes_shared(self, host: Host) -> bool:
        return self._everything and (host.force or not self._pythons[host.name]["others"])

    def _remove_builds(self, host: Host) -> None:
        settings, everything = self._settings[host.name], self._undoes_shared(host)
        found = host.ask(
            builds.find_builds, _parse_builds, root=settings.build_dir, everything=everything
        )
        self._count(host, found)
        for folder in found["with_swap"]:
            host.as_root.call(remove_swap, folder=Path(folder))
        # Only root can turn a build's swap off.
        stuck = found["with_swap"] if host.rootless else ()
        folders = [Path(each) for each in found["folders"] if each not in stuck]
        self._count(host, host.call(builds.remove_builds, folders=folders, everything=everything))
        for prefix in {settings.mpi.folder(rootless=each) for each in (False, True)}:
            if prefix.parts[0] == "~":
                done = host.call(builds.remove_versions, prefix=prefix, everything=everything)
            else:
                done = as_root_if_needed(
                    host, builds.remove_versions, prefix=prefix, everything=everything
                )
            self._count(host, done)

    def _remove_environments(self, host: Host) -> None:
        gone = self._remove_venvs(host)
        self._remove_models(host)
        self._count(host, host.call(images.remove_images, everything=self._undoes_shared(host)))
        # Last, since the list is how a run that was cut off finds the rest.
        if not self._undoes_shared(host):
            host.call(venvs.forget_pythons, keys=sorted(gone))

    def _remove_models(self, host: Host) -> None:
        listed, found = self._settings[host.name].models, self._pythons[host.name]
        wanted: dict[str, list[str]] = {}
        for model in () if self._everything else listed.models:
            wanted.setdefault(model.name, []).extend(listed.revisions(model))
        done = host.call(
            models.remove_models,
            inventory=inventory_of(host),
            wanted=wanted,
            copies=found["shared_with"] if host.force else [],
            job_env=listed.cache_variables,
        )
        self._count(host, done)

    def _remove_venvs(self, host: Host) -> set[str]:
        """Return the keys of the Pythons that jetfleet is done with."""
        found = self._pythons[host.name]
        in_use = [] if self._everything else [self._settings[host.name].python.venv]
        gone = set(found["old"])
        for venv in [*in_use, *map(Path, found["venvs"])]:
            self._count(host, host.call(venvs.remove_candidates, folder=venv))
        for name, own_file in found["venvs"].items():
            if own_file and not (self._everything and f"{name}/bin" in gone):
                host.note(f"kept the old venv {name}: it has your own {own_file}")
                gone.discard(f"{name}/bin")
            elif own_file:
                host.note(f"kept {name}, with what your own packages need: it has your {own_file}")
                _uninstall(host, Path(name))
                self._count(host, host.call(venvs.release_venv, venv=Path(name)))
            else:
                self._count(host, host.call(venvs.remove_venv, venv=Path(name)))
        return gone

    def _clean_home(self, host: Host) -> None:
        if self._undoes_shared(host):
            hostfile = self._settings[host.name].hostfile.path
            self._count(host, host.call(home.clean_home, hostfile=hostfile))

    def _clean_system(self, host: Host) -> None:
        if not self._undoes_shared(host):
            return
        swap, disk = self._settings[host.name].swap, self._settings[host.name].ssd.mount_point
        folders = () if swap.size.keep else {"", disk or ""}
        paths = [SwapPath(f"{folder}{swap.path}") for folder in sorted(folders)]
        try:
            done = as_root_if_needed(host, system.clean_system, swap_paths=paths)
        except NodeError as error:
            # Only root can examine a swap file that is off.
            if error.problem.code != NEEDS_ROOT:
                raise
            done = host.as_root.call(system.clean_system, swap_paths=paths)
        self._count(host, done)
        if disk:
            # Only root can see whether Docker's folders have files.
            self._count(host, host.as_root.call(system.release_ssd, disk=disk))
        if host.outcome.changes:
            host.note(
                "kept apt packages, the user's groups, the power mode and the desktop setting"
            )

    def _count(self, host: Host, reply: Result) -> None:
        def read(reply: Any) -> None:
            # What an administrator is left to remove is not free yet.
            self.freed[host.name] += 0 if host.outcome.needs_root else int(reply.get("freed", 0))
            for line in typed(reply.get("kept", []), list[str]):
                host.note(f"kept {line}")

        parse_reply(self.execute, read, reply)


def _uninstall(host: Host, path: Path) -> None:
    """Uninstall the packages that jetfleet installed, except pip and what the user's own need."""
    venv = Venv.read(host, path)
    venv.change(WheelsToInstall({}, {}, None, frozenset(["pip"])), lambda candidate: None)
