"""Heat, throttling, GPU load and power on JetPack 4 to 7, without root. Missing is None.

`root` is a folder laid out like a board's /.
"""

import os
import re
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence

from jetfleet.node.jetson import tegrastats
from jetfleet.node.lib import sysfs
from jetfleet.node.model import Result, TaskError
from jetfleet.node.runtime import Node

# Asked for what sysfs does not tell. Only nvidia-smi knows the load of Thor's GPU.
PROGRAMS = ("tegrastats", "nvidia-smi")

_THERMAL = "/sys/class/thermal"
_HWMON = "/sys/class/hwmon"
_JETPACK_4_MONITORS = "/sys/bus/i2c/drivers/ina3221x"

# A sensor that is off reads -256. The PMIC always reads 100, and the fan's zone is an estimate.
_COLDEST = -100.0
_NO_SENSOR = re.compile(r"pmic|thermal-fan-est|thermal$")
# Cooling devices that slow a clock down. Fans and the hot-surface alert do not.
_THROTTLE = re.compile(r"cpufreq|devfreq|throttle-alert|-balanced|-heavy")

_WHOLE_BOARD = ("VDD_IN", "POM_5V_IN", "5V_IN", "VIN")
# The AGX Orin's memory rail is a part of its VIN_SYS_5V0.
_COUNTED_ELSEWHERE = ("VDDQ_VDD2_1V8AO",)


class Sensors(NamedTuple):
    """One reading. `throttling` names what slows the clocks; `over_current` counts since boot."""

    temperatures: Dict[str, float]
    throttling: Optional[List[str]]
    over_current: Optional[int]
    gpu_percent: Optional[float]
    gpu_mhz: Optional[int]
    rails: Dict[str, float]
    programs: List[str]

    def document(self) -> Result:
        """Return the reading as JSON. `temperature_c` is that of the hottest zone."""
        return {
            "temperature_c": max(self.temperatures.values(), default=None),
            "temperatures_c": self.temperatures,
            "throttling": self.throttling,
            "over_current_events": self.over_current,
            "gpu_percent": self.gpu_percent,
            "gpu_mhz": self.gpu_mhz,
            "power_w": total_watts(self.rails),
            "rails_w": self.rails,
            "programs": self.programs,
        }


def read(node: Node, programs: Sequence[str] = PROGRAMS, root: str = "") -> Sensors:
    """Read the sensors. The result names the `programs` that helped, so others are not rerun."""
    found = from_sysfs(root)
    if "tegrastats" in programs and not (
        found.temperatures and found.rails and found.gpu_percent is not None
    ):
        found = with_tegrastats(found, tegrastats.sample(node))
    if "nvidia-smi" in programs and found.gpu_percent is None:
        load = _ask_nvidia_smi(node)
        if load is not None:
            found = found._replace(gpu_percent=load, programs=[*found.programs, "nvidia-smi"])
    return found


def from_sysfs(root: str = "") -> Sensors:
    gpu = sysfs.gpu_folder(root)
    per_mille = sysfs.number(gpu + "/device/load") if gpu else None
    hertz = sysfs.number(gpu + "/cur_freq") if gpu else None
    monitors = sysfs.entries(root + _HWMON, r"hwmon\d+")
    return Sensors(
        temperatures=_real_temperatures(_zones(root)),
        throttling=_throttling(root),
        over_current=_over_current(root),
        gpu_percent=None if per_mille is None else per_mille / 10,
        gpu_mhz=None if hertz is None else hertz // 1000000,
        rails=_connected(_hwmon_rails(monitors) or _jetpack_4_rails(root)),
        programs=[],
    )


def read_heat(root: str = "") -> Result:
    """Return the temperature and the throttling, without the power rails, which can need root."""
    zones = _zones(root)
    if not zones and sysfs.entries(root + _THERMAL, r"thermal_zone\d+"):
        raise TaskError("no thermal zone in {} gives a temperature".format(_THERMAL))
    return {
        "temperature_c": max(_real_temperatures(zones).values(), default=None),
        "throttling": _throttling(root),
        "over_current_events": _over_current(root),
    }


def with_tegrastats(found: Sensors, line: tegrastats.Line) -> Sensors:
    filled = found._replace(
        temperatures=found.temperatures or _real_temperatures(line.zones),
        gpu_percent=line.gpu_percent if found.gpu_percent is None else found.gpu_percent,
        gpu_mhz=line.gpu_mhz if found.gpu_mhz is None else found.gpu_mhz,
        rails=found.rails or _connected(line.rails),
    )
    return found if filled == found else filled._replace(programs=["tegrastats"])


def total_watts(rails: Mapping[str, float]) -> Optional[float]:
    """Return the input rail's power, or on AGX modules, which have none, the sum of the rails."""
    whole = [rails[name] for name in _WHOLE_BOARD if name in rails]
    parts = [watts for name, watts in rails.items() if name not in _COUNTED_ELSEWHERE]
    return whole[0] if whole else round(sum(parts), 3) if parts else None


def _zones(root: str) -> Dict[str, float]:
    zones = {}
    for folder in sysfs.entries(root + _THERMAL, r"thermal_zone\d+"):
        name, millidegrees = sysfs.text(folder + "/type"), sysfs.number(folder + "/temp")
        if name and millidegrees is not None:
            zones[name] = millidegrees / 1000
    return zones


def _real_temperatures(zones: Mapping[str, float]) -> Dict[str, float]:
    """Return the zones under uniform names: `CPU-therm`, `cpu-thermal` and `CPU` are `cpu`."""
    return {
        re.sub(r"[-_]therm(al)?$", "", name.lower()): degrees
        for name, degrees in zones.items()
        if degrees > _COLDEST and not _NO_SENSOR.match(name.lower())
    }


def _throttling(root: str) -> Optional[List[str]]:
    states = {}
    for folder in sysfs.entries(root + _THERMAL, r"cooling_device\d+"):
        name = sysfs.text(folder + "/type") or ""
        state = sysfs.number(folder + "/cur_state") if _THROTTLE.search(name) else None
        if state is not None:
            states[name] = state
    # Where there are alerts they decide: a power mode's cap also shows as a devfreq state.
    alerts = {name: state for name, state in states.items() if name.endswith("-alert")}
    return [name for name, state in (alerts or states).items() if state > 0] if states else None


def _over_current(root: str) -> Optional[int]:
    monitors = sysfs.entries(root + _HWMON, r"hwmon\d+")
    counters = [path for each in monitors for path in sysfs.entries(each, r"oc\d_event_cnt")]
    events = [count for count in map(sysfs.number, counters) if count is not None]
    return sum(events) if events else None


def _hwmon_rails(monitors: Sequence[str]) -> Dict[str, float]:
    rails = {}
    for folder in monitors:
        chip = sysfs.text(folder + "/name")
        if chip == "ina3221":
            for channel in (1, 2, 3):
                name = sysfs.text("{}/in{}_label".format(folder, channel))
                millivolts = sysfs.number("{}/in{}_input".format(folder, channel))
                milliamps = sysfs.number("{}/curr{}_input".format(folder, channel))
                if name and millivolts is not None and milliamps is not None:
                    rails[name] = round(millivolts * milliamps / 1e6, 3)
        elif chip == "ina238":
            # On Thor's carrier board, at the power input.
            microwatts = sysfs.number(folder + "/power1_input")
            if microwatts is not None:
                rails[sysfs.text(folder + "/label") or "VIN"] = round(microwatts / 1e6, 3)
    return rails


def _jetpack_4_rails(root: str) -> Dict[str, float]:
    rails = {}
    for chip in sysfs.entries(root + _JETPACK_4_MONITORS, r"\d+-[0-9a-f]+"):
        for folder in sysfs.entries(chip, r"iio[:_]device\d*"):
            for channel in (0, 1, 2):
                name = sysfs.text(os.path.join(folder, "rail_name_{}".format(channel)))
                milliwatts = sysfs.number(os.path.join(folder, "in_power{}_input".format(channel)))
                if name and milliwatts is not None:
                    rails[name] = milliwatts / 1000
    return rails


def _connected(rails: Mapping[str, float]) -> Dict[str, float]:
    return {name: watts for name, watts in rails.items() if name != "NC"}


def _ask_nvidia_smi(node: Node) -> Optional[float]:
    argv = ["nvidia-smi", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    try:
        answer = re.match(r"\s*(\d+)\s", node.run(argv, timeout=5).stdout)
    except (TaskError, OSError):
        return None
    return float(answer.group(1)) if answer else None
