"""Kubernetes objects, cut down to what matters, in one shape whichever way they were read."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from core.model.cluster.inventory import Kueue, Suspect
from core.model.cluster.scheduling import LabelRequirement, PodRequest, PoolLimit, Taint, metric_label_name

KEEP = "gpu-waste/keep"
HUB_POD_PREFIX = "jupyter-"
POD_PINS = {"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


class Tags:
    """Labels or annotations. Keys are kept as kube-state-metrics spells them, and found by either spelling."""

    def __init__(self, tags: Mapping[str, str] | None = None) -> None:
        self.by_key = {metric_label_name(key): value for key, value in (tags or {}).items()}

    def get(self, *keys: str) -> str | None:
        return next(
            (self.by_key[metric_label_name(key)] for key in keys if metric_label_name(key) in self.by_key), None
        )

    @property
    def terms(self) -> tuple[LabelRequirement, ...]:
        """The same, read as a selector."""
        return tuple(LabelRequirement(key=key, values=(value,)) for key, value in self.by_key.items())


class Ref(NamedTuple):
    kind: str
    name: str
    api_version: str | None = None
    """Unknown to kube-state-metrics."""


@dataclass
class Meta:
    labels: Tags = field(default_factory=Tags)
    annotations: Tags | None = None
    """None when they cannot be seen, which is not the same as having none."""
    owner: Ref | None = None
    deletes_volumes: bool = False


@dataclass
class RawPod:
    """A GPU pod that holds or waits, or the pods of a queued Kueue workload."""

    namespace: str
    name: str
    uid: str
    meta: Meta
    node: str | None
    since: float
    requests: dict[str, float]
    claimed: float | None = 0
    """Cards claimed through DRA; None if it has claims that could not be read."""
    node_selector: Tags = field(default_factory=Tags)
    count: int = 1
    queue: str | None = None
    created: float = 0
    request: PodRequest = field(default_factory=PodRequest)
    images: tuple[str, ...] = ()
    service_account: str | None = None


@dataclass
class RawWorkload:
    """One of Kueue's that wants GPUs, in whatever state."""

    owners: list[tuple[str, str, str]]
    """The namespace, kind and name of what it stands for, which is several for a group of pods."""
    uid: str
    pods: list[RawPod]
    created: float
    admitted: float | None
    finished: float | None


@dataclass
class RawNode:
    labels: Tags = field(default_factory=Tags)
    offered: dict[str, float] = field(default_factory=dict)
    pinned_by: str | None = None
    unevictable_pod: str | None = None
    suspects: list[Suspect] = field(default_factory=list)
    taints: list[Taint] = field(default_factory=list)
    allocatable: dict[str, float] = field(default_factory=dict)
    requested: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    daemons: dict[str, float] = field(default_factory=lambda: defaultdict(float))


class Budget(NamedTuple):
    namespace: str
    name: str
    selects: Callable[[Tags], bool]


class Deployer(NamedTuple):
    """An Argo CD Application, a Flux Kustomization, or a HelmRelease and the Kustomization that made it."""

    name: str
    folders: tuple[str, ...]


@dataclass
class ClusterObjects:
    from_api: bool
    nodes: dict[str, RawNode]
    pods: list[RawPod]
    namespaces: dict[str, Meta]
    owners: dict[tuple[str, str, str], Meta]
    """By namespace, kind and name."""
    exporter_nodes: dict[str, str]
    """The node of each pod that may be a dcgm-exporter."""
    budgets: list[Budget] | None
    """None when they cannot be seen."""
    keda_targets: set[tuple[str, str, str]]
    hpa_targets: set[tuple[str, str, str]]
    kueue: Kueue | None
    kubeflow_namespaces: set[str] = field(default_factory=set)
    deployers: dict[tuple[str, str, str], Deployer] = field(default_factory=dict)
    """By kind, namespace and name."""
    workloads: list[RawWorkload] = field(default_factory=list)
    keep_visible: bool = True
    gpu_quotas: set[str] | None = None
    """The namespaces that have one, or None if that cannot be seen."""
    pool_limits: dict[str, PoolLimit] = field(default_factory=dict)
    forbidden_owners: set[tuple[str, str]] = field(default_factory=set)
    """The group and resource of each kind of owner that may not be listed."""
    notes: list[str] = field(default_factory=list)

    @property
    def pod_uids(self) -> frozenset[str]:
        return frozenset(pod.uid for pod in self.pods)


def limits_gpus(quota_key: str) -> bool:
    """Only requests are enforced for an extended resource."""
    return quota_key.startswith(("requests.nvidia.com/", "gpu.nvidia.com.deviceclass."))


def effective_requests(
    running: Iterable[Mapping[str, float]], init: Iterable[tuple[Mapping[str, float], bool]]
) -> dict[str, float]:
    """The larger of containers plus sidecars, and the peak while init containers run one by one.

    `init` holds each init container's requests, in order, and whether it is a sidecar.
    """
    running, init = list(running), list(init)
    totals = {}
    for resource in {name for requests in [*running, *(r for r, _ in init)] for name in requests}:
        sidecars = peak = 0.0
        for requests, is_sidecar in init:
            peak = max(peak, sidecars + requests.get(resource, 0))
            sidecars += requests.get(resource, 0) if is_sidecar else 0
        totals[resource] = max(peak, sidecars + sum(requests.get(resource, 0) for requests in running))
    return {resource: amount for resource, amount in totals.items() if amount}
