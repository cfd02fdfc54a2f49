"""Describes one node's GPUs: their model and number, and how much of a whole GPU each unit that it advertises is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.model.cluster.gpu_models import BRANDS
from core.model.cluster.inventory import Cloud
from core.sources.allocators import ALLOCATORS, allocator_of
from core.sources.allocators.allocator import Allocator, units_per_device
from core.sources.allocators.node_labels import CLOUD_MODEL_LABELS
from core.sources.objects.types import Device, RawNode, RawPod, Tags

# The labels that name a node's pool, the most specific first.
POOL_LABELS = (
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "doks.digitalocean.com/node-pool",
    "kops.k8s.io/instancegroup",
)
MANAGERS = {
    "karpenter.sh/nodepool": "Karpenter",
    "eks.amazonaws.com/nodegroup": "EKS",
    "alpha.eksctl.io/nodegroup-name": "EKS",
    "cloud.google.com/gke-nodepool": "GKE",
}
# How the keys of each cloud's own node labels start.
CLOUDS: dict[str, Cloud] = {
    "cloud_google_com_": "Google Cloud",
    "topology_gke_io_": "Google Cloud",
    "kubernetes_azure_com_": "Azure",
    "karpenter_azure_com_": "Azure",
    "eks_amazonaws_com_": "AWS",
    "karpenter_k8s_aws_": "AWS",
    "topology_k8s_aws_": "AWS",
}
SPOT_LABELS = {
    "karpenter.sh/capacity-type": "spot",
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}
# An unrequested GPU above this activity is in use all the same, and so is not free.
IN_USE = 0.01
# The words that people leave out of a model's name: "NVIDIA A100-SXM4-80GB" is an "A100 80GB".
MODEL_NOISE = re.compile("|".join([*BRANDS, r"SXM\d?|PCIE|HBM\d\w?|SHARED|OAM"]), re.IGNORECASE)
UNNAMED_MODEL = "GPU"


def pool_named(labels: Tags, pool_label: str | None) -> str | None:
    """Returns the pool that some labels name, by the label from the settings or else by a well-known one."""
    return labels.get(pool_label, *POOL_LABELS) if pool_label else labels.get(*POOL_LABELS)


@dataclass(frozen=True)
class Hardware:
    """One node, with the devices on it that report metrics."""

    raw: RawNode
    devices: list[Device]
    pods: Sequence[RawPod] = ()
    """The GPU pods on it."""
    may_report_unplaced: bool = False
    """Whether there are devices in the store that could be its own, but that no label ties to a node."""

    @cached_property
    def allocators(self) -> list[Allocator]:
        """The allocators that count here: for each resource, the one that hands it out on this node."""
        resources = {resource for pod in self.pods for resource in pod.requests} | self.raw.offered.keys()
        chosen = [self.allocator_of(resource) for resource in resources]
        return [allocator for allocator in ALLOCATORS if allocator in chosen or not allocator.resources]

    def allocator_of(self, resource: str) -> Allocator | None:
        """Returns the allocator that hands out a resource on this node, or None if that is no GPU."""
        for allocator in self._allocators_that_take_over:
            if allocator.hands_out(resource):
                return allocator
        return allocator_of(resource)

    @cached_property
    def _allocators_that_take_over(self) -> list[Allocator]:
        return [allocator for allocator in ALLOCATORS if allocator.takes_over(self)]

    @property
    def takes_nvidia_sharing(self) -> bool:
        """Whether the GPU operator's time-slicing and MIG would apply to its GPUs."""
        allocators = [self.allocator_of(resource) for resource in self.raw.offered]
        return bool(allocators) and all(allocator and allocator.takes_nvidia_sharing for allocator in allocators)

    @property
    def exporter(self) -> str:
        """The program that should report on its GPUs."""
        return next((one.exporter for one in self.allocators if one.resources), Allocator.exporter)

    @property
    def is_partitioned(self) -> bool:
        """Whether any of the devices that it advertises is a slice of a GPU."""
        return any(self.share(resource) * self.sharers(resource) < 1 - 1e-9 for resource in self.raw.offered)

    @property
    def advertised(self) -> bool:
        """Whether the node lists GPUs among its resources. Under DRA it does not, and only the metrics show them."""
        return bool(self.raw.offered)

    @cached_property
    def product(self) -> str:
        """The GPU's full name in the node's labels, if they have it."""
        return self.raw.labels.get(*(label for allocator in ALLOCATORS for label in allocator.product_labels)) or ""

    @cached_property
    def model(self) -> str:
        """What people call its GPUs, such as "A100 80GB"."""
        reported = next((device.model for device in self.devices if device.model), None)
        name = self.product or reported or self.raw.labels.get(*CLOUD_MODEL_LABELS) or ""
        words = re.split(r"[-_ ]+", name.upper().partition("-MIG-")[0])
        return " ".join(word for word in words if word and not MODEL_NOISE.fullmatch(word)) or UNNAMED_MODEL

    @property
    def memory_mib(self) -> float | None:
        """The memory of its smallest device."""
        labelled = self.raw.labels.number(*(label for allocator in ALLOCATORS for label in allocator.memory_labels))
        return labelled or min((device.memory_mib for device in self.devices if device.memory_mib), default=None)

    @property
    def manager(self) -> str | None:
        return next((name for label, name in MANAGERS.items() if self.raw.labels.get(label)), None)

    @property
    def cloud(self) -> Cloud | None:
        for prefix, cloud in CLOUDS.items():
            if any(key.startswith(prefix) for key in self.raw.labels.by_key):
                return cloud
        return None

    @property
    def spot(self) -> bool:
        return any(self.raw.labels.get(key) == value for key, value in SPOT_LABELS.items())

    @property
    def reserved(self) -> bool:
        return self.raw.labels.get("karpenter.sh/capacity-type") == "reserved"

    @cached_property
    def gpus(self) -> float:
        """The number of whole GPUs that it has."""
        if not self.advertised:
            return sum(self.size_of(device) for device in self.devices)
        return round(sum(amount * self.share(resource) for resource, amount in self.raw.offered.items()), 9)

    @property
    def time_sliced(self) -> bool:
        """Whether several pods take turns on one device. MPS looks the same from outside."""
        return any(self.sharers(resource) > 1 for resource in self.raw.offered)

    @property
    def sharing_is_guessed(self) -> bool:
        """Whether it only seems time-sliced, because fewer devices report than it advertises."""
        return self.time_sliced and not any(self._stated_sharers(resource) for resource in self.raw.offered)

    @cached_property
    def split_is_guessed(self) -> bool:
        """Whether it is known to advertise each GPU several times, but not how many times."""
        allocators = filter(None, map(self.allocator_of, self.raw.offered))
        return not all(allocator.can_count_gpus(self) for allocator in allocators)

    @property
    def all_devices_report(self) -> bool:
        """Whether every device that it has sends metrics.

        A guess at sharing never counts here, since a silent GPU looks just like that.
        """
        return len(self.devices) >= self.expected_devices and not self.split_is_guessed

    @cached_property
    def expected_devices(self) -> int:
        """How many devices should report, unless it is shared in a way that it does not state."""
        expected = sum(amount / (self._stated_sharers(resource) or 1) for resource, amount in self.raw.offered.items())
        return max(1, round(expected))

    def share(self, resource: str) -> float:
        """Returns how much of a whole GPU one unit of a resource is."""
        allocator = self.allocator_of(resource)
        device_size = allocator.device_size(resource, self) if allocator else 1
        return device_size / self.sharers(resource)

    def sharers(self, resource: str) -> float:
        """Returns how many units of a resource take turns on one device, as stated or else as guessed."""
        return self._stated_sharers(resource) or units_per_device(self, len(self.devices))

    def size_of(self, device: Device) -> float:
        """Returns how much of a whole GPU a device is."""
        return self.size_of_profile(device.profile)

    def size_of_profile(self, profile: str) -> float:
        """Returns how much of a whole GPU a slice with some profile is. With no profile, it is all of one."""
        for allocator in ALLOCATORS if profile else ():
            if size := allocator.slice_size(profile, self.model):
                return size
        return 1

    def _stated_sharers(self, resource: str) -> float | None:
        allocator = self.allocator_of(resource)
        return allocator.stated_sharers(resource, self) if allocator else None
