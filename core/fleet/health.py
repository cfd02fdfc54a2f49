"""GPUs that are about to fail their work: out of memory, too hot, or drawing what they should not."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache

from core.fleet.watch import BUSY, UNSURE, FleetReadings, Past
from core.model.cluster.inventory import Workload
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.words import by_model, count

FULL = 0.95
# An allocator's own growth is less than this in half an hour, and a leak that matters is more.
RISE = 0.0005
# Loading a model is no leak: it had to be in memory half an hour ago, in a pod that had had time to start.
LOADED, SETTLED_SECONDS = 0.1, 45 * 60
TOO_HOT = 85
OVER_LIMIT, OVER_REST = 1.1, 2
# A card that holds a context and runs nothing draws up to half of its limit, and a small one up to 40 W.
TOO_MUCH_AT_REST, LEAST_SUSPECT_WATTS = 0.6, 55
# For when the exporter gives no limit. Each is that of the model's hungriest common form.
LIMIT_WATTS = {
    "B200": 1000,
    "H200": 700,
    "H100": 700,
    "A100": 400,
    "V100": 300,
    "L40S": 350,
    "L40": 300,
    "A40": 300,
    "A10G": 300,
    "A30": 165,
    "A10": 150,
    "L4": 72,
    "T4": 70,
}


def find_ill_health(watch: FleetReadings, past: Past) -> Iterator[Alert]:
    @cache
    def usual(model: str) -> tuple[float, float]:
        nodes = watch.inventory.nodes
        return past.usual_watts([one.device for one in watch.vitals if nodes[one.node].model == model]) or (0, 0)

    for workload in watch.inventory.workloads.values():
        yield from _memory(watch, workload)
    for node, devices in watch.by_node.items():
        if hot := sorted((one for one in devices if (one.celsius or 0) > TOO_HOT), key=lambda one: -(one.celsius or 0)):
            yield watch.about_devices(
                AlertKind.TEMPERATURE, hot, f"At {hot[0].celsius:.0f} °C, over the {TOO_HOT} allowed{_on_several(hot)}"
            )
        if odd := list(_odd_draws(devices, watch.inventory.nodes[node].model, usual)):
            cards = [one for one, _ in odd]
            yield watch.about_devices(AlertKind.POWER, cards, odd[0][1] + _on_several(cards))


def _on_several(devices: list[DeviceReadings]) -> str:
    cards = len({one.card for one in devices})
    return f"; likewise {count(cards - 1, 'more GPU')} of its node" * (cards > 1)


def _memory(watch: FleetReadings, workload: Workload) -> Iterator[Alert]:
    settled = (pod for pod in workload.pods if watch.age(pod) >= SETTLED_SECONDS)
    filling = [(pod, one) for pod in settled for one in watch.of(pod) if _is_filling(one)]
    # A neighbour that has just started explains the rise.
    if filling := [
        (pod, one) for pod, one in filling if all(watch.age(p) >= SETTLED_SECONDS for _, p in watch.holders(one))
    ]:
        pods, (_, worst) = (
            {pod.name: pod for pod, _ in filling},
            max(filling, key=lambda pair: pair[1].memory_share or 0),
        )
        summary = f"Memory is {worst.memory_share:.1%} full, up from {worst.earlier_memory_share:.1%} half an hour ago"
        notes = [UNSURE] * (len(watch.holders(worst)) > 1)
        yield watch.about_pods(AlertKind.MEMORY, workload, list(pods.values()), summary, notes)


def _is_filling(one: DeviceReadings) -> bool:
    """A model server that takes nearly all of the memory and stays there is healthy."""
    earlier = one.earlier_memory_share or 0
    return (one.memory_share or 0) > FULL and earlier > LOADED and (one.least_memory_share or 0) > earlier + RISE


def _odd_draws(
    devices: list[DeviceReadings], model: str, usual: Callable[[str], tuple[float, float]]
) -> Iterator[tuple[DeviceReadings, str]]:
    """`usual` gives the least and the most that cards of a model drew the day before."""
    cards = defaultdict(list)
    for one in devices:
        cards[one.card].append(one)  # each MIG slice repeats its card's draw
    for slices in cards.values():
        watts, stated = max(one.least_watts or 0 for one in slices), slices[0].limit_watts
        if not (limit := stated or by_model(LIMIT_WATTS, model)):
            continue
        means = [mean for one in slices for mean in (*one.means[-2:], one.activity)]
        is_at_rest = all(mean is not None and mean < BUSY for mean in means)
        is_much = watts > max(TOO_MUCH_AT_REST * limit, LEAST_SUSPECT_WATTS)
        # A model comes in many forms, so a limit that is only its usual one must be borne out by its cards.
        if watts > OVER_LIMIT * limit and (stated or watts > OVER_LIMIT * usual(model)[1]):
            yield slices[0], f"Draws {watts:.0f} W, with a {'' if stated else 'usual '}limit of {limit:.0f} W"
        elif is_at_rest and is_much and (stated or watts > OVER_REST * usual(model)[0]):
            yield slices[0], f"Draws {watts:.0f} W of its {limit:.0f} W while it shows no work"
