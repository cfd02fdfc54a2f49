"""What HAMi and Volcano's vGPU have in common: a GPU is advertised many times, and a pod says how
much of it it wants.
"""

import re
from typing import ClassVar

from core.sources.allocators.allocator import Allocator, GpuNode, PodShare, units_per_device
from core.sources.allocators.node_labels import COUNT_LABEL
from core.sources.objects.types import RawPod

# How many times each GPU is advertised, unless the plugin is told otherwise.
USUAL_SPLIT = 10
GPU_ID = re.compile(r"GPU-[0-9a-f-]{36}")


class VirtualGpus(Allocator):
    cores_percent: ClassVar[str]
    memory_percent: ClassVar[str]
    memory_mib: ClassVar[str]
    node_registers: ClassVar[tuple[str, ...]]
    """The annotations of a node that list its GPUs by id."""
    pod_devices: ClassVar[tuple[str, ...]]
    """The annotations of a pod that list the GPUs which it was put on."""

    def stated_sharers(self, resource: str, node: GpuNode) -> float | None:
        # Fewer than this report only if an exporter is silent, or if the split is not the usual one.
        likely = max(len(node.devices), _gpus_at_the_usual_split(node))
        return units_per_device(node, self._stated_gpus(node) or likely)

    def can_count_gpus(self, node: GpuNode) -> bool:
        return bool(self._stated_gpus(node)) or len(node.devices) == _gpus_at_the_usual_split(node)

    def share_of(self, pod: RawPod, node: GpuNode) -> PodShare:
        units = self._units(pod)
        # A default size, or memory that is oversubscribed, can make the parts add up to more than there is.
        installed = sum(amount * node.share(resource) for resource, amount in node.raw.offered.items())
        asked = sum(self._gpus_asked(other, node) for other in node.pods)
        scale = min(1, installed / asked) if installed and asked else 1
        gpu_ids = frozenset(GPU_ID.findall(pod.gpu_annotations.get(*self.pod_devices) or ""))
        return PodShare(units, self._gpus_asked(pod, node) * scale, shares_a_device=units > 0, gpu_ids=gpu_ids)

    def _stated_gpus(self, node: GpuNode) -> float | None:
        registered = set(GPU_ID.findall(node.raw.annotations.get(*self.node_registers) or ""))
        return len(registered) or node.raw.labels.number(COUNT_LABEL)

    def _units(self, pod: RawPod) -> int:
        return round(sum(amount for resource, amount in pod.requests.items() if self.hands_out(resource)))

    def _gpus_asked(self, pod: RawPod, node: GpuNode) -> float:
        """Returns the larger of a pod's parts of the compute and of the memory.

        With no memory named, it gets it all.
        """
        amounts = dict(pod.request.amounts)
        memory = amounts.get(self.memory_percent, 100) / 100
        if self.memory_mib in amounts and node.memory_mib:
            memory = amounts[self.memory_mib] / node.memory_mib
        return self._units(pod) * min(1, max(memory, amounts.get(self.cores_percent, 0) / 100))


def _gpus_at_the_usual_split(node: GpuNode) -> float:
    return sum(node.raw.offered.values()) / USUAL_SPLIT
