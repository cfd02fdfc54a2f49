"""NVIDIA's Multi-Instance GPU, which cuts a GPU into slices with their own memory.

Under the mixed strategy each size of slice is a resource of its own. Under the single strategy all slices of a node
are alike, and the device plugin hands them out as if they were whole GPUs.
"""

import re

from core.sources.allocators.allocator import Allocator, GpuNode
from core.sources.allocators.node_labels import PRODUCT_LABEL, labelled_sharers, sharers_implied_by_gke


class Mig(Allocator):
    resources = "nvidia_com_mig_[0-9].*"
    resources_are_slices = True
    takes_nvidia_sharing = True

    def manifest_name(self, resource: str) -> str:
        return super().manifest_name(resource.replace("_mig_", "_mig-"))

    def device_size(self, resource: str, node: GpuNode) -> float:
        return self.slice_size(resource, node.model) or 1

    def stated_sharers(self, resource: str, node: GpuNode) -> float | None:
        return labelled_sharers(resource, node.raw.labels) or sharers_implied_by_gke(node.raw.labels)

    def slice_size(self, profile: str, model: str) -> float | None:
        """Returns a profile's part of the GPU's compute, so that 2g.20gb is two sevenths."""
        match = re.search(r"(\d+)g[._]\d", profile)
        if not match:
            return None
        slices_in_all = 4 if "A30" in model.split() else 7
        return int(match[1]) / slices_in_all


ALLOCATOR = Mig()


def size_under_single_strategy(node: GpuNode) -> float:
    """Returns how much of a whole GPU each of a node's plain GPU units is. That is 1 unless they are all slices."""
    if any(ALLOCATOR.hands_out(resource) for resource in node.raw.offered):
        return 1
    labels = node.raw.labels
    profile = (
        (labels.get(PRODUCT_LABEL) or "").partition("-MIG-")[2]
        or labels.get("cloud.google.com/gke-gpu-partition-size")
        or next((device.profile for device in node.devices), "")
    )
    return ALLOCATOR.slice_size(profile, node.model) or 1
