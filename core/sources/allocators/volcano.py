"""Volcano's vGPU device plugin."""

from core.sources.allocators.virtual_gpus import VirtualGpus


class VolcanoVgpu(VirtualGpus):
    resources = "volcano_sh_vgpu_number"
    cores_percent = "volcano_sh_vgpu_cores"
    memory_percent = "volcano_sh_vgpu_memory_percentage"
    memory_mib = "volcano_sh_vgpu_memory"
    companion_resources = (cores_percent, memory_percent, memory_mib)
    quota_prefixes = ("requests.volcano.sh/vgpu-",)
    node_registers = ("volcano.sh/node-vgpu-register",)
    pod_devices = ("volcano.sh/vgpu-ids-new",)
    annotations = (*node_registers, *pod_devices)

    def manifest_name(self, resource: str) -> str:
        return "volcano.sh/vgpu-number"


ALLOCATOR = VolcanoVgpu()
