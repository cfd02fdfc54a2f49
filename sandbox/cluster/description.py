"""The parts of a simulated cluster, with the labels that Kubernetes and its add-ons would give them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sandbox.cluster.activity import Activity, Floats, quiet

POOL_LABEL = "karpenter.sh/nodepool"
GPU = "nvidia.com/gpu"
CONTAINER = "main"

# GPUs under MIG are always cut into their smallest slices.
MIG_PROFILE = "1g.10gb"
MIG_SLICES = 7
MIG_MEMORY = 9728


@dataclass(frozen=True)
class Card:
    """A model of GPU, with its memory in MiB and its power limit."""

    name: str
    memory: int
    watts: int
    mig_capable: bool


CARDS = {
    "A100": Card("NVIDIA A100-SXM4-80GB", 81920, 400, mig_capable=True),
    "H100": Card("NVIDIA H100 80GB HBM3", 81559, 700, mig_capable=True),
    "L4": Card("NVIDIA L4", 23034, 72, mig_capable=False),
    "T4": Card("Tesla T4", 15360, 70, mig_capable=False),
}


@dataclass
class Node:
    """A simulated node that has `cards` GPUs of one model, and joined the cluster `age` hours ago."""

    name: str
    pool: str
    cards: int = 1
    model: Literal["A100", "H100", "L4", "T4"] = "A100"
    age: float = 1000
    replicas: int = 1  # time-slicing
    mig: Literal["", "single", "mixed"] = ""
    blind: tuple[float, float] | None = None  # its exporter was down from and to so many hours ago
    labels: dict[str, str] = field(default_factory=dict)
    ended: float | None = None  # it was removed so many hours ago
    cpu: float = 64
    memory_gib: float = 512
    taints: dict[str, str] = field(default_factory=dict)  # each with the effect NoSchedule
    cordoned: bool = False
    squatters: dict[int, Activity] = field(default_factory=dict)  # by device: work that no pod asked for a GPU for
    advertises: dict[str, int] | None = None  # in place of what NVIDIA's device plugin would
    withdrawn: int = 0  # the units that are in its capacity, and no longer allocatable
    has_gpu_labels: bool = True  # those of GPU feature discovery
    annotations: dict[str, str] = field(default_factory=dict)

    @property
    def card(self) -> Card:
        return CARDS[self.model]

    @property
    def devices(self) -> int:
        """Returns how many devices the exporter reports on: whole GPUs, or MIG slices."""
        return self.cards * (MIG_SLICES if self.mig else 1)

    @property
    def device_memory(self) -> int:
        return MIG_MEMORY if self.mig else self.card.memory

    @property
    def allocatable(self) -> int:
        """Returns how many GPUs the node offers to pods, counting each MIG slice and time-slicing replica as one."""
        return self.devices * self.replicas

    @property
    def resource(self) -> str:
        return f"nvidia.com/mig-{MIG_PROFILE}" if self.mig == "mixed" else GPU

    @property
    def capacity(self) -> dict[str, int]:
        """Returns the units that it has of each accelerator resource."""
        return {self.resource: self.allocatable} if self.advertises is None else self.advertises

    @property
    def all_labels(self) -> dict[str, str]:
        placement = {
            "kubernetes.io/hostname": self.name,
            POOL_LABEL: self.pool,
            "karpenter.sh/capacity-type": "on-demand",
        }
        discovered = {f"nvidia.com/{key}": str(value) for key, value in self._features().items()}
        return placement | (discovered if self.has_gpu_labels else {}) | self.labels

    def _features(self) -> dict[str, str | int]:
        """Returns what GPU feature discovery finds. Under MIG's single strategy, it describes slices as GPUs."""
        sliced = self.mig == "single"
        shared = self.replicas > 1
        suffix = (f"-MIG-{MIG_PROFILE}" if sliced else "") + ("-SHARED" if shared else "")
        features: dict[str, str | int] = {
            "gpu.present": "true",
            "gpu.product": self.card.name.replace(" ", "-") + suffix,
            "gpu.count": self.devices if sliced else self.cards,
            "gpu.memory": MIG_MEMORY if sliced else self.card.memory,
            "gpu.replicas": self.replicas,
            "gpu.sharing-strategy": "time-slicing" if shared else "none",
            "mig.capable": "true" if self.card.mig_capable else "false",
            "mig.strategy": self.mig or "single",  # the operator's default, even without MIG
            "mig.config": f"all-{MIG_PROFILE}" if self.mig else "all-disabled",
        }
        if self.mig == "mixed":
            features[f"mig-{MIG_PROFILE}.count"] = self.devices
            features[f"mig-{MIG_PROFILE}.memory"] = MIG_MEMORY
        return features


@dataclass(eq=False)  # a later pod may reuse a name, so pods differ by identity
class Pod:
    """A simulated pod, which asks for one GPU for each activity in `gpus`. Its times are in hours ago."""

    namespace: str
    name: str
    gpus: Sequence[Activity] = field(default_factory=lambda: [quiet()])
    node: str | None = None  # None: unscheduled, and so Pending
    owners: Sequence[tuple[str, str]] = ()  # (kind, name), from the direct owner to the topmost
    age: float = 200
    waited: float = 0  # between its creation and its scheduling, which is what its age counts from
    ended: float | None = None  # an ended pod is deleted, unless it Succeeded
    phase: Literal["Running", "Pending", "Succeeded"] = "Running"
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)
    owner_annotations: dict[str, str] = field(default_factory=dict)  # for the topmost owner
    owner_spec: dict[str, Any] = field(default_factory=dict)  # for the topmost owner
    pool: str | None = None  # as a nodeSelector
    cpu: float = 2
    memory_gib: float = 16
    tolerates: Sequence[str] = ()  # the keys of taints
    image: str = "example.com/simulated:1"
    service_account: str = "default"
    spec: dict[str, Any] = field(default_factory=dict)  # more of it, which only the API shows
    limits: dict[str, int] | None = None  # what it asks for, in place of one unit for each of its GPUs
    requests: Callable[[Floats], Floats] | None = None  # by hours ago, those in flight at its vLLM server

    @property
    def deleted(self) -> float | None:
        """Returns how many hours ago the pod was deleted, or None if it still exists, as one that Succeeded does."""
        return None if self.phase == "Succeeded" else self.ended

    @property
    def live_phase(self) -> str:
        """Returns the phase that the pod has up to the moment it ends."""
        return "Pending" if self.node is None or self.phase == "Pending" else "Running"

    @property
    def all_labels(self) -> dict[str, str]:
        if not self.owners:
            return self.labels
        kind, name = self.owners[-1]
        from_owner = {"app": name}
        if kind == "Notebook":
            from_owner["notebook-name"] = name
        return from_owner | self.labels


def notebook(namespace: str, user: str, gpus: Sequence[Activity], node: str | None, **more: Any) -> Pod:
    """Returns the pod of a user's JupyterHub server. `more` is passed on to Pod."""
    slug = re.sub(r"[^a-z0-9]+", "-", user.lower()).strip("-")
    labels = {"app": "jupyterhub", "component": "singleuser-server", "release": "hub"}
    more["labels"] = labels | more.get("labels", {})
    more["annotations"] = {"hub.jupyter.org/username": user} | more.get("annotations", {})
    return Pod(namespace, f"jupyter-{slug}", gpus, node, **more)


@dataclass
class Namespace:
    name: str
    team: str | None = None
    channel: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)
    gpu_quota: int | None = None

    @property
    def all_labels(self) -> dict[str, str]:
        labels = {"kubernetes.io/metadata.name": self.name, "team": self.team, "gpu-waste/slack-channel": self.channel}
        return {key: value for key, value in labels.items() if value is not None}


@dataclass
class Exporter:
    """The way dcgm-exporter is set up and scraped. The default is the GPU operator as installed."""

    signals: Sequence[str] = ("util", "engine", "tensor", "enc", "dec", "used", "free")  # also sm, dram, temp, power
    holder: Literal["exported_pod", "pod", "pod_name"] | None = "exported_pod"  # the label naming the pod
    copies: int = 1  # as when several Prometheus replicas write to one store
    renamed_since: float | None = None  # upgraded to 4.9.0's names and units so many hours ago


@dataclass
class StateMetrics:
    """The way kube-state-metrics is set up."""

    allowlist: bool = False  # also export labels, annotations and node selectors
    drop: Sequence[str] = ()  # metric names to leave out
