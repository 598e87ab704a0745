"""Installs the user's packages on top of an image, and keeps the image's torch."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from jetfleet.engine.host import Host, Outcome
from jetfleet.engine.replies import having
from jetfleet.errors import JetfleetError
from jetfleet.fleet.build.request import platform_of
from jetfleet.fleet.containers.provide import choose_image
from jetfleet.fleet.python.board import BOARD_NAMES, MODULES, board_builds
from jetfleet.fleet.python.closure import Distribution
from jetfleet.fleet.python.compiler import Compiler
from jetfleet.fleet.python.files import read_address
from jetfleet.fleet.python.installed import InstalledPython
from jetfleet.fleet.python.lockfile import lock_path, read_lock
from jetfleet.fleet.python.selection import Packages
from jetfleet.fleet.python.venv import Candidate, Venv
from jetfleet.fleet.pytorch.proof import probe
from jetfleet.fleet.pytorch.settings import TorchSettings
from jetfleet.node.containers.venv import make_image_venv, survey_image_venv
from jetfleet.node.model import Result

# Besides BOARD_NAMES: an index's build would not fit the image's torch or CUDA.
_BUILT_FOR_IMAGE = ("triton", "pytorch-triton", "flash-attn", "xformers", "onnxruntime-gpu")


class ImagePackages:
    """The plan for the venv on top of one node's image. Creating it only reads the node."""

    def __init__(self, host: Host, settings: TorchSettings) -> None:
        self._host, self._settings = host, settings
        fetcher = settings.fetcher(host)
        wanted = settings.wanted(host.find_file, partial(read_address, fetcher))
        bare = settings.interpreter() | {"is_bare": True}

        def parse(reply: Result) -> tuple[Venv, InstalledPython, Result]:
            venv = Venv.parse(host.as_login, Path(reply["venv"]), bare, reply)
            return venv, InstalledPython.parse(reply["python"]), having(versions=dict)(reply)

        modules = [MODULES[each] for each in settings.board_packages if wanted.lines]
        self._venv, self.image, found = host.as_login.ask(
            survey_image_venv, parse, python=bare, modules=modules
        )
        self._receipts_of_image, target = found["python"]["packages"], self._venv.target
        self._check_torch()
        kept = {*BOARD_NAMES, *_BUILT_FOR_IMAGE} & self.image.packages.keys()
        board = board_builds(found["versions"], settings.board_packages)
        if self.image.torch_version:
            board["torch"] = Distribution(
                "torch", self.image.torch_version, (), is_board_build=True
            )
        for name in kept:
            # What these need is the image's business.
            board[name] = replace(self.image.packages[name], requires=(), is_board_build=True)
        self._unlocked = Packages(
            fetcher,
            target,
            wanted.for_node(target.markers),
            {**self._receipts_of_image, **self._venv.receipts},
            lock_path(host),
            own=self._numpy_bound() if wanted.lines else [],
            board=board,
            build_env=settings.compile_env,
            read_platform=partial(platform_of, host, settings),
        )

    def to_lock(self) -> Packages:
        """Return the packages for a lock, which takes as given what the image can provide."""
        alone = replace(self._unlocked, receipts=self._receipts_of_image)
        replaced = {each.name for each in alone.selection.changes}
        return replace(self._with_image_except(replaced), lock=read_lock(lock_path(self._host)))

    def apply(self) -> None:
        host, settings, venv, packages = self._host, self._settings, self._venv, self._unlocked
        if not (packages.requirements.lines or venv.contents.ours):
            return
        if lock := read_lock(lock_path(host)):
            ours = [each for each in lock.environments if each.platform == str(venv.target)]
            ours = [e for e in ours if e.provided.items() <= self._versions().items()] or ours
            locked = {package.name for each in ours for package in each.packages}
            packages = replace(self._with_image_except(locked), lock=lock)
        if host.check:
            venv.plan(packages)
            return
        packages.fetch()
        if packages.selection.changes or venv.contents.ours:
            venv.host.call(make_image_venv, python=venv.python, venv=venv.path, site=venv.site)
        # Sources are compiled on the node itself. A wheel that does not fit the image is refused.
        requires = settings.compile_requirements(host.find_file)
        compiler = Compiler(host, settings, packages, settings.venv, requires)
        venv.update(packages, compiler.compile, self._prove)

    def _versions(self) -> dict[str, str]:
        everything = {**self.image.packages, **self._unlocked.board}
        return {name: str(each.version) for name, each in everything.items()}

    def _with_image_except(self, names: set[str]) -> Packages:
        given = {name: each for name, each in self.image.packages.items() if name not in names}
        return replace(self._unlocked, board={**given, **self._unlocked.board})

    def _check_torch(self) -> None:
        image, wanted = self.image, self._settings.version
        assert self._settings.image
        if not image.torch_folder:
            fault = f"{image.path} has no torch"
        elif wanted and not (image.torch_version and wanted.admit(image.torch_version)):
            fault = f"`torch_version` is {wanted}, but {image.path} has {image.torch_version}"
        else:
            return
        raise JetfleetError(fault, hint=choose_image(self._host, self._settings.image)[1])

    def _numpy_bound(self) -> list[str]:
        """What was compiled with NumPy 1 does not load with NumPy 2."""
        if self._settings.numpy:
            return [f"numpy{self._settings.numpy.specifier}"]
        numpy = self.image.packages.get("numpy")
        return ["numpy<2"] if numpy and numpy.version.major < 2 else []

    def _prove(self, candidate: Candidate) -> None:
        # With an outcome of its own, since what happens in the candidate is no change to report.
        probe(replace(self._host, outcome=Outcome()), self._settings, candidate.python)
