"""What the inventory asks of each node."""

from __future__ import annotations

from dataclasses import dataclass

from jetfleet.fleet.artifacts.apt.sources import AptSettings
from jetfleet.fleet.artifacts.settings import OfflineSettings
from jetfleet.fleet.cluster.settings import HostfileSettings
from jetfleet.fleet.jetson.components import ComponentSettings
from jetfleet.fleet.jetson.settings import JetPackSettings, PowerSettings
from jetfleet.fleet.jetson.storage import StorageSettings
from jetfleet.fleet.jetson.time_source import TimeSettings
from jetfleet.fleet.models.settings import ModelList
from jetfleet.fleet.openmpi.settings import MpiLocation
from jetfleet.fleet.pytorch.settings import TorchRequirements
from jetfleet.fleet.rendezvous.settings import RendezvousSettings
from jetfleet.node.swap.settings import SwapSize
from jetfleet.project.settings import setting


@dataclass(frozen=True, kw_only=True)
class VerifySettings(RendezvousSettings, OfflineSettings):
    """The settings of the roles whose work `verify` checks."""

    jetpack: JetPackSettings
    components: ComponentSettings
    apt: AptSettings
    storage: StorageSettings
    time: TimeSettings
    power: PowerSettings
    mpi: MpiLocation
    torch: TorchRequirements
    models: ModelList
    hostfile: HostfileSettings
    swap_size: SwapSize = setting("swap_size")
