"""Dynamic resource allocation, under which a pod holds GPUs through a ResourceClaim and its node advertises none."""

import math

from core.sources.allocators.allocator import Allocator, GpuNode, PodShare
from core.sources.objects.types import RawPod


class DynamicResourceAllocation(Allocator):
    claim_drivers = ("gpu.nvidia.com",)
    quota_prefixes = ("gpu.nvidia.com.deviceclass.",)

    def share_of(self, pod: RawPod, node: GpuNode) -> PodShare:
        named = [device for device in node.devices if (pod.namespace, pod.name) in device.holders]
        claimed = pod.claimed
        if claimed is None:
            # Its claims cannot be read, so the devices that name it stand for them, unless requests explain those.
            claimed = 0 if pod.requests else len(named)
        device_size = min((node.size_of(device) for device in named), default=1)
        # Several pods that share one claim each have a fraction of it.
        return PodShare(units=math.ceil(claimed), gpus=claimed * device_size, shares_a_device=claimed % 1 > 0)


ALLOCATOR = DynamicResourceAllocation()
