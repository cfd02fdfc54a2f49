"""NVIDIA's device plugin, and GKE's own. They hand out whole GPUs, or turns on one through time-slicing or MPS."""

from core.model.trees import list_at, text_at
from core.sources.allocators.allocator import Allocator, GpuNode, units_per_device
from core.sources.allocators.mig import size_under_single_strategy
from core.sources.allocators.node_labels import COUNT_LABEL, PRODUCT_LABEL, labelled_sharers, sharers_implied_by_gke
from core.sources.objects.types import Json

WHOLE_GPU = "nvidia.com/gpu"


class DevicePlugin(Allocator):
    resources = "nvidia_com_gpu(_shared)?"
    # For an extended resource, only a quota on requests is enforced.
    quota_prefixes = ("requests.nvidia.com/",)
    product_labels = (PRODUCT_LABEL,)
    memory_labels = ("nvidia.com/gpu.memory",)
    runtimes = ("nvidia",)
    takes_nvidia_sharing = True

    def device_size(self, resource: str, node: GpuNode) -> float:
        return size_under_single_strategy(node)

    def stated_sharers(self, resource: str, node: GpuNode) -> float | None:
        labels = node.raw.labels
        sharers = labelled_sharers(resource, labels)
        gpu_count = labels.number(COUNT_LABEL)
        # Sharing that is not the plugin's own leaves the label on replicas at 1.
        if gpu_count and (sharers is None or (sharers == 1 and len(node.raw.offered) == 1)):
            return units_per_device(node, gpu_count)
        return sharers or sharers_implied_by_gke(labels)

    def exposes_gpus_to(self, container: Json) -> bool:
        for variable in list_at(container, "env"):
            if variable["name"] == "NVIDIA_VISIBLE_DEVICES" and text_at(variable, "value") not in ("", "void", "none"):
                return True
        return False


ALLOCATOR = DevicePlugin()
