"""AMD's device plugin and DRA driver. They hand out whole GPUs, or the equal partitions of one."""

import re

from core.sources.allocators.allocator import Allocator, GpuNode

# The partitions of an MI300X in each mode. Under "spx" it is whole.
PARTITIONS = {"dpx": 2, "qpx": 4, "cpx": 8}


class Amd(Allocator):
    resources = "amd_com_(gpu|[sdqc]px_nps[0-9])"
    claim_drivers = ("gpu.amd.com",)
    quota_prefixes = ("requests.amd.com/", "gpu.amd.com.deviceclass.")
    product_labels = ("amd.com/gpu.product-name", "beta.amd.com/gpu.product-name")
    exporter = "AMD's device-metrics-exporter"

    def manifest_name(self, resource: str) -> str:
        return resource.replace("amd_com_", "amd.com/")

    def device_size(self, resource: str, node: GpuNode) -> float:
        labelled = node.raw.labels.get("amd.com/compute-memory-partition") or ""
        modes = [resource, labelled, *(device.profile for device in node.devices)]
        return next(filter(None, (self.slice_size(mode, node.model) for mode in modes)), 1)

    def slice_size(self, profile: str, model: str) -> float | None:
        mode = re.search("[dqc]px", profile.lower())
        return 1 / PARTITIONS[mode[0]] if mode else None


ALLOCATOR = Amd()
