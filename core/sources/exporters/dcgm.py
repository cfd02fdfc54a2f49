"""NVIDIA's dcgm-exporter, under every name that its versions and its scrapers use."""

from core.model.base import replace
from core.sources.exporters.exporter import MIB, GpuExporter, Metric, Signal


def _percent(field: str) -> Metric:
    return Metric(f"DCGM_FI_{field}", unit=100, ceiling=100)


def _ratio(field: str) -> Metric:
    # On a MIG slice, a true reading can exceed 1.
    return Metric(f"DCGM_FI_{field}", unit=1, ceiling=10)


def _memory(field: str) -> tuple[Metric, Metric]:
    """Returns a memory field in MiB, and under its newer name in bytes."""
    in_mib = Metric(f"DCGM_FI_{field}", unit=1, ceiling=1e6)
    return in_mib, Metric(f"DCGM_FI_{field}_BYTES", unit=MIB, ceiling=1e6 * MIB)


def _plain(*fields: str, ceiling: float) -> tuple[Metric, ...]:
    """Returns fields that are in degrees or watts already."""
    return tuple(Metric(f"DCGM_FI_DEV_{field}", unit=1, ceiling=ceiling) for field in fields)


GPU_EXPORTER = GpuExporter(
    name="DCGM",
    metrics={
        Signal.ENGINE: (_ratio("PROF_GR_ENGINE_ACTIVE"), _ratio("PROF_GR_ENGINE_UTIL_RATIO")),
        Signal.UTILIZATION: (
            Metric("DCGM_FI_DEV_GPU_UTIL", unit=100, ceiling=100, true_on_slices=False),
            Metric("DCGM_FI_DEV_GPU_UTIL_RATIO", unit=1, ceiling=1, true_on_slices=False),
        ),
        Signal.MULTIPROCESSORS: (_ratio("PROF_SM_ACTIVE"), _ratio("PROF_SM_UTIL_RATIO")),
        Signal.ENCODER: (_percent("DEV_ENC_UTIL"),),
        Signal.DECODER: (_percent("DEV_DEC_UTIL"),),
        Signal.TENSOR: (_ratio("PROF_PIPE_TENSOR_ACTIVE"),),
        Signal.MEMORY_COPY: (_percent("DEV_MEM_COPY_UTIL"),),
        # Memory refresh alone reads above zero on a GPU with no process.
        Signal.MEMORY_INTERFACE: (replace(_ratio("PROF_DRAM_ACTIVE"), resting_level=0.01),),
        Signal.MEMORY_USED: _memory("DEV_FB_USED"),
        Signal.MEMORY_FREE: _memory("DEV_FB_FREE"),
        Signal.MEMORY_TOTAL: _memory("DEV_FB_TOTAL"),
        Signal.TEMPERATURE: _plain("GPU_TEMP", "GPU_TEMP_CELSIUS", ceiling=150),
        Signal.POWER: _plain("POWER_USAGE", "BOARD_POWER_WATTS", ceiling=5000),
        Signal.POWER_LIMIT: _plain(
            "ENFORCED_POWER_LIMIT",
            "POWER_MGMT_LIMIT",
            "BOARD_POWER_LIMIT_ENFORCED_WATTS",
            "BOARD_POWER_LIMIT_REQUESTED_WATTS",
            ceiling=5000,
        ),
    },
    id_labels=("UUID", "uuid"),
    node_and_index_labels=("instance", "gpu"),  # AKS keeps no UUID
    holder_labels=(
        ("exported_namespace", "exported_pod"),
        ("pod_namespace", "pod_name"),
        ("exported_namespace", "pod"),  # a target with a namespace label and no pod label
        ("namespace", "pod"),  # without honorLabels, this is the exporter itself
    ),
    host_labels=("node", "kubernetes_node", "Hostname", "hostname", "instance", "pod"),
    pod_names=".*(dcgm|exporter).*",
    model_labels=("modelName", "modelname"),
    slice_labels=("GPU_I_ID", "gpu_i_id"),
    profile_labels=("GPU_I_PROFILE", "gpu_i_profile"),
)
