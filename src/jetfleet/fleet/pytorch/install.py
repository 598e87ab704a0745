"""Installs torch and what it needs in a node's venv. All is fetched before the node changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from jetfleet.engine.host import Host, Outcome
from jetfleet.engine.replies import having
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import disk_errors_explained
from jetfleet.fleet.python.compiler import Compiler
from jetfleet.fleet.python.installed import InstalledPython
from jetfleet.fleet.python.login import put_on_path
from jetfleet.fleet.python.target import Target
from jetfleet.fleet.python.venv import Candidate
from jetfleet.fleet.python.wheel import is_built_on_board
from jetfleet.fleet.pytorch import choice as choices
from jetfleet.fleet.pytorch import prerequisites, system
from jetfleet.fleet.pytorch.build.context import BuiltWheel
from jetfleet.fleet.pytorch.build.recipe import linked_packages
from jetfleet.fleet.pytorch.image_packages import ImagePackages
from jetfleet.fleet.pytorch.libraries import Libraries
from jetfleet.fleet.pytorch.options import Method
from jetfleet.fleet.pytorch.proof import probe
from jetfleet.fleet.pytorch.requirements import check_existing, find_torch
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.fleet.pytorch.venv_plan import VenvPlan
from jetfleet.node.python.env import list_packages
from jetfleet.node.python.installed import survey
from jetfleet.node.python.regressions import check_imports
from jetfleet.node.python.venv import guard_venv, make_venv
from jetfleet.node.pytorch.libraries import preload_libraries, read_links

_DISTUTILS = "python3-distutils"
_parse_links = having(links=list[str], known=list[str])


@disk_errors_explained()
def install_torch(host: Host, settings: TorchSettings, built: Mapping[str, Any]) -> str:
    """Give the node its torch, and return the path of the Python that has it.

    `built` is what `build_wheels` returned, and is used only with the method build.
    """
    python = settings.interpreter()
    if settings.method is Method.CONTAINER:
        ImagePackages(host, settings).apply()
        return str(python["python"] or "python3")
    if settings.method is Method.EXISTING:
        found = find_torch(host, python)
        check_existing(host, found, settings)
        if found.note:
            host.warn(found.note)
        put_on_path(host, python)
        return found.path
    plan = VenvPlan(host, settings, _parse_built(settings, built), may_fetch=not host.check)
    Installation(plan).apply()
    return str(python["python"])


@disk_errors_explained()
def compile_packages(host: Host, settings: TorchSettings, built: Mapping[str, Any]) -> None:
    """Put a wheel of each source package that the node's venv lacks in the cache."""
    if host.check or settings.method in (Method.EXISTING, Method.CONTAINER):
        return
    Installation(VenvPlan(host, settings, _parse_built(settings, built), may_fetch=True)).compile()


class Installation:
    """Carries out the plan for one venv, with the libraries and apt packages that it needs."""

    def __init__(self, plan: VenvPlan) -> None:
        host, settings, fetcher, tags = plan.host, plan.settings, plan.packages.fetcher, plan.tags
        self._plan, self._host, self._settings = plan, host, settings
        self._venv, self._packages = plan.venv, plan.packages
        on_node = host.as_login.ask(read_links, _parse_links, site=plan.venv.site)
        links = []
        # A manylinux wheel gets what it links from its requirements.
        if is_built_on_board(tags) and plan.wheel:
            links = prerequisites.links_of(plan.wheel.artifact, fetcher.cache)
        elif is_built_on_board(tags) and plan.has_torch:
            links = on_node["links"]

        wanted = prerequisites.libraries(plan.choice.row, links)
        if settings.libraries is not None:
            wanted = [each.library for each in settings.libraries]
        self._libraries = Libraries(host, fetcher, [e for e in wanted if not e.replaces_jetpacks])
        self._in_venv = Libraries(
            host, fetcher, [e for e in wanted if e.replaces_jetpacks], settings.venv
        )
        self._links, self._known_libraries = links, on_node["known"]
        self._compiler = Compiler(
            host,
            settings,
            plan.packages,
            settings.venv,
            settings.compile_requirements(host.find_file),
            self._libraries.search_path,
            partial(plan.companions.extras, self._libraries.on_path(host)),
        )

    def missing(self) -> list[str]:
        """Return everything that `apply` would lack under `jetfleet_offline`."""
        apt = system.missing_offline(self._host, self._apt_packages())
        libraries = [*self._libraries.missing(), *self._in_venv.missing()]
        return [*self._packages.missing(self._compiler.missing), *libraries, *apt]

    def compile(self) -> None:
        team = self._host.join(str(self._venv.target))
        if self._packages.compiles():
            self._prepare()
            self._packages.gather(partial(self._compiler.compile, team=team))

    def apply(self) -> None:
        plan, venv, login = self._plan, self._venv, self._host.as_login
        self._prepare()
        login.call(make_venv, venv=venv.path)
        self._in_venv.install()
        if login.check:
            # What a torch needs is not known before it is downloaded.
            venv.plan(self._packages, is_complete=bool(plan.has_torch or plan.wheel))
        else:
            libraries = [*self._libraries.hashes, *self._in_venv.hashes]
            venv.update(self._packages, self._compiler.compile, self._prove, libraries)
        login.call(preload_libraries, site=venv.site, paths=self._in_venv.preloads)
        login.call(guard_venv, venv=venv.path, constraints=plan.constraints, protected=["torch"])
        put_on_path(login, venv.python, self._libraries.search_path)

    def _prepare(self) -> None:
        """Fetch everything, and then install what torch and the builds need of the system."""
        host, changes = self._host, self._packages.selection.changes
        if not host.check:
            self._libraries.fetch()
            self._in_venv.fetch()
            self._packages.fetch()
        system.install(host, self._apt_packages(), offline=self._settings.offline)
        self._libraries.install()
        if changes and self._venv.target.lacks_distutils and not host.check:
            _require_distutils(host.as_login, self._venv.path)

    def _apt_packages(self) -> list[str]:
        settings, target, built = self._settings, self._venv.target, self._plan.built
        names = settings.apt_packages
        if names is None:
            names = prerequisites.cuda_packages(target, self._links, self._known_libraries)
            with_vision = "torchvision" in built or self._plan.compiles_torchvision
            if built or with_vision:
                names += linked_packages(target, with_vision=with_vision)
            if not built and choices.may_be_built_on_board(self._plan.tags):
                names += prerequisites.apt_packages(target, self._links)
        if target.lacks_distutils and settings.apt_packages != []:
            names = [*names, _DISTUTILS]
        return list(dict.fromkeys([*names, *settings.python_apt_packages]))

    def _prove(self, candidate: Candidate) -> None:
        # With an outcome of its own, since what happens in the candidate is no change to report.
        venv, host = self._venv, replace(self._venv.host, outcome=Outcome())
        host.call(preload_libraries, site=candidate.site, paths=self._in_venv.preloads)
        # A first torch that fails is kept: it replaces nothing, and can then be examined.
        if not (
            venv.contents.packages
            or host.ask(list_packages, InstalledPython.parse, python=venv.python).torch_folder
        ):
            return
        host = self._libraries.on_path(host)
        python = Path(candidate.python["python"])
        probe(host, replace(self._settings, venv=python.parents[1], python=python))
        if names := [name for name in candidate.replaced if name != "torch"]:
            host.call(
                check_imports,
                old=venv.python,
                new=candidate.python,
                site=candidate.site,
                names=names,
                timeout=self._settings.timeout,
            )


def _parse_built(settings: TorchSettings, built: Mapping[str, Any]) -> dict[str, BuiltWheel]:
    if settings.method is not Method.BUILD:
        return {}
    try:
        return {name: BuiltWheel(**built[name]) for name in {"torch", *built}}
    except (KeyError, TypeError):
        raise JetfleetError(
            "the method is build, but `built` is not what `torch_build` returns",
            hint="Use the role pytorch, which runs that task first.",
        ) from None


def _require_distutils(login: Host, venv: Path) -> None:
    if login.ask(survey, Target.parse, venv=venv, with_packages=False).lacks_distutils:
        raise JetfleetError(
            "the node's Python lacks distutils, without which its pip does not run",
            hint=f"Have `apt-get install {_DISTUTILS}` run on the node, as root.",
        )
