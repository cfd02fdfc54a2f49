"""Finds GPUs that are about to fail their work: out of memory, too hot, or drawing power that they should not."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from core.fleet.readings import BUSY, AlertNote, FleetReadings, ReadingsHistory
from core.model.cluster.gpu_models import LEAST_SUSPECT_WATTS, LIMIT_WATTS, OVER_LIMIT, TOO_MUCH_AT_REST, by_model
from core.model.cluster.inventory import Workload
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.reasons import Reason, Wording

# The share of a GPU's memory over which it is nearly full.
FULL = 0.95
# An allocator's own growth is less than this in half an hour, and a leak that matters is more.
RISE = 0.0005
# Loading a model is no leak. So this share had to be in use half an hour ago, in a pod that had had time to start.
LOADED = 0.1
SETTLED_SECONDS = 45 * 60
TOO_HOT_CELSIUS = 85
# A draw is odd at rest at so many times the least that its model usually draws.
OVER_REST = 2


class Health(Wording):
    """The summaries of alerts on health."""

    MEMORY = "Memory is {share:.1%} full, up from {earlier:.1%} half an hour ago"
    TOO_HOT = "At {celsius:.0f} °C, over the {allowed} allowed"
    OVER_LIMIT = "Draws {watts:.0f} W, with a limit of {limit:.0f} W"
    OVER_USUAL_LIMIT = "Draws {watts:.0f} W, with a usual limit of {limit:.0f} W"
    HIGH_AT_REST = "Draws {watts:.0f} W of its {limit:.0f} W while it shows no work"
    ON_ONE = "{summary}, on {gpu}"
    ON_SEVERAL = "{first}; likewise {others:listing}"


class UsualWatts(NamedTuple):
    """What the GPUs of one model drew the day before."""

    least: float
    most: float


def find_ill_health(fleet: FleetReadings, history: ReadingsHistory) -> Iterator[Alert]:
    """Yields at most one alert on memory for each workload, and one each on temperature and power for each node."""
    nodes = fleet.inventory.nodes

    @cache
    def usual_watts(model: str) -> UsualWatts:
        devices = [readings.device for readings in fleet.devices if nodes[readings.node].model == model]
        return UsualWatts(*history.usual_watts(devices) or (0, 0))

    for workload in fleet.inventory.workloads.values():
        if alert := _memory_alert(fleet, workload):
            yield alert
    for node, devices in fleet.by_node.items():
        if alert := _temperature_alert(fleet, devices):
            yield alert
        if alert := _power_alert(fleet, devices, nodes[node].model, usual_watts):
            yield alert


def _memory_alert(fleet: FleetReadings, workload: Workload) -> Alert | None:
    """Returns an alert if the memory of any of a workload's GPUs is nearly full and still rising."""
    pods = {}
    filling = []
    for pod in workload.pods:
        for readings in fleet.devices_of(pod):
            # Any holder that has just started explains the rise.
            if _is_filling(readings) and all(fleet.age(one.pod) >= SETTLED_SECONDS for one in fleet.holders(readings)):
                pods[pod.name] = pod
                filling.append(readings)
    if not filling:
        return None
    fullest = max(filling, key=lambda readings: readings.memory_share or 0)
    summary = Reason(Health.MEMORY, share=fullest.memory_share, earlier=fullest.earlier_memory_share)
    notes = [Reason(AlertNote.MAY_BE_A_NEIGHBOUR)] if len(fleet.holders(fullest)) > 1 else []
    return fleet.alert_on_pods(AlertKind.MEMORY, workload, list(pods.values()), summary, notes)


def _is_filling(readings: DeviceReadings) -> bool:
    """Whether memory is nearly full and rising. A model server that takes nearly all and stays there is healthy."""
    earlier = readings.earlier_memory_share or 0
    has_risen = (readings.least_memory_share or 0) > earlier + RISE
    return (readings.memory_share or 0) > FULL and earlier > LOADED and has_risen


def _temperature_alert(fleet: FleetReadings, devices: list[DeviceReadings]) -> Alert | None:
    hot = [readings for readings in devices if (readings.celsius or 0) > TOO_HOT_CELSIUS]
    if not hot:
        return None
    hot.sort(key=lambda readings: -(readings.celsius or 0))
    summary = Reason(Health.TOO_HOT, celsius=hot[0].celsius, allowed=TOO_HOT_CELSIUS)
    return fleet.alert_on_devices(AlertKind.TEMPERATURE, hot, _naming_the_gpus(summary, hot))


def _power_alert(
    fleet: FleetReadings, devices: list[DeviceReadings], model: str, usual_watts: Callable[[str], UsualWatts]
) -> Alert | None:
    """Returns an alert if any GPU of one node draws more than it should."""
    # Each MIG slice repeats the draw of its whole GPU.
    slices_by_gpu = defaultdict(list)
    for readings in devices:
        slices_by_gpu[readings.physical_gpu].append(readings)

    odd_gpus = []
    summaries = []
    for slices in slices_by_gpu.values():
        if summary := _odd_draw(slices, model, usual_watts):
            odd_gpus.append(slices[0])
            summaries.append(summary)
    if not odd_gpus:
        return None
    return fleet.alert_on_devices(AlertKind.POWER, odd_gpus, _naming_the_gpus(summaries[0], odd_gpus))


def _odd_draw(slices: list[DeviceReadings], model: str, usual_watts: Callable[[str], UsualWatts]) -> Reason | None:
    """Says what is wrong with one GPU's draw, if it is over its limit, or high while the GPU shows no work.

    A model comes in many forms. So where the limit is only the model's usual one, the draw must also be unlike
    that of the cluster's other GPUs of that model.
    """
    watts = max(readings.least_watts or 0 for readings in slices)
    stated_limit = slices[0].limit_watts
    limit = stated_limit or by_model(LIMIT_WATTS, model)
    if not limit:
        return None

    if watts > OVER_LIMIT * limit:
        if stated_limit:
            return Reason(Health.OVER_LIMIT, watts=watts, limit=limit)
        if watts > OVER_LIMIT * usual_watts(model).most:
            return Reason(Health.OVER_USUAL_LIMIT, watts=watts, limit=limit)

    is_high = watts > max(TOO_MUCH_AT_REST * limit, LEAST_SUSPECT_WATTS)
    if is_high and all(map(_is_at_rest, slices)) and (stated_limit or watts > OVER_REST * usual_watts(model).least):
        return Reason(Health.HIGH_AT_REST, watts=watts, limit=limit)
    return None


def _is_at_rest(readings: DeviceReadings) -> bool:
    """Whether a device was observed, and was not busy, for the last ten minutes."""
    return all(mean is not None and mean < BUSY for mean in (*readings.means[-2:], readings.activity))


def _naming_the_gpus(summary: Reason, devices: list[DeviceReadings]) -> Reason:
    """Adds to the summary of a node's first GPU which one that is, and which others are in the same state."""
    first, *others = dict.fromkeys(readings.gpu_name for readings in devices)
    named = Reason(Health.ON_ONE, summary=summary, gpu=first)
    return Reason(Health.ON_SEVERAL, first=named, others=others) if others else named
