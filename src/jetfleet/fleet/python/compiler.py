"""Has a source package compiled to a wheel, once for each platform, by one of its nodes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from jetfleet.engine.host import Host
from jetfleet.engine.replies import having
from jetfleet.engine.team import Meeting, Team
from jetfleet.errors import JetfleetError
from jetfleet.fleet.artifacts.cache import Artifact
from jetfleet.fleet.artifacts.source import Source
from jetfleet.fleet.build.obtain import obtain
from jetfleet.fleet.build.recipe import JOBS, TREE, Need, Recipe, Stage
from jetfleet.fleet.build.request import BuildRequest, Platform, platform_of
from jetfleet.fleet.build.settings import BuildSettings
from jetfleet.fleet.python.build_failures import explain_build
from jetfleet.fleet.python.origin import Kind, Resolved
from jetfleet.fleet.python.project import SourceProject
from jetfleet.fleet.python.requirements import Line
from jetfleet.fleet.python.selection import Packages
from jetfleet.fleet.python.wheel import Wheel, version_in_name
from jetfleet.node.build.layout import SEARCH_PATH
from jetfleet.node.python.installed import survey

# Relative to a build's tree: the Python of a venv that has the build's tools, and no more.
BUILD_PYTHON = "venv/bin/python"

_OPTIONS = "--isolated --disable-pip-version-check --no-cache-dir"
INSTALL = f"{BUILD_PYTHON} -I pip.zip/pip {_OPTIONS} install --no-index --no-deps --no-compile"
TOOLS = Stage(
    "tools",
    [
        *("sh", "-ec"),
        # The shell expands no pattern in a path that leads into a zip file.
        f'"$BASE_PYTHON" -Im venv --without-pip venv; ln -sf inputs/pip-*.whl pip.zip; '
        f"{INSTALL} inputs/*.whl",
    ],
)
# The pip of Python 3.6 cannot start a back end from inside a zip file.
_WHEEL = (
    f"{BUILD_PYTHON} -Im zipfile -e pip.zip pip; {BUILD_PYTHON} -I pip/pip {_OPTIONS} "
    "wheel -v --no-index --no-deps --no-build-isolation -w dist"
)
_PARALLEL = {"MAX_JOBS": JOBS, "CMAKE_BUILD_PARALLEL_LEVEL": JOBS, "MAKEFLAGS": f"-j{JOBS}"}


@dataclass(frozen=True)
class Extras:
    """What one package's build needs beyond what its source tells.

    `check` is a recipe's. `patch` is a command that is run in the source before it is compiled.
    """

    env: Mapping[str, str] = field(default_factory=dict)
    requires: Sequence[str] = ()
    needs: Sequence[Need] = ()
    check: Callable[[Path], None] | None = None
    patch: Sequence[str] = ()


@dataclass(frozen=True)
class Compiler:
    """Compiles one node's `packages`, with the Python that its `venv` has or will have.

    `requires` are further Python packages for every build. `libraries` are folders that torch
    loads from.
    """

    host: Host
    settings: BuildSettings
    packages: Packages
    venv: Path
    requires: Sequence[Line] = ()
    libraries: Sequence[str] = ()
    extras: Callable[[Resolved], Extras] = lambda _: Extras()
    _projects: dict[str, SourceProject] = field(default_factory=dict, init=False)

    def compile(
        self, packages: Packages, package: Resolved, team: Team | None = None
    ) -> tuple[Wheel, str]:
        """Return the wheel, and the hash of the torch that it was built against, or "".

        Without a `team` to choose the builder, it is the first node that asks.
        """
        if packages is not self.packages:
            # An earlier build has shown a name or a dependency, and they were chosen again.
            return replace(self, packages=packages).compile(packages, package, team)
        request, host = self._request(package), self.host
        try:
            if team:
                built = obtain(request, team)
            else:
                with request.fetcher.once(f"alone-{request.key}", f"the build of {package}"):
                    alone = Meeting([host.name], host.interrupted).join(host.name, "")
                    built = request.cached() or obtain(request, alone)
        except JetfleetError as error:
            raise explain_build(error) from None
        assert built
        wheel = Wheel.read(built.artifact)
        self.packages.target.require_fit(built.artifact.path.name, wheel.tags)
        return wheel, request.recipe.inputs["torch"]

    def missing(self, package: Resolved) -> list[str]:
        """Return the tools that an offline build would lack."""
        packages = self.packages
        if not packages.is_at_hand(package):
            return []
        if self._needs_torch(package) and not packages.is_at_hand(packages.pinned("torch")):
            return [packages.pins["torch"].source.wanted]
        if self._request(package).cached():
            return []
        return packages.tools(self._requirements(package)).resolve_partly()[1]

    @cached_property
    def _platform(self) -> Platform:
        return platform_of(self.host, self.settings)

    @cached_property
    def _python(self) -> Mapping[str, str]:
        parse = having(executable=str, include=str)
        return self.host.as_login.ask(
            survey, lambda reply: parse(reply["python"]), venv=self.venv, with_packages=False
        )

    @cached_property
    def _torch(self) -> Wheel:
        if "torch" not in self.packages.pins:
            raise JetfleetError(
                "a package that is compiled against torch cannot be added on top of an image",
                hint="Install it in the image, or put a wheel of it in `wheelhouse`.",
            )
        return self.packages.wheel(self.packages.pinned("torch"))

    def _project(self, package: Resolved) -> SourceProject:
        assert package.origin
        if package.name not in self._projects:
            archive, folder = self.packages.file(package).path, package.origin.subdirectory
            self._projects[package.name] = SourceProject.read(archive, folder)
        return self._projects[package.name]

    def _requirements(self, package: Resolved) -> list[Line]:
        texts = ["pip", *self._project(package).requires, *self.extras(package).requires]
        return [*map(Line.parse, texts), *self.requires]

    def _needs_torch(self, package: Resolved) -> bool:
        return any(line.name == "torch" for line in self._requirements(package))

    def _tools(self, package: Resolved) -> list[Artifact]:
        wheels = list(self.packages.tools(self._requirements(package)).wheels().values())
        wheels += [self._torch] if self._needs_torch(package) else []
        # pip takes only a file name that says what it is.
        return [
            each.artifact
            if version_in_name(each.artifact.path.name)
            else self.packages.fetcher.cache.copy_in(each.artifact, each.file_name)
            for each in wheels
        ]

    def _request(self, package: Resolved) -> BuildRequest:
        assert package.origin
        packages, project, extras = self.packages, self._project(package), self.extras(package)
        target, archive = packages.target, packages.file(package)
        torch = self._torch.artifact.sha256 if self._needs_torch(package) else ""
        env = {**_PARALLEL, **extras.env, **packages.build_env}
        if package.origin.kind is not Kind.SDIST and package.version:
            # The archive has no .git for setuptools-scm to ask.
            env["SETUPTOOLS_SCM_PRETEND_VERSION"] = str(package.version)
        options = [f"--config-settings={each}" for each in packages.config_settings(package.name)]
        source = os.path.join("./source", package.origin.subdirectory)
        command = ["sh", "-ec", f'rm -rf dist; {_WHEEL} "$@"', "sh", *options, source]
        patch = [Stage("patch", extras.patch, cwd=os.path.normpath(source))] if extras.patch else []
        stages = [TOOLS, *patch, Stage("compile", command, env=env)]
        if extras.check:
            stages.append(Stage("install", ["sh", "-ec", f"{INSTALL} dist/*.whl"]))
        needs = list(extras.needs)
        if project.has_c:
            needs += [Need("gcc", "gcc"), Need("/usr/include/stdio.h", "libc6-dev")]
            needs.append(Need(f"{self._python['include']}/Python.h", f"{target.python_name}-dev"))
        if project.has_cpp:
            needs.append(Need("g++", "g++"))
        recipe = Recipe(
            name=f"wheel-{package.name}",
            title=str(package),
            archives={"source": Source(str(archive.path), archive.path.name)},
            stages=stages,
            product="dist/*.whl",
            inputs={
                "python": target.abi,
                "torch": torch,
                "gpu": target.gpu if ".cu" in project.suffixes else None,
                "tools": sorted(line.describe(Path("/")) for line in self.requires),
            },
            needs=needs,
            environment=self._environment,
            disk=(4 << 30) if torch else (256 << 20),
            memory_per_job=(2 << 30) if torch else (1 << 30),
            tools=partial(self._tools, package),
            check=extras.check,
        )
        return BuildRequest(self.host, packages.fetcher, recipe, self.settings, self._platform)

    @property
    def _environment(self) -> dict[str, str]:
        cuda = self.settings.cuda_home
        env = {
            "BASE_PYTHON": self._python["executable"],
            "PATH": f"{TREE}/venv/bin:{cuda}/bin:{SEARCH_PATH}",
            "PIP_CONFIG_FILE": os.devnull,
            # What a setup.py would download must fail at once on a node without internet.
            "PIP_NO_INDEX": "1",
            "LC_ALL": "C.UTF-8",
        }
        env |= {"CUDA_HOME": str(cuda)} if self._platform["cuda"] else {}
        return env | ({"LD_LIBRARY_PATH": ":".join(self.libraries)} if self.libraries else {})
