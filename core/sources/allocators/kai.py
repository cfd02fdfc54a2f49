"""The KAI scheduler and Run:ai. A pod asks for a part of a GPU by annotation, and a reservation pod holds it whole."""

from contextlib import suppress

from core.sources.allocators.allocator import Allocator, GpuNode, PodShare
from core.sources.objects.types import RawPod

RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")
FRACTION = "gpu-fraction"
MEMORY_MIB = "gpu-memory"
DEVICES = "gpu-fraction-num-devices"
# The label that a reservation pod has in common with the pods that share its GPU.
GROUP = "runai-gpu-group"


class Kai(Allocator):
    asked_by = (FRACTION, MEMORY_MIB)
    annotations = (DEVICES,)

    def stands_in(self, pod: RawPod) -> bool:
        return pod.namespace in RESERVATION_NAMESPACES

    def share_of(self, pod: RawPod, node: GpuNode) -> PodShare:
        reservations = [other for other in node.pods if self.stands_in(other)]
        # The annotations' names are plain enough for others to use, so they count only beside a reservation.
        if pod.requests or not reservations or not pod.gpu_annotations.get(*self.asked_by):
            return PodShare(0, 0, shares_a_device=False)
        units = round(pod.gpu_annotations.number(DEVICES) or 1)
        group = pod.meta.labels.get(GROUP)
        own = [other for other in reservations if group and other.meta.labels.get(GROUP) == group]
        held_through = frozenset((one.namespace, one.name) for one in (own if len(own) >= units else reservations))
        return PodShare(units, units * _fraction(pod, node), shares_a_device=True, held_through=held_through)


def _fraction(pod: RawPod, node: GpuNode) -> float:
    """Returns the part of a GPU that a pod asks for, or all of one if that cannot be worked out."""
    fraction = 1.0
    with suppress(ValueError):
        if text := pod.gpu_annotations.get(FRACTION):
            fraction = float(text)
        elif node.memory_mib:
            fraction = float(pod.gpu_annotations.get(MEMORY_MIB) or "") / node.memory_mib
    return fraction if 0 < fraction <= 1 else 1


ALLOCATOR = Kai()
