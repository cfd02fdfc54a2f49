"""HAMi's node monitor, under its present names and its old ones. Volcano's vGPU monitor uses the old ones too.

Its names that end in _ratio are in percent.
"""

from core.sources.exporters.exporter import MIB, GpuExporter, Metric, PodMonitor, Signal


def _percent(name: str) -> Metric:
    return Metric(name, unit=100, ceiling=100)


def _bytes(name: str) -> Metric:
    return Metric(name, unit=MIB, ceiling=1e6 * MIB)


GPU_EXPORTER = GpuExporter(
    name="HAMi's monitor",
    metrics={
        Signal.UTILIZATION: (_percent("hami_host_gpu_utilization_ratio"), _percent("HostCoreUtilization")),
        Signal.MEMORY_USED: (_bytes("hami_host_gpu_memory_used_bytes"), _bytes("HostGPUMemoryUsage")),
    },
    id_labels=("device_uuid", "deviceuuid"),
    node_and_index_labels=("instance", "device_index"),
    holder_labels=(),
    host_labels=("node", "nodeid", "instance", "pod"),
    pod_names=".*(hami|volcano)-device-plugin.*",
    model_labels=("device_type", "devicetype"),
)
POD_MONITORS = (
    PodMonitor(
        utilization=_percent("hami_container_device_utilization_ratio"),
        seconds_since_kernel="hami_container_last_kernel_elapsed_seconds",
        id_label="device_uuid",
        holder_labels=(("exported_namespace", "exported_pod"), ("namespace", "pod")),
    ),
    PodMonitor(
        utilization=_percent("Device_utilization_desc_of_container"),
        seconds_since_kernel="Device_last_kernel_of_container",
        id_label="deviceuuid",
        holder_labels=(("podnamespace", "podname"),),
    ),
)
