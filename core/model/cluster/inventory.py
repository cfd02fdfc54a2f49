"""What holds which GPUs now. GPU counts are fractions of whole cards, and times are Unix seconds."""

import re
from collections import defaultdict
from enum import StrEnum
from typing import Any

from core.model.base import Frozen
from core.model.cluster.scheduling import NodeResources, PodRequest, PoolLimit
from core.model.reasons import Reason


class WorkloadClass(StrEnum):
    BATCH = "batch"
    SERVICE = "service"
    NOTEBOOK = "notebook"
    OTHER = "other"


class Suspect(Frozen):
    """A pod that asks for no GPU, and could use one all the same."""

    namespace: str
    pod: str
    image: str
    service_account: str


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
    manager: str | None = None
    """Karpenter, EKS or GKE, going by the label that names its pool."""
    mig_strategy: str | None = None
    pinned_by: str | None = None
    """The annotation that forbids an autoscaler to remove it."""
    unevictable_pod: str | None = None
    """A pod with no GPU that runs on it, and that an autoscaler may not move."""
    host: NodeResources = NodeResources()
    suspects: tuple[Suspect, ...] = ()
    has_unseen_claims: bool = False
    """Whether pods could hold its GPUs through DRA without that showing."""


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
    request: PodRequest = PodRequest()
    images: tuple[str, ...] = ()
    service_account: str | None = None


class PendingPods(Frozen):
    """Pods that wait for GPUs, unscheduled or held back by Kueue."""

    since: float
    pods: int
    gpus_each: float
    units_each: float = 1
    nodes: tuple[str, ...]
    """The GPU nodes that its node selector and affinity admit."""
    pool: str | None
    request: PodRequest = PodRequest()


class Origin(Frozen):
    """Hints at where a workload's source is. Its tenant controls them."""

    source: str | None = None
    """The gpu-waste/source annotation."""
    deployer: str | None = None
    """The Argo CD Application or Flux Kustomization that tracks it."""
    folders: tuple[str, ...] = ()
    """What that deployer applies, each as PATH or OWNER/NAME:PATH."""
    release: str | None = None


def repo_named(url: str) -> str | None:
    """OWNER/NAME in lower case, from a Git address in any of its forms."""
    match = re.search(r"[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", url[:500].lower())
    return match[1] if match else None


class Workload(Frozen):
    """A pod's topmost controller, or the pod if it has none."""

    namespace: str
    name: str
    kind: str
    api_group: str | None = None
    """Unknown to kube-state-metrics."""
    category: WorkloadClass
    team: str
    channel: str | None = None
    pods: tuple[Pod, ...] = ()
    pending_pods: tuple[PendingPods, ...] = ()
    kept_by: str | None = None
    """The object that carries the keep annotation."""
    keep_unknown: bool = False
    """Whether a keep annotation could be there unseen."""
    user: str | None = None
    hub: str | None = None
    """The Helm release of the JupyterHub that spawned it."""
    queue: str | None = None
    scale_blocker: Reason | None = None
    """What makes it unsafe to scale down, such as a disruption budget."""
    wakes_on_request: bool = False
    scaled_by_keda: bool = False
    scaled_by_hpa: bool = False
    origin: Origin = Origin()
    labels: dict[str, str] | None = None
    """Its pods' and their owners', or None if they cannot be seen."""
    has_operator: bool = False
    """Whether an operator for training or serving runs it. A plain Job has none."""
    pinned: bool = False
    """Whether an annotation forbids evicting its pods."""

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
    def is_kubeflow_notebook(self) -> bool:
        return self.category is WorkloadClass.NOTEBOOK and not self.hub

    @property
    def waits_unqueued(self) -> bool:
        return bool(self.pending_pods) and self.category is WorkloadClass.BATCH and self.queue is None

    @property
    def gpus_by_node(self) -> dict[str, float]:
        held: dict[str, float] = defaultdict(float)
        for pod in self.pods:
            held[pod.node] += pod.gpus
        return dict(held)


class Kueue(Frozen):
    version: str | None = None
    objects: tuple[dict[str, Any], ...] | None = None
    """Its flavors and queues, or None if they cannot be seen."""
    namespace_labels: dict[str, dict[str, str]] = {}


class Inventory(Frozen):
    at: float
    nodes: dict[str, Node]
    workloads: dict[str, Workload]
    kueue: Kueue | None = None
    kubeflow_namespaces: frozenset[str] = frozenset()
    """Those with Kubeflow notebooks, running or stopped."""
    keep_visible: bool = True
    namespaces: frozenset[str] = frozenset()
    gpu_quotas: frozenset[str] | None = None
    """The namespaces that have a ResourceQuota on GPUs, or None if that cannot be seen."""
    pool_limits: dict[str, PoolLimit] = {}
    notes: tuple[Reason, ...] = ()
    """What could not be seen, for the reader of the report."""

    def is_autoscaled(self, pool: str) -> bool:
        """As far as can be seen. Only a setting tells of Cluster Autoscaler."""
        return pool in self.pool_limits or any(n.manager == "Karpenter" for n in self.nodes.values() if n.pool == pool)
