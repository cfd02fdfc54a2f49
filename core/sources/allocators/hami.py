"""HAMi, which hands out parts of GPUs under the name that NVIDIA's device plugin has for whole ones."""

from core.sources.allocators.allocator import GpuNode
from core.sources.allocators.virtual_gpus import VirtualGpus


class Hami(VirtualGpus):
    resources = "nvidia_com_gpu"
    cores_percent = "nvidia_com_gpucores"
    memory_percent = "nvidia_com_gpumem_percentage"
    memory_mib = "nvidia_com_gpumem"
    companion_resources = (cores_percent, memory_percent, memory_mib, "nvidia_com_priority")
    node_registers = ("hami.io/node-nvidia-register", "4pd.io/node-nvidia-register")
    pod_devices = ("hami.io/vgpu-devices-allocated", "4pd.io/vgpu-ids-new")
    annotations = (*node_registers, *pod_devices)

    def takes_over(self, node: GpuNode) -> bool:
        if node.raw.annotations.get(*self.node_registers):
            return True
        return any(resource in node.raw.requested for resource in self.companion_resources)


ALLOCATOR = Hami()
