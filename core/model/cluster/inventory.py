"""What holds which GPUs now. GPU counts are in whole physical GPUs or fractions of one, and times are Unix seconds."""

import re
from collections import defaultdict
from typing import Any, Literal

from core.model.base import Frozen
from core.model.cluster.demand import Scaling
from core.model.cluster.keda import Keda
from core.model.cluster.kinds import WorkloadClass, WorkloadKind, kind_named
from core.model.cluster.notebooks import NotebookSettings
from core.model.cluster.platform import Platform
from core.model.cluster.scheduling import NodeResources, PodRequest, PoolLimit
from core.model.reasons import Reason

Cloud = Literal["AWS", "Google Cloud", "Azure"]


class Suspect(Frozen):
    """A pod that asks for no GPU, and could use one all the same."""

    namespace: str
    pod: str
    image: str
    service_account: str


class Node(Frozen):
    """A node with GPUs."""

    name: str
    pool: str
    model: str
    """What people call its GPUs, such as "A100 80GB"."""
    product: str = ""
    """The full name in its labels, such as "A100-SXM4-80GB"."""
    gpus: float
    free_gpus: float
    """The GPUs that no pod has requested, and that do no work."""
    empty: bool
    """Whether all of its GPUs are free."""
    memory_mib: float | None = None
    """The memory of one GPU."""
    cloud: Cloud | None = None
    """Whose machine it is, where its labels tell."""
    spot: bool = False
    reserved: bool = False
    """Whether it runs on a capacity reservation, which is paid for even when the node goes."""
    opencost_rate: float | None = None
    """What OpenCost says that one of its GPUs costs an hour."""
    manager: str | None = None
    """What manages its pool: "Karpenter", "EKS" or "GKE"."""
    pinned_by: str | None = None
    """The annotation that forbids an autoscaler to remove it."""
    unevictable_pod: str | None = None
    """A pod with no GPU that runs on it, and that an autoscaler may not move."""
    resources: NodeResources = NodeResources()
    suspects: tuple[Suspect, ...] = ()
    has_unseen_claims: bool = False
    """Whether pods could hold its GPUs through DRA without that showing."""
    takes_nvidia_sharing: bool = False
    """Whether the GPU operator's time-slicing and MIG would apply to its GPUs."""
    doubtful_level: float = 0
    """The activity that its GPUs may show at rest, which cannot be told from light work."""


class OutOfReach(Frozen):
    """Accelerators that are on a node, but that cannot be judged."""

    node: Node
    why: Reason
    gpus: float | None
    """How many GPUs that is, if it is known."""


class Pod(Frozen):
    """A pod that holds GPUs."""

    name: str
    node: str
    started: float
    """When it was given its GPUs."""
    units: int
    """How many it requested, whether of whole GPUs, MIG slices or time-slices."""
    gpus: float
    """What those units come to in whole GPUs."""
    devices: tuple[str, ...]
    """The ids of the devices that it may be using. Empty when any of them has no fresh sample."""
    blind_because: Reason | None = None
    """Why `devices` is empty, if it is."""
    exact: bool = True
    """Whether `devices` are precisely its own. If not, it is judged by the busiest of them."""
    named: bool = True
    """Whether the GPU metrics name it, and so can be relied on to have named the pods before it."""
    shared: bool = False
    """Whether it has only a part of a GPU, through MIG, time-slicing or MPS."""
    takes_turns: bool = False
    """Whether other pods may be on the same devices."""
    is_spinning: bool = False
    """Whether one of its GPUs runs a kernel all the time without using its memory, as a hung job's do."""
    sees_every_gpu: bool = False
    """Whether it can reach the GPUs of its node that it was not given."""
    gpu_containers: tuple[str, ...] = ()
    """The names of the containers that hold its GPUs."""
    recent_mean: float = 0
    """The mean activity of its least busy device over the last four hours."""
    request: PodRequest = PodRequest()
    images: tuple[str, ...] = ()
    service_account: str | None = None


class PendingPods(Frozen):
    """Pods of one shape that wait for GPUs, either unscheduled or held back by Kueue."""

    since: float
    pods: int
    gpus_each: float
    units_each: float = 1
    nodes: tuple[str, ...]
    """The GPU nodes that their node selector and affinity admit."""
    pool: str | None
    """The pool that they ask for, or that all of those nodes are in."""
    request: PodRequest = PodRequest()

    @property
    def gpus(self) -> float:
        return self.pods * self.gpus_each


class Origin(Frozen):
    """Hints at where in Git a workload is defined. The workload's own team controls them, so they prove nothing."""

    source: str | None = None
    """The value of its gpu-waste/source annotation."""
    deployer: str | None = None
    """The Argo CD Application or Flux Kustomization that tracks it."""
    folders: tuple[str, ...] = ()
    """What that deployer applies, each as PATH or OWNER/NAME:PATH."""
    release: str | None = None
    """The name of its Helm release."""
    is_from_helm: bool = False
    """Whether Helm itself installed it, so that no plain manifest is its source."""


def repo_named(url: str) -> str | None:
    """Returns OWNER/NAME in lower case, from a Git address in any of its forms."""
    match = re.search(r"[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", url[:500].lower())
    return match[1] if match else None


class Workload(Frozen):
    """The GPU pods under one topmost controller, such as a Deployment. A pod with no controller is its own workload."""

    namespace: str
    name: str
    kind: str
    api_group: str | None = None
    """The API group of its kind, or None where that cannot be seen, as with kube-state-metrics."""
    category: WorkloadClass
    added_kind: WorkloadKind | None = None
    """The row that the `kinds` setting adds for its kind."""
    team: str
    channel: str | None = None
    """The Slack channel of its team."""
    pods: tuple[Pod, ...] = ()
    pending_pods: tuple[PendingPods, ...] = ()
    kept_by: str | None = None
    """The object that carries the keep annotation, such as "its namespace"."""
    keep_unknown: bool = False
    """Whether a keep annotation could be there unseen."""
    user: str | None = None
    """The person who owns it, which is mostly known for notebooks."""
    hub: str | None = None
    """The Helm release of the JupyterHub that spawned it."""
    hub_namespace: str | None = None
    """Where that hub runs, which is not its own namespace if each user has one."""
    hub_user: str | None = None
    """Its owner's name on that hub."""
    queue: str | None = None
    """The Kueue queue that it is in."""
    scale_blocker: Reason | None = None
    """What makes it unsafe to scale down, such as a disruption budget."""
    scaling: Scaling = Scaling()
    wakes_on_request: bool = False
    """Whether Knative would start it again for a request."""
    scaled_by_keda: bool = False
    scaled_by_hpa: bool = False
    origin: Origin = Origin()
    labels: dict[str, str] | None = None
    """The labels of its pods and their owners, or None if they cannot be seen."""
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
    def kind_traits(self) -> WorkloadKind:
        """What gpuwaste knows about workloads of its kind."""
        return self.added_kind or kind_named(self.kind, self.api_group)

    @property
    def started(self) -> float:
        """When its oldest pod was given its GPUs."""
        return min(pod.started for pod in self.pods)

    @property
    def has_shared_gpus(self) -> bool:
        return any(pod.shared for pod in self.pods)

    @property
    def is_spinning(self) -> bool:
        return any(pod.is_spinning for pod in self.pods)

    @property
    def pending_gpus(self) -> float:
        return sum(pending.gpus for pending in self.pending_pods)

    @property
    def gpus(self) -> float:
        return sum(pod.gpus for pod in self.pods)

    @property
    def is_kubeflow_notebook(self) -> bool:
        return self.category is WorkloadClass.NOTEBOOK and not self.hub

    @property
    def waits_unqueued(self) -> bool:
        """Whether it is batch work that waits for GPUs outside any Kueue queue."""
        return bool(self.pending_pods) and self.category is WorkloadClass.BATCH and self.queue is None

    @property
    def gpus_by_node(self) -> dict[str, float]:
        held: dict[str, float] = defaultdict(float)
        for pod in self.pods:
            held[pod.node] += pod.gpus
        return dict(held)


class Kueue(Frozen):
    """The cluster's installation of Kueue."""

    version: str | None = None
    """The API version that the cluster prefers."""
    objects: tuple[dict[str, Any], ...] | None = None
    """Its flavors and queues, or None if they cannot be seen."""
    namespace_labels: dict[str, dict[str, str]] = {}
    """The labels of each namespace, by which a ClusterQueue admits it."""


class Inventory(Frozen):
    """The cluster's GPU nodes, by name, and its GPU workloads, by key, at one time."""

    at: float
    nodes: dict[str, Node]
    workloads: dict[str, Workload]
    usual_gpu_resource: str
    """The resource under which a plain pod asks for a whole GPU. It is also the key of the usual taint on GPU nodes."""
    kueue: Kueue | None = None
    keda: Keda | None = None
    platform: Platform = Platform()
    notebooks: NotebookSettings = NotebookSettings()
    kubeflow_namespaces: frozenset[str] = frozenset()
    """The namespaces with Kubeflow notebooks, running or stopped."""
    keep_is_readable: bool = True
    """Whether keep annotations can be seen at all. If not, nothing is proposed."""
    namespaces: frozenset[str] = frozenset()
    unlisted_namespaces: frozenset[str] = frozenset()
    """The namespaces in which the metrics name a pod with a GPU, and the API lists none. Nothing is known of those."""
    gpu_quotas: frozenset[str] | None = None
    """The namespaces that have a ResourceQuota on GPUs, or None if that cannot be seen."""
    pool_limits: dict[str, PoolLimit] = {}
    out_of_reach: tuple[OutOfReach, ...] = ()
    notes: tuple[Reason, ...] = ()
    """What could not be seen, for the reader of the report."""

    def nodes_in(self, pool: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.pool == pool]

    def pools_of(self, workload: Workload) -> set[str]:
        """Returns the pools in which a workload has running pods."""
        return {self.nodes[pod.node].pool for pod in workload.pods}

    def is_autoscaled(self, pool: str) -> bool:
        """Whether a pool is known to have an autoscaler. Only a setting tells of Cluster Autoscaler."""
        return pool in self.pool_limits or any(node.manager == "Karpenter" for node in self.nodes_in(pool))
