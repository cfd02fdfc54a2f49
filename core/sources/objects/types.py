"""Kubernetes objects and GPU devices, cut down to what matters, in one shape whichever way they were read.

Resources are spelt here as kube-state-metrics spells them, so that they can be matched with metrics.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from core.model.cluster.demand import Autoscaler
from core.model.cluster.inventory import Kueue, Suspect
from core.model.cluster.keda import Keda
from core.model.cluster.platform import Platform
from core.model.cluster.scheduling import PodRequest, PoolLimit, Taint
from core.model.cluster.selectors import metric_label_name
from core.model.reasons import Reason, Wording

Json = dict[str, Any]
ObjectKey = tuple[str, str, str]
"""An object's namespace, kind and name."""

KEEP = "gpu-waste/keep"
HUB_POD_PREFIX = "jupyter-"
# The annotations that forbid an autoscaler to evict a pod.
POD_PINS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


class Unseen(Wording):
    """A note for the report on what could not be read, and what is lost by that."""

    API_FAILED = "kube-state-metrics was used in place of the Kubernetes API. {cause}"
    FORBIDDEN = "This account may not list {resource}.{group}, so {loss}."
    FORBIDDEN_OWNERS = (
        "This account may not list {kind} objects ({api_version}), so keep annotations on them are "
        "invisible and nothing is proposed for their pods."
    )
    KEEP_NOT_EXPORTED = (
        f"kube-state-metrics shows no {KEEP} annotation, so an opt-out could be invisible and nothing is proposed. "
        f"Pass --kubeconfig, or add {KEEP} to its --metric-annotations-allowlist and set keep_annotation_exported."
    )
    LABELS_NOT_EXPORTED = (
        "kube-state-metrics exports no {kind} labels, so {loss}. "
        "Pass --kubeconfig, or extend its --metric-labels-allowlist."
    )


class Tags:
    """An object's labels or annotations.

    Keys are kept as kube-state-metrics spells them, and found by either spelling.
    """

    def __init__(self, tags: Mapping[str, str] | None = None) -> None:
        self.by_key = {metric_label_name(key): value for key, value in (tags or {}).items()}

    def get(self, *keys: str) -> str | None:
        """Returns the value of the first of some keys that is there."""
        for key in map(metric_label_name, keys):
            if key in self.by_key:
                return self.by_key[key]
        return None

    def number(self, *keys: str) -> float | None:
        """Returns the same value as a number, or None if it is not a whole number."""
        text = self.get(*keys) or ""
        return float(text) if text.isdecimal() else None


class Ref(NamedTuple):
    """A reference to an object's owner, which is in the same namespace."""

    kind: str
    name: str
    api_version: str | None = None
    """None where it was read from kube-state-metrics, which does not show it."""

    @property
    def group(self) -> str | None:
        return None if self.api_version is None else self.api_version.rpartition("/")[0]


@dataclass
class Meta:
    """What matters of any object's metadata."""

    labels: Tags = field(default_factory=Tags)
    annotations: Tags | None = None
    """None when they cannot be seen, which is not the same as having none."""
    owner: Ref | None = None
    deletes_volumes: bool = False
    """Whether it is a StatefulSet that deletes a pod's volumes when it is scaled down."""


@dataclass
class RawPod:
    """A pod that holds or awaits GPUs, or several alike that a queued Kueue workload would make."""

    namespace: str
    name: str
    uid: str
    meta: Meta
    node: str | None
    since: float
    """Since when it has held its GPUs, or waited for them."""
    requests: dict[str, float]
    """The units that it requests of each GPU resource."""
    claimed: float | None = 0
    """The GPUs that it claims through DRA, or None if it has claims that could not be read."""
    node_selector: Tags = field(default_factory=Tags)
    count: int = 1
    queue: str | None = None
    """The Kueue queue that holds it back, if it does not exist yet."""
    created: float = 0
    request: PodRequest = field(default_factory=PodRequest)
    images: tuple[str, ...] = ()
    service_account: str | None = None
    gpu_containers: tuple[str, ...] = ()
    """The names of the containers that request its GPUs, or of all of them if none does."""
    gpu_annotations: Tags = field(default_factory=Tags)
    """Those of its annotations that an allocator goes by."""
    sees_every_gpu: bool = False
    """Whether it can reach the GPUs of its node that it was not given."""
    startup_seconds: float | None = None
    sign_of_other_work: Reason | None = None
    """What suggests that it is a rank or a queue's worker."""


@dataclass
class KueueWorkload:
    """A Workload of Kueue's that wants GPUs, in whatever state."""

    owners: list[ObjectKey]
    """The job that it stands for, or each pod of a group."""
    uid: str
    pods: list[RawPod]
    created: float
    admitted: float | None
    finished: float | None


@dataclass
class RawNode:
    """A node, before its devices are known."""

    labels: Tags = field(default_factory=Tags)
    offered: dict[str, float] = field(default_factory=dict)
    """The units that it advertises of each GPU resource."""
    installed: dict[str, float] = field(default_factory=dict)
    """Its capacity of each GPU resource. That is more than is offered once the device plugin has withdrawn a GPU."""
    annotations: Tags = field(default_factory=Tags)
    spellings: dict[str, str] = field(default_factory=dict)
    """The name that a manifest has for each of its resources, where that was seen."""
    pinned_by: str | None = None
    unevictable_pod: str | None = None
    suspects: list[Suspect] = field(default_factory=list)
    taints: list[Taint] = field(default_factory=list)
    allocatable: dict[str, float] = field(default_factory=dict)
    requested: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    requested_by_daemons: dict[str, float] = field(default_factory=lambda: defaultdict(float))


@dataclass
class Device:
    """A GPU, or a slice of one, with a sound sample under five minutes old."""

    id: str
    model: str
    profile: str
    """The size of a slice, such as 1g.10gb. It is empty for a whole GPU."""
    hosts: set[str] = field(default_factory=set)
    """Names that may be its node's or its exporter's, without any port."""
    holders: set[tuple[str, str]] = field(default_factory=set)
    """The namespace and name of each pod that its series name."""
    activity: float = 0
    recent_mean: float = 0
    memory_mib: float | None = None
    """The size of its memory, which is read only where no label of its node gives that."""
    used_mib: float | None = None
    """Its memory in use, which is read only if it may be free."""
    doubtful_level: float = 0
    """The activity that its exporter may show for it at rest."""
    is_spinning: bool = False
    """Whether it runs a kernel all the time, and its memory does nothing."""


class DisruptionBudget(NamedTuple):
    namespace: str
    name: str
    selector: Json | None
    fewest_replicas: int | None = None
    """The fewest under which it still lets a node be drained, or None where its figures cannot be seen."""


class LiveAutoscaler(NamedTuple):
    autoscaler: Autoscaler
    why_not_to_tune: Reason | None = None


class DeployerKey(NamedTuple):
    """How an object names the Argo CD Application, Flux Kustomization or HelmRelease that tracks it."""

    kind: str
    namespace: str
    name: str


class LiveDeployer(NamedTuple):
    """An Argo CD Application or a Flux Kustomization, as the cluster has it."""

    name: str
    folders: tuple[str, ...]
    """What it applies, each as PATH or OWNER/NAME:PATH."""


@dataclass
class ClusterObjects:
    """All the objects that one scan reads."""

    from_api: bool
    """Whether they came from the API server, and not from kube-state-metrics."""
    nodes: dict[str, RawNode]
    pods: list[RawPod]
    namespaces: dict[str, Meta]
    owners: dict[ObjectKey, Meta]
    exporter_nodes: dict[str, str]
    """The node of each pod that may be a GPU exporter."""
    budgets: list[DisruptionBudget] | None
    """The disruption budgets, or None when they cannot be seen."""
    keda_targets: set[ObjectKey]
    hpa_targets: set[ObjectKey]
    kueue: Kueue | None
    keda: Keda | None = None
    autoscalers_are_seen: bool = True
    autoscalers: dict[ObjectKey, LiveAutoscaler] = field(default_factory=dict)
    """By target. Without the API there are none, though `hpa_targets` has their targets."""
    kubeflow_namespaces: set[str] = field(default_factory=set)
    deployers: dict[DeployerKey, LiveDeployer] = field(default_factory=dict)
    platform: Platform = field(default_factory=Platform)
    kueue_workloads: list[KueueWorkload] = field(default_factory=list)
    keep_is_readable: bool = True
    gpu_quotas: set[str] | None = None
    """The namespaces that have a ResourceQuota on GPUs, or None if that cannot be seen."""
    pool_limits: dict[str, PoolLimit] = field(default_factory=dict)
    forbidden_owners: set[tuple[str, str]] = field(default_factory=set)
    """The group and resource of each kind of owner that may not be listed."""
    notes: list[Reason] = field(default_factory=list)

    @property
    def pod_uids(self) -> frozenset[str]:
        return frozenset(pod.uid for pod in self.pods)

    def pods_on(self, node: str) -> list[RawPod]:
        return self._pods_by_node.get(node, [])

    @cached_property
    def _pods_by_node(self) -> dict[str | None, list[RawPod]]:
        by_node = defaultdict(list)
        for pod in self.pods:
            by_node[pod.node].append(pod)
        return by_node
