"""Decides whether new GPU work is warned, denied or let through in silence. In doubt, it is never denied."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.scheduling import CORDON, NOT_READY, PodRequest
from core.model.fleet.waits import MOST_GPUS_A_JOB, Forecast
from core.model.words import count, listing, percent, printable, wait
from core.placement.capacity import UNREACHABLE, Capacity
from core.waits.admission.pressure import PoolPressure
from core.waits.admission.review import Submission, tolerating
from core.waits.admission.settings import AdmissionSettings

ForecastFor = Callable[[float, str | None, str | None], Forecast | None]
"""A function that forecasts the wait for a number of whole GPUs, their model and their pool."""

# The API server may cut a longer warning.
LONGEST_MESSAGE = 256
# Behind Kueue a quota can hold back work that has room, which only the history shows.
LIKELY = 0.5
# A node with one of these comes back, or is replaced by one like it.
PASSING_TAINTS = (
    CORDON,
    NOT_READY,
    UNREACHABLE,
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
    """What the webhook says about one submission, and the figures behind it for the log."""

    reason: AdmissionReason
    sentences: tuple[str, ...]
    free_gpus: int = 0
    """The free GPUs on the nodes that could hold one of its pods."""
    queue_length: int = 0
    """How many workloads wait for any of those nodes."""
    forecast: Forecast | None = None

    @property
    def is_denied(self) -> bool:
        return self.reason is AdmissionReason.CROWDED

    @property
    def outcome(self) -> str:
        return "denied" if self.is_denied else "warned"

    @property
    def warnings(self) -> list[str]:
        """The sentences as warnings. Each names gpuwaste, since kubectl does not say whose a warning is."""
        return [_short(f"gpuwaste: {sentence}") for sentence in self._said]

    @property
    def denial(self) -> str:
        return " ".join(map(_short, self._said))

    @property
    def _said(self) -> list[str]:
        forecast = _forecast_sentence(self.forecast) if self.forecast else None
        return [*self.sentences, forecast] if forecast else list(self.sentences)


@dataclass(frozen=True)
class AdmissionPolicy:
    """Judges submissions against one reading of the cluster."""

    inventory: Inventory
    settings: AdmissionSettings

    def verdict(self, submission: Submission, forecast_for: ForecastFor) -> AdmissionVerdict | None:
        """Returns the warning or denial for a submission, or None if there is nothing to say."""
        in_the_long_run = tolerating(submission.request, *PASSING_TAINTS)
        positions = np.flatnonzero(self._capacity.slots_if_empty(in_the_long_run))
        nodes = [self._capacity.nodes.all[position] for position in positions]
        if not nodes:
            return self._fits_no_node(submission, in_the_long_run)
        if not submission.pods:
            return None

        capacity = self._capacity_for(submission)
        names = {node.name for node in nodes}
        figures = AdmissionVerdict(
            AdmissionReason.NO_ROOM,
            sentences=(),
            free_gpus=_free_gpus(capacity, submission.request),
            queue_length=len([wanted for wanted in self._nodes_waited_for if not names.isdisjoint(wanted)]),
            forecast=forecast_for(*_forecast_question(submission, nodes)),
        )
        pools = sorted({node.pool for node in nodes})
        return self._denial(submission, pools, figures) or self._wait_warning(submission, capacity, pools, figures)

    @cached_property
    def _capacity(self) -> Capacity:
        return Capacity.on(self.inventory.nodes.values())

    @cached_property
    def _pools(self) -> PoolPressure:
        return PoolPressure(self.inventory, self.settings.fixed_pools)

    @cached_property
    def _nodes_waited_for(self) -> list[frozenset[str]]:
        """For each waiting workload, the nodes that it could run on."""
        waited_for = []
        for workload in self.inventory.workloads.values():
            if workload.pending_pods:
                waited_for.append(frozenset().union(*{pending.nodes for pending in workload.pending_pods}))
        return waited_for

    def _capacity_for(self, submission: Submission) -> Capacity:
        """Returns what is free for a submission. A changed workload's new pods take the place of its old ones."""
        old = None if submission.is_new else self.inventory.workloads.get(submission.key)
        return self._capacity.freeing((pod.node, pod.request.amounts) for pod in (old.pods if old else ()))

    def _fits_no_node(self, submission: Submission, request: PodRequest) -> AdmissionVerdict:
        """Returns the warning for a pod that no present node could hold, even when empty."""
        pod = f"a pod of {count(sum(request.gpus.values()), 'GPU')}"
        obstacles = reversed(self._capacity.obstacles(request).items())
        why = listing([f"{obstacle} ({count(nodes, 'node')})" for obstacle, nodes in obstacles])
        if not self._pools.may_bring_another_kind_of_node(request, submission.pool):
            return AdmissionVerdict(AdmissionReason.NEVER_FITS, (f"No node can ever fit {pod}: {why}.",))
        sentences = (
            f"No present node can fit {pod}, even when empty: {why or 'none has GPUs'}.",
            "It will wait unless an autoscaler adds a node that can.",
        )
        return AdmissionVerdict(AdmissionReason.NO_NODE_YET, sentences)

    def _denial(self, submission: Submission, pools: list[str], figures: AdmissionVerdict) -> AdmissionVerdict | None:
        """Denies low-priority work, but only if every pool that it could run in is crowded and cannot grow."""
        load = min(self._pools.load(pool, resource) for pool in pools for resource in submission.request.gpus)
        limit = self.settings.enforce_above_load
        if load <= limit or not self._may_be_denied(submission) or self._may_grow(submission, pools):
            return None
        sentences = (
            f"{percent(load)} of the GPUs in {listing(pools)} are taken, and above {percent(limit)} work of priority "
            f"{self.settings.enforce_up_to_priority} or less is denied.",
            "Try again later, or give it a higher priorityClassName.",
        )
        return replace(figures, reason=AdmissionReason.CROWDED, sentences=sentences)

    def _may_be_denied(self, submission: Submission) -> bool:
        """Whether enforcement is on, and this is new work of low priority that no queue holds back anyway."""
        is_low = submission.priority is not None and submission.priority <= self.settings.enforce_up_to_priority
        is_held = submission.is_queued or submission.request.held_by
        return self.settings.enforce and is_low and submission.is_new and not is_held

    def _may_grow(self, submission: Submission, pools: list[str]) -> bool:
        """Whether an autoscaler may add a node for a submission, to one of its pools or to one that is at zero."""
        if any(self._pools.may_grow(pool) for pool in pools):
            return True
        return self._pools.may_start_from_zero(submission.request, submission.pool)

    def _wait_warning(
        self, submission: Submission, capacity: Capacity, pools: list[str], figures: AdmissionVerdict
    ) -> AdmissionVerdict | None:
        """Warns if not all of a submission's pods fit now, or if Kueue is likely to hold it back."""
        state = f"{count(figures.free_gpus, 'GPU')} free, {count(figures.queue_length, 'workload')} waiting"
        if capacity.slots(submission.request).sum() < submission.pods:
            sentences = [f"{_shortfall(submission, capacity)}: {state}."]
            if self._may_grow(submission, pools):
                sentences.append("An autoscaler may add a node for it.")
            return replace(figures, sentences=tuple(sentences))
        if submission.is_queued and figures.forecast and (figures.forecast.probability or 0) >= LIKELY:
            sentence = f"It has room, but Kueue may hold it: {state}."
            return replace(figures, reason=AdmissionReason.QUEUED, sentences=(sentence,))
        return None


def _forecast_sentence(forecast: Forecast) -> str | None:
    """Words a forecast. A base rate knows nothing of the present, so it is never passed off as this job's chance."""
    if forecast.probability is None:
        return None
    odds = "over 99%" if forecast.probability > 0.99 else percent(forecast.probability)
    threshold = wait(forecast.threshold_seconds)
    times = ""
    if forecast.median_seconds is not None and forecast.p90_seconds is not None:
        times = f"; median {wait(forecast.median_seconds)}, 90th percentile {wait(forecast.p90_seconds)}"
    if forecast.basis == "model":
        return f"Predicted wait: {odds} chance of over {threshold}{times}."
    return f"Predicted wait, from past jobs alone: {odds} waited over {threshold}{times}."


def _shortfall(submission: Submission, capacity: Capacity) -> str:
    """Says how many of a submission's pods fit now, and if none does, what is in the way on the nearest nodes."""
    each = count(sum(submission.request.gpus.values()), "GPU")
    slots = int(capacity.slots(submission.request).sum())
    if slots:
        return f"Room for only {slots:,} of {submission.pods:,} pods of {each} now"
    return f"No room for a pod of {each} now ({list(capacity.obstacles(submission.request))[-1]})"


def _free_gpus(capacity: Capacity, request: PodRequest) -> int:
    """Counts the free GPUs on the nodes that could hold such a pod."""
    usable = capacity.slots_if_empty(request) > 0
    return int(sum(capacity.free(resource).clip(0)[usable].sum() for resource in request.gpus))


def _forecast_question(submission: Submission, nodes: list[Node]) -> tuple[float, str | None, str | None]:
    """Returns a submission's whole GPUs, model and pool. A unit is taken to be an average one of the first node."""
    whole_gpus = min(submission.gpus * nodes[0].gpus / nodes[0].resources.gpu_units, MOST_GPUS_A_JOB)
    return whole_gpus, _only({node.model for node in nodes}), _only({node.pool for node in nodes})


def _only(names: set[str]) -> str | None:
    return next(iter(names)) if len(names) == 1 else None


def _short(message: str) -> str:
    line = printable(message)
    return line if len(line) <= LONGEST_MESSAGE else f"{line[: LONGEST_MESSAGE - 3]}..."
