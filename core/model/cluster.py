"""What holds which GPUs now. GPU counts are fractions of whole cards, and times are Unix seconds."""

from collections import defaultdict
from enum import StrEnum

from core.model.base import Frozen


class Category(StrEnum):
    BATCH = "batch"
    SERVICE = "service"
    NOTEBOOK = "notebook"
    OTHER = "other"


class Node(Frozen):
    name: str
    pool: str
    model: str
    gpus: float
    free_gpus: float
    """Requested by no pod, and doing no work."""
    empty: bool
    memory_mib: float | None = None
    spot: bool = False
    reserved: bool = False
    opencost_rate: float | None = None


class Pod(Frozen):
    """A pod that holds GPUs."""

    name: str
    node: str
    started: float
    units: int
    """What it requested: cards, MIG slices or time-slice replicas."""
    gpus: float
    devices: tuple[str, ...]
    """The devices it may be using. Empty when any of them has no fresh sample."""
    exact: bool = True
    """Whether `devices` are precisely its own. If not, it is judged by the busiest of them."""
    named: bool = True
    """Whether DCGM names it, and can be relied on to have named the pods before it."""
    shared: bool = False
    """Whether it has only a part of a card, through MIG, time-slicing or MPS."""
    recent_mean: float = 0
    """Activity of its least busy device over the last hours."""


class Waiter(Frozen):
    """Pods that wait for GPUs, unscheduled or held back by Kueue."""

    since: float
    pods: int
    gpus_each: float
    nodes: tuple[str, ...]
    """The GPU nodes that its node selector admits."""
    pool: str | None


class Workload(Frozen):
    """A pod's topmost controller, or the pod if it has none."""

    namespace: str
    name: str
    kind: str
    category: Category
    team: str
    channel: str | None = None
    pods: tuple[Pod, ...] = ()
    waiters: tuple[Waiter, ...] = ()
    kept_by: str | None = None
    """The object that carries the keep annotation."""
    keep_unknown: bool = False
    """Whether a keep annotation could be there unseen."""
    user: str | None = None
    hub: str | None = None
    """The Helm release of the JupyterHub that spawned it."""
    queue: str | None = None
    scale_blocker: str | None = None
    """What makes it unsafe to scale down, such as a disruption budget."""
    wakes_on_request: bool = False
    scaled_by_keda: bool = False

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.kind}/{self.name}"

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def gpus(self) -> float:
        return sum(pod.gpus for pod in self.pods)

    @property
    def gpus_by_node(self) -> dict[str, float]:
        held: dict[str, float] = defaultdict(float)
        for pod in self.pods:
            held[pod.node] += pod.gpus
        return dict(held)


class Inventory(Frozen):
    at: float
    nodes: dict[str, Node]
    workloads: dict[str, Workload]
    has_kueue: bool = False
    keep_visible: bool = True
    notes: tuple[str, ...] = ()
    """What could not be seen, for the reader of the report."""
