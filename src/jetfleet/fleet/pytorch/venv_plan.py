"""Works out what a node's venv should hold: torch, what matches it, and the user's packages."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from packaging.specifiers import SpecifierSet

from jetfleet.engine.host import Host
from jetfleet.fleet.build.request import platform_of
from jetfleet.fleet.python.board import COMPANIONS, read_board_builds
from jetfleet.fleet.python.failures import AbsentError
from jetfleet.fleet.python.files import is_from, read_address
from jetfleet.fleet.python.lockfile import lock_path, read_lock
from jetfleet.fleet.python.packages import Pin
from jetfleet.fleet.python.requirements import Requirements
from jetfleet.fleet.python.selection import Packages
from jetfleet.fleet.python.venv import Venv
from jetfleet.fleet.python.wheel import Wheel, tags_in_name
from jetfleet.fleet.pytorch import choice as choices
from jetfleet.fleet.pytorch import system
from jetfleet.fleet.pytorch.build.context import BuiltWheel
from jetfleet.fleet.pytorch.catalogue import NUMPY_OF_PACKAGES
from jetfleet.fleet.pytorch.choice import Choice
from jetfleet.fleet.pytorch.companions import Companions
from jetfleet.fleet.pytorch.settings import TorchSettings


class VenvPlan:
    """Creating it only reads the node, and downloads torch if `may_fetch`.

    `wheel` is torch's, if it had to be read. `version` and `tags` are also torch's.
    """

    def __init__(
        self,
        host: Host,
        settings: TorchSettings,
        built: Mapping[str, BuiltWheel],
        *,
        may_fetch: bool,
    ) -> None:
        self.host, self.settings, self.built = host, settings, built
        fetcher = settings.fetcher(host)
        wanted = settings.wanted(host.find_file, partial(read_address, fetcher))
        lock = read_lock(lock_path(host))
        self.venv = venv = Venv.read(host.as_login, settings.venv)
        target, wanted = venv.target, wanted.for_node(venv.target.markers)

        self.choice = choice = (
            Choice(built["torch"].source)
            if built
            else choices.choose(settings, target, fetcher.folder)
        )
        self.has_torch = is_from(venv.receipts.get("torch", {}), choice.source, fetcher)
        torch = venv.contents.packages.get("torch") if self.has_torch else None
        self.version = torch.version if torch else choice.version
        self.tags, self.wheel = tags_in_name(choice.source.name), None
        # A wheel whose name has no tags is read on every run, so that the result is the same.
        fetch = fetcher.fetch if may_fetch and not choice.source.is_built else fetcher.at_hand
        if not (torch and self.tags) and (artifact := fetch(choice.source)):
            self.wheel = Wheel.read(artifact)
            choices.check_wheel(self.wheel, settings, target)
            self.version, self.tags = self.wheel.version, self.wheel.tags

        self.companions = companions = Companions(
            settings, choice, self.version, self.tags, target, fetcher.folder, wanted
        )
        pins = {"torch": Pin(choice.source), **companions.pins}
        pins |= {
            name: Pin(each.source, build=json.dumps(each.identity)) for name, each in built.items()
        }
        self.numpy = self._numpy_bound(wanted)
        tarballs = [name for name in COMPANIONS if getattr(settings, f"{name}_tarball")]
        board = {}
        if wanted.lines and target.l4t:
            board = read_board_builds(host, venv.path / "bin/python", settings.board_packages)
        self.packages = Packages(
            fetcher,
            target,
            replace(wanted, constraints=[*wanted.constraints, *companions.bounds]),
            venv.receipts,
            lock_path(host),
            lock=lock,
            own=["torch", f"numpy{self.numpy}", *sorted({*built, *tarballs} - {"torch"})],
            pins=pins,
            board=board,
            unlisted=board.keys(),
            build_env=settings.compile_env,
            read_platform=partial(platform_of, host, settings),
            may_fetch=may_fetch,
        )

    @property
    def constraints(self) -> list[str]:
        """What the venv's own pip is held to."""
        torch = [f"torch=={self.version}"] if self.version else []
        return torch + [f"numpy{self.numpy}"] * bool(self.numpy)

    @property
    def compiles_torchvision(self) -> bool:
        """Whether the venv has or gets a torchvision that was compiled for its torch."""
        pin = self.packages.pins.get("torchvision")
        # Offline, all that is missing is listed by another way.
        with contextlib.suppress(AbsentError):
            return bool(pin and pin.expected) and "torchvision" in self.packages.selection.needed
        return False

    def _numpy_bound(self, wanted: Requirements) -> SpecifierSet:
        """Return `torch_numpy`, else what torch and JetPack's own Python modules need."""
        if self.settings.numpy:
            return self.settings.numpy.specifier
        bounds = [choices.numpy_bound(self.version, self.tags, self.venv.target)]
        listed = [each.line for each in self.settings.packages if each.line.name == "numpy"]
        if self.venv.target.l4t and not any(line.bound for line in listed):
            installed = system.installed_versions(self.host, list(NUMPY_OF_PACKAGES))
            # A user whose own bound rules out JetPack's has decided against JetPack's modules.
            named = [line.bound for line in wanted.about("numpy")]
            bounds += [
                bound
                for bound in choices.numpy_bounds_of_jetpack(installed)
                if not any((each & bound).is_unsatisfiable() for each in named)
            ]
        return SpecifierSet(",".join(bounds))
