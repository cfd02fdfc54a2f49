"""Works out how many pods of one shape would fit now, pool by pool, and how many more once an autoscaler has acted."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, datetime

import numpy as np
from pydantic import Field

from core.fleet.settings import PodShape
from core.model.base import Frozen
from core.model.cluster.inventory import Inventory, Node, Workload
from core.model.cluster.scheduling import CPU, MEMORY, PODS, PlacementRules, PodRequest, Toleration
from core.model.cluster.selectors import requiring
from core.model.errors import QuestionError
from core.model.fleet.hardware import GpuSort, Hardware, hardware_named
from core.model.names import shown_name
from core.model.reasons import Reason, Wording
from core.model.waste.findings import Subject
from core.model.words import count
from core.placement.capacity import Capacity
from core.placement.growth import Growth, emptied, room_to_grow
from core.placement.pending import PendingJob, PendingQueue

# The GPUs a pod that are tried when the question names no number.
SIZES = (1, 2, 4, 8)
NOT_MODELLED = (
    "NVLink and NUMA topology",
    "affinity between pods",
    "topology spread",
    "volumes",
    "host ports",
    "quotas",
    "preemption",
    "DRA claims",
)


class FitNote(Wording):
    NO_SUCH_MODEL = "{why}"
    NEVER = "No node could take a pod of {gpus:count GPU} like this, even if it were empty."
    PARTS_OF_GPUS = "In {pools:listing}, each {resource} is a slice or a time share, and not a whole GPU."
    OTHER_RESOURCES = "Not counted, unless asked for by name: {resources:listing}."
    CPU_UNSEEN = "Some nodes' CPU and memory cannot be seen, and were taken to be enough."
    POOL_AT_ZERO = "{pool} has no node now, and may grow to {gpus:count GPU} by {source}."
    NO_METRICS = "Without GPU metrics, what is idle is unknown, and only labels name models. {cause}"


class PoolFit(Frozen):
    """How many pods of one size fit in one pool. A slot is room for one pod."""

    node_pool: str
    nodes: int
    free_gpus: int
    eligible_nodes: int
    """The nodes that have a slot."""
    slots: int
    slots_if_empty: int = Field(exclude=True)
    autoscaled: bool
    growth_slots: int | None
    """How many more would fit on the nodes that it may still add. None if that has no known limit."""
    growth: str | None


class SizeFit(Frozen):
    """How many pods of one size fit in the whole cluster."""

    gpus: int
    eligible_nodes: int
    slots: int
    fits: bool
    """Whether all of the pods that were asked about fit now."""
    growth_slots: int | None
    pools: tuple[PoolFit, ...]
    ruled_out: dict[Reason, int]
    """How many nodes each obstacle rules out."""

    @property
    def growth(self) -> str | None:
        """In words, how many more would fit once pools have grown."""
        known = sum(pool.growth_slots or 0 for pool in self.pools)
        if self.growth_slots is None:
            return f"{known:,} or more" if known else "an unknown number more"
        return f"{known:,} more" if known else None


class Fit(Frozen):
    """The answer of `gpuwaste fit`."""

    at: datetime
    resource: str
    pods: int
    free_gpus: int
    """The free GPUs on the nodes that such a pod may use."""
    sizes: tuple[SizeFit, ...]
    pending: tuple[PendingJob, ...]
    not_modelled: tuple[str, ...] = NOT_MODELLED
    notes: tuple[Reason, ...]
    hardware: Hardware = Field(exclude=True)
    """The model and the pool that the question was taken to mean."""
    node: str | None = Field(exclude=True)
    """The one node that it named, if any."""
    shown_names: dict[str, str] = Field(exclude=True)
    """The name that Slack shows for each workload, by its label."""

    @property
    def is_understood(self) -> bool:
        """Whether the cluster has the model or the pool that was asked about. If not, the figures mean nothing."""
        return all(note.kind is not FitNote.NO_SUCH_MODEL for note in self.notes)

    @property
    def headline(self) -> str:
        if not self.is_understood:
            return "No such GPUs"
        free = f"{count(self.free_gpus, 'GPU')} free"
        if len(self.sizes) > 1:
            pods = "a pod" if self.pods == 1 else count(self.pods, "pod")
            largest = max((size.gpus for size in self.sizes if size.fits), default=0)
            if not largest:
                return f"{free}, and no room for {pods} of 1 GPU"
            return f"{free}, and room for {pods} of {count(largest, 'GPU')}"

        size = self.sizes[0]
        headline = f"{free}: {count(size.slots, 'slot')} for {count(size.gpus, 'GPU')}"
        if size.slots:
            headline += f" on {count(size.eligible_nodes, 'node')}"
        if self.pods > 1:
            headline += f", so {self.pods:,} pods {'fit' if size.fits else 'do not fit'}"
        return headline


def fit(
    inventory: Inventory,
    shape: PodShape,
    resource: str,
    gpus: int | None,
    idle: Collection[str],
    pool: str | None = None,
) -> Fit:
    """Says how many pods with `gpus` of a GPU resource would fit, and why the jobs that already wait do not.

    With no number of GPUs, it tries the usual sizes. `idle` has the keys of the workloads that may be released.
    """
    only_node = _node_among(shape.model, inventory)
    notes = []
    try:
        hardware = _hardware_meant(shape.model, pool, only_node, inventory)
        nodes = [only_node] if only_node else [one for one in inventory.nodes.values() if hardware.includes(_sort(one))]
    except QuestionError as error:
        hardware = Hardware()
        nodes = []
        notes.append(Reason(FitNote.NO_SUCH_MODEL, why=str(error)))

    capacity = Capacity.on(nodes)
    if_empty = Capacity.on(map(emptied, nodes))
    sizes = []
    for size in [gpus] if gpus else SIZES:
        request = _request(shape, resource, size, inventory.usual_gpu_resource)
        sizes.append(_size_fit(request, shape.pods, capacity, if_empty, inventory, may_grow=not only_node))
    if gpus and nodes and not any(one.slots_if_empty for one in sizes[0].pools):
        notes.append(Reason(FitNote.NEVER, gpus=gpus))
    return Fit(
        at=datetime.fromtimestamp(inventory.at, UTC),
        resource=resource,
        pods=shape.pods,
        free_gpus=sum(pool.free_gpus for pool in sizes[0].pools),
        sizes=tuple(sizes),
        pending=tuple(PendingQueue(inventory).explain(idle)),
        notes=(*notes, *_notes(inventory, nodes, resource)),
        hardware=hardware,
        node=only_node.name if only_node else None,
        shown_names={workload.label: name_in_slack(workload) for workload in inventory.workloads.values()},
    )


def name_in_slack(workload: Workload) -> str:
    """Returns the name that the cards give a workload."""
    subject = Subject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind)
    return shown_name(subject, workload.user)


def _sort(node: Node) -> GpuSort:
    return GpuSort(node.pool, node.model, node.product)


def _node_among(words: str | None, inventory: Inventory) -> Node | None:
    """Returns the node that one of some words names. A name that a pool or a model has too is taken for that."""
    typed = set((words or "").lower().split())
    for node in inventory.nodes.values():
        typed -= {node.pool.lower(), *node.model.lower().split()}
    return next((node for node in inventory.nodes.values() if node.name.lower() in typed), None)


def _hardware_meant(words: str | None, pool: str | None, node: Node | None, inventory: Inventory) -> Hardware:
    """Returns the model and the pool that some words name, and raises unless the cluster, or that node, has them."""
    pools_at_zero = [GpuSort(name, "") for name in inventory.pool_limits if not inventory.nodes_in(name)]
    sorts = {*map(_sort, inventory.nodes.values()), *pools_at_zero}
    if not node:
        return hardware_named(words, pool, sorts)
    other_words = [word for word in (words or "").split() if word.lower() != node.name.lower()]
    hardware = hardware_named(" ".join(other_words), pool, sorts)
    if not hardware.includes(_sort(node)):
        raise QuestionError(f"{node.name} is in {node.pool}, and its GPUs are {node.model}.")
    return Hardware(hardware.model, node.pool)


def _request(shape: PodShape, resource: str, gpus: int, usual_taint: str) -> PodRequest:
    amounts = {resource: gpus, CPU: shape.cpu, MEMORY: shape.memory, PODS: 1}
    # Clusters that taint their GPU nodes give every GPU pod a toleration for it.
    tolerated = sorted({usual_taint, resource, *shape.tolerate})
    return PodRequest(
        amounts=tuple((name, amount) for name, amount in amounts.items() if amount),
        gpu_resources=frozenset({resource}),
        rules=PlacementRules(
            selector=requiring(shape.node_selector),
            tolerations=tuple(Toleration(key=key, operator="Exists") for key in tolerated),
        ),
    )


def _size_fit(
    request: PodRequest, pods: int, capacity: Capacity, if_empty: Capacity, inventory: Inventory, *, may_grow: bool
) -> SizeFit:
    """Counts the slots for one size of pod, in each pool and in all."""
    ((resource, gpus),) = request.gpus.items()
    slots = capacity.slots(request)
    slots_if_empty = if_empty.slots(request)
    free_gpus = np.where(capacity.nodes.admitted(request.rules), capacity.free(resource).clip(0), 0)

    positions_by_pool = defaultdict(list)
    for position, node in enumerate(capacity.nodes.all):
        positions_by_pool[node.pool].append(position)

    pools = []
    for pool, positions in sorted(positions_by_pool.items()):
        nodes = [capacity.nodes.all[position] for position in positions]
        growth = room_to_grow(request, nodes, inventory) if may_grow else Growth(0, None)
        pools.append(
            PoolFit(
                node_pool=pool,
                nodes=len(positions),
                free_gpus=int(free_gpus[positions].sum()),
                eligible_nodes=int(np.count_nonzero(slots[positions])),
                slots=int(slots[positions].sum()),
                slots_if_empty=int(slots_if_empty[positions].sum()),
                autoscaled=inventory.is_autoscaled(pool),
                growth_slots=growth.slots,
                growth=growth.in_words,
            )
        )

    growth_is_unlimited = any(pool.growth_slots is None for pool in pools)
    return SizeFit(
        gpus=int(gpus),
        eligible_nodes=int(np.count_nonzero(slots)),
        slots=int(slots.sum()),
        fits=bool(slots.sum() >= pods),
        growth_slots=None if growth_is_unlimited else sum(pool.growth_slots or 0 for pool in pools),
        pools=tuple(pools),
        ruled_out=capacity.obstacles(request),
    )


def _notes(inventory: Inventory, nodes: list[Node], resource: str) -> Iterator[Reason]:
    """Yields what the counts leave out or take for granted. `nodes` are those of the model that was asked about."""
    shared_pools = {node.pool for node in nodes if node.gpus < node.resources.allocatable.get(resource, 0)}
    if shared_pools:
        yield Reason(FitNote.PARTS_OF_GPUS, pools=sorted(shared_pools), resource=resource)

    other_resources = {name for node in nodes for name in node.resources.gpu_resources} - {resource}
    if other_resources:
        yield Reason(FitNote.OTHER_RESOURCES, resources=sorted(other_resources))

    if any(CPU not in node.resources.allocatable for node in nodes):
        yield Reason(FitNote.CPU_UNSEEN)

    for pool, limit in sorted(inventory.pool_limits.items()):
        if limit.amounts.get(resource) and not inventory.nodes_in(pool):
            yield Reason(FitNote.POOL_AT_ZERO, pool=pool, gpus=limit.amounts[resource], source=limit.source)
