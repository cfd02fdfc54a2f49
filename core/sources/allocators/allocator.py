"""What an allocator's module has to say. The defaults suit a plain device plugin, where one unit is one whole GPU."""

import re
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Protocol

from core.sources.objects.types import Device, Json, RawNode, RawPod


class GpuNode(Protocol):
    """What an allocator may ask about a node."""

    @property
    def raw(self) -> RawNode: ...

    @property
    def devices(self) -> list[Device]:
        """The GPUs or slices on it that report metrics."""

    @property
    def pods(self) -> Sequence[RawPod]:
        """The GPU pods on it."""

    @property
    def model(self) -> str: ...

    @property
    def memory_mib(self) -> float | None:
        """The memory of one of its devices."""

    def share(self, resource: str) -> float:
        """Returns how much of a whole GPU one unit of a resource is."""

    def sharers(self, resource: str) -> float:
        """Returns how many units of a resource take turns on one device."""

    def size_of(self, device: Device) -> float:
        """Returns how much of a whole GPU a device is."""


class PodShare(NamedTuple):
    """What one pod holds through one allocator."""

    units: int
    """The number of devices that it uses."""
    gpus: float
    """What those come to in whole GPUs."""
    shares_a_device: bool
    """Whether other pods may be on the same devices, so that their activity is not this pod's alone."""
    gpu_ids: frozenset[str] = frozenset()
    """The ids of the physical GPUs that it is on, where the allocator itself says so."""
    held_through: frozenset[tuple[str, str]] = frozenset()
    """The namespace and name of the pods that hold its GPUs on its behalf, which the metrics name instead of it."""


class Allocator:
    """One way to hold a GPU."""

    resources: ClassVar[str] = ""
    """A pattern for the resources that it hands out, if it has any."""
    companion_resources: ClassVar[tuple[str, ...]] = ()
    """The resources that only say how large a part of each GPU a pod gets."""
    asked_by: ClassVar[tuple[str, ...]] = ()
    """The annotations by which a pod asks it for a GPU, without any request."""
    annotations: ClassVar[tuple[str, ...]] = ()
    """The other annotations of pods and nodes that it goes by."""
    runtimes: ClassVar[tuple[str, ...]] = ()
    """The runtime classes that may give a pod its GPUs unasked."""
    exporter: ClassVar[str] = "dcgm-exporter"
    """The program that reports on its GPUs."""
    takes_nvidia_sharing: ClassVar[bool] = False
    """Whether NVIDIA's GPU operator can time-slice or partition the GPUs that it hands out."""
    resources_are_slices: ClassVar[bool] = False
    """Whether a node's amount of each resource covers only some part of its GPUs."""
    claim_drivers: ClassVar[tuple[str, ...]] = ()
    """The DRA drivers whose devices are GPUs."""
    quota_prefixes: ClassVar[tuple[str, ...]] = ()
    """How the entries of a ResourceQuota that limit it begin."""
    product_labels: ClassVar[tuple[str, ...]] = ()
    """The node labels that name the GPU model."""
    memory_labels: ClassVar[tuple[str, ...]] = ()
    """The node labels with the MiB of one GPU."""

    def takes_over(self, node: GpuNode) -> bool:
        """Whether on this node it hands out a resource that is another allocator's elsewhere."""
        return False

    def stands_in(self, pod: RawPod) -> bool:
        """Whether a pod only holds a GPU on behalf of others, and so is no workload."""
        return False

    def hands_out(self, resource: str) -> bool:
        return bool(self.resources) and re.fullmatch(self.resources, resource) is not None

    def manifest_name(self, resource: str) -> str:
        """Spells a resource as a manifest does. The default suits a name of the form example.com/gpu."""
        vendor, domain, name = resource.split("_", 2)
        return f"{vendor}.{domain}/{name.replace('_', '.')}"

    def device_size(self, resource: str, node: GpuNode) -> float:
        """Returns how much of a whole GPU the device behind one unit of a resource is."""
        return 1

    def stated_sharers(self, resource: str, node: GpuNode) -> float | None:
        """Returns how many units take turns on one device, or None if the node does not say."""
        return 1

    def can_count_gpus(self, node: GpuNode) -> bool:
        """Whether the number of a node's GPUs, which `stated_sharers` goes by, is more than a guess."""
        return True

    def slice_size(self, profile: str, model: str) -> float | None:
        """Returns how much of a whole GPU a slice with some profile is, or None if the profile is not its own."""
        return None

    def share_of(self, pod: RawPod, node: GpuNode) -> PodShare:
        """Returns what a pod holds through this allocator."""
        requests = {resource: amount for resource, amount in pod.requests.items() if self.hands_out(resource)}
        return PodShare(
            units=round(sum(requests.values())),
            gpus=sum(amount * node.share(resource) for resource, amount in requests.items()),
            shares_a_device=any(node.sharers(resource) > 1 for resource in requests),
        )

    def exposes_gpus_to(self, container: Json) -> bool:
        """Whether a container's environment gives it GPUs that the scheduler has not."""
        return False


def units_per_device(node: GpuNode, devices: float) -> float:
    """Infers sharing from a node that advertises a whole multiple of its devices. Returns 1 if it does not."""
    units = sum((node.raw.installed or node.raw.offered).values())
    is_a_multiple = devices > 0 and units > devices and units % devices == 0
    return units / devices if is_a_multiple else 1
