"""Whether new GPU work is warned, denied or let through in silence. In doubt, it is not denied."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import CORDON, NOT_READY, PodRequest, is_gpu
from core.model.fleet.waits import MOST_GPUS_A_JOB, Forecast
from core.model.words import count, listing, percent, printable, wait
from core.placement.capacity import Capacity
from core.waits.admission.pressure import PoolPressure
from core.waits.admission.review import Submission, tolerating
from core.waits.admission.settings import AdmissionSettings

Forecaster = Callable[[float, str | None, str | None], Forecast | None]
"""Given whole cards, their model and the pool."""

# The API server may cut a longer warning.
LONGEST_MESSAGE = 256
# Behind Kueue a quota can hold back work that has room, which only the history shows.
LIKELY = 0.5
# A node with one of these comes back, or is replaced by one like it.
PASSING_TAINTS = (
    CORDON,
    NOT_READY,
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
)


class AdmissionReason(StrEnum):
    NEVER_FITS = "never_fits"
    NO_NODE_YET = "no_node_yet"
    NO_ROOM = "no_room"
    QUEUED = "queued"
    CROWDED = "crowded"


@dataclass(frozen=True)
class AdmissionVerdict:
    reason: AdmissionReason
    sentences: tuple[str, ...]
    free_gpus: int = 0
    """On the nodes that could hold one of its pods."""
    queue_length: int = 0
    """The workloads that wait for any of those nodes."""
    forecast: Forecast | None = None

    @property
    def is_denied(self) -> bool:
        return self.reason is AdmissionReason.CROWDED

    @property
    def outcome(self) -> str:
        return "denied" if self.is_denied else "warned"

    @property
    def warnings(self) -> list[str]:
        """kubectl does not say whose a warning is."""
        return [_short(f"gpuwaste: {sentence}") for sentence in self._said]

    @property
    def denial(self) -> str:
        return " ".join(map(_short, self._said))

    @property
    def _said(self) -> list[str]:
        foretold = _foretold(self.forecast) if self.forecast else None
        return [*self.sentences, *filter(None, [foretold])]


@dataclass(frozen=True)
class AdmissionPolicy:
    """For one reading of the cluster."""

    inventory: Inventory
    settings: AdmissionSettings

    @cached_property
    def _room(self) -> Capacity:
        return Capacity.on(self.inventory.nodes.values())

    @cached_property
    def _pools(self) -> PoolPressure:
        return PoolPressure(self.inventory, self.settings.fixed_pools)

    @cached_property
    def _waited_for(self) -> list[frozenset[str]]:
        waiting = (workload.pending_pods for workload in self.inventory.workloads.values() if workload.pending_pods)
        return [frozenset().union(*{waiter.nodes for waiter in pending_pods}) for pending_pods in waiting]

    def verdict(self, demand: Submission, forecaster: Forecaster) -> AdmissionVerdict | None:
        """None if there is nothing to say."""
        lasting = tolerating(demand.request, *PASSING_TAINTS)
        if not (nodes := [self._room.nodes.all[n] for n in np.flatnonzero(self._room.slots_if_empty(lasting))]):
            return self._misfit(demand, lasting)
        if not demand.pods:
            return None
        room, names = self._room_for(demand), {node.name for node in nodes}
        facts = AdmissionVerdict(
            AdmissionReason.NO_ROOM,
            (),
            free_gpus=_free_gpus(room, demand.request),
            queue_length=sum(not names.isdisjoint(wanted) for wanted in self._waited_for),
            forecast=forecaster(*_question(demand, nodes)),
        )
        pools = sorted({node.pool for node in nodes})
        return self._denial(demand, pools, facts) or self._wait(demand, room, pools, facts)

    def _room_for(self, demand: Submission) -> Capacity:
        """A changed workload's new pods take the place of its old ones."""
        old = None if demand.is_new else self.inventory.workloads.get(demand.key)
        return self._room.freeing((pod.node, pod.request.amounts) for pod in (old.pods if old else ()))

    def _misfit(self, demand: Submission, request: PodRequest) -> AdmissionVerdict:
        pod = f"a pod of {count(sum(request.gpus.values()), 'GPU')}"
        why = listing([f"{why} ({count(n, 'node')})" for why, n in reversed(self._room.obstacles(request).items())])
        if self._pools.may_bring_another_kind(request, demand.pool):
            now = f"No present node can fit {pod}, even when empty: {why or 'none has GPUs'}."
            return AdmissionVerdict(
                AdmissionReason.NO_NODE_YET, (now, "It will wait unless an autoscaler adds a node that can.")
            )
        return AdmissionVerdict(AdmissionReason.NEVER_FITS, (f"No node can ever fit {pod}: {why}.",))

    def _denial(self, demand: Submission, pools: list[str], facts: AdmissionVerdict) -> AdmissionVerdict | None:
        """Only if every pool that it could run in is crowded."""
        load = min(self._pools.load(pool, resource) for pool in pools for resource in demand.request.gpus)
        most = self.settings.enforce_above_load
        if not (load > most and self._is_deniable(demand)) or self._may_grow(demand, pools):
            return None
        sentences = (
            f"{percent(load)} of the GPUs in {listing(pools)} are taken, and above {percent(most)} work of priority "
            f"{self.settings.enforce_up_to_priority} or less is denied.",
            "Try again later, or give it a higher priorityClassName.",
        )
        return replace(facts, reason=AdmissionReason.CROWDED, sentences=sentences)

    def _is_deniable(self, demand: Submission) -> bool:
        is_low = demand.priority is not None and demand.priority <= self.settings.enforce_up_to_priority
        is_held = demand.is_queued or demand.request.held_by
        return self.settings.enforce and is_low and demand.is_new and not is_held

    def _may_grow(self, demand: Submission, pools: list[str]) -> bool:
        return any(map(self._pools.may_grow, pools)) or self._pools.may_start(demand.request, demand.pool)

    def _wait(
        self, demand: Submission, room: Capacity, pools: list[str], facts: AdmissionVerdict
    ) -> AdmissionVerdict | None:
        state = f"{count(facts.free_gpus, 'GPU')} free, {count(facts.queue_length, 'workload')} waiting"
        if (slots := int(room.slots(demand.request).sum())) < demand.pods:
            why = list(room.obstacles(demand.request))[-1:] if not slots else []
            lack = f"{_shortfall(demand, slots)} now{''.join(f' ({one})' for one in why)}: {state}."
            growth = ["An autoscaler may add a node for it."] * self._may_grow(demand, pools)
            return replace(facts, sentences=(lack, *growth))
        if demand.is_queued and facts.forecast and (facts.forecast.probability or 0) >= LIKELY:
            return replace(
                facts, reason=AdmissionReason.QUEUED, sentences=(f"It has room, but Kueue may hold it: {state}.",)
            )
        return None


def _foretold(forecast: Forecast) -> str | None:
    """A base rate knows nothing of the present, and must not pass for this job's chance."""
    chance, median, p90 = forecast.probability, forecast.median_seconds, forecast.p90_seconds
    if chance is None:
        return None
    odds, long = "over 99%" if chance > 0.99 else percent(chance), wait(forecast.threshold_seconds)
    times = "" if median is None or p90 is None else f"; median {wait(median)}, 90th percentile {wait(p90)}"
    if forecast.basis == "model":
        return f"Predicted wait: {odds} chance of over {long}{times}."
    return f"Predicted wait, from past jobs alone: {odds} waited over {long}{times}."


def _shortfall(demand: Submission, slots: int) -> str:
    each = count(sum(demand.request.gpus.values()), "GPU")
    return f"Room for only {slots:,} of {demand.pods:,} pods of {each}" if slots else f"No room for a pod of {each}"


def _free_gpus(room: Capacity, request: PodRequest) -> int:
    usable = room.slots_if_empty(request) > 0
    return int(sum(room.free(resource).clip(0)[usable].sum() for resource in request.gpus))


def _question(demand: Submission, nodes: list[Node]) -> tuple[float, str | None, str | None]:
    """The history is in whole cards. A unit is taken to be the average one of a node that could hold it."""
    units = sum(amount for resource, amount in nodes[0].host.allocatable.items() if is_gpu(resource))
    cards = min(demand.gpus * nodes[0].gpus / units, MOST_GPUS_A_JOB)
    return cards, _only({node.model for node in nodes}), _only({node.pool for node in nodes})


def _only(names: set[str]) -> str | None:
    return next(iter(names)) if len(names) == 1 else None


def _short(message: str) -> str:
    line = printable(message)
    return line if len(line) <= LONGEST_MESSAGE else f"{line[: LONGEST_MESSAGE - 3]}..."
