"""NVIDIA's dcgm-exporter, under every name that its versions and its scrapers use."""

from core.model.base import replace
from core.sources.exporters.exporter import MIB, GpuExporter, Metric, Signal


def _percent(field: str, newer_field: str) -> tuple[Metric, ...]:
    """Returns a field in whole percents, and under its newer name as a ratio."""
    return Metric(f"DCGM_FI_{field}", unit=100, ceiling=100, may_be_rescaled=True), *_ratios(newer_field)


def _ratios(*fields: str) -> tuple[Metric, ...]:
    """Returns fields that are 1 on a fully busy GPU.

    A true reading can be higher: on a MIG slice, when it is summed over processes, and under DCGM 4.6, where a new
    name is only an alias of the old percentage.
    """
    return tuple(Metric(f"DCGM_FI_{field}", unit=1, ceiling=100) for field in fields)


def _memory(field: str, *newer_fields: str) -> tuple[Metric, ...]:
    """Returns a memory field in MiB, and under its newer names in bytes."""
    in_bytes = (Metric(f"DCGM_FI_{newer}", unit=MIB, ceiling=1e6 * MIB) for newer in newer_fields)
    return Metric(f"DCGM_FI_{field}", unit=1, ceiling=1e6), *in_bytes


def _plain(*fields: str, ceiling: float) -> tuple[Metric, ...]:
    """Returns fields that are in degrees or watts already."""
    return tuple(Metric(f"DCGM_FI_DEV_{field}", unit=1, ceiling=ceiling) for field in fields)


GPU_EXPORTER = GpuExporter(
    name="dcgm-exporter",
    metrics={
        Signal.ENGINE: _ratios("PROF_GR_ENGINE_ACTIVE", "PROF_GR_ENGINE_UTIL_RATIO"),
        Signal.UTILIZATION: (
            Metric("DCGM_FI_DEV_GPU_UTIL", unit=100, ceiling=100, true_on_slices=False, may_be_rescaled=True),
            Metric("DCGM_FI_DEV_GPU_UTIL_RATIO", unit=1, ceiling=100, true_on_slices=False),
        ),
        Signal.MULTIPROCESSORS: _ratios("PROF_SM_ACTIVE", "PROF_SM_UTIL_RATIO"),
        Signal.ENCODER: _percent("DEV_ENC_UTIL", "DEV_ENC_UTIL_RATIO"),
        Signal.DECODER: _percent("DEV_DEC_UTIL", "DEV_DEC_UTIL_RATIO"),
        Signal.TENSOR: _ratios("PROF_PIPE_TENSOR_ACTIVE", "PROF_TENSOR_UTIL_RATIO"),
        Signal.MEMORY_COPY: _percent("DEV_MEM_COPY_UTIL", "DEV_MEMORY_UTIL_RATIO"),
        # Memory refresh alone reads above zero on a GPU with no process.
        Signal.MEMORY_INTERFACE: tuple(
            replace(metric, resting_level=0.01) for metric in _ratios("PROF_DRAM_ACTIVE", "PROF_DRAM_UTIL_RATIO")
        ),
        Signal.MEMORY_USED: _memory("DEV_FB_USED", "DEV_FB_USED_BYTES"),
        Signal.MEMORY_FREE: _memory("DEV_FB_FREE", "DEV_FB_FREE_BYTES"),
        Signal.MEMORY_TOTAL: _memory("DEV_FB_TOTAL", "DEV_FB_CAPACITY_BYTES"),
        Signal.TEMPERATURE: _plain("GPU_TEMP", "GPU_TEMP_CELSIUS", ceiling=150),
        Signal.POWER: _plain("POWER_USAGE", "BOARD_POWER_WATTS", ceiling=5000),
        Signal.POWER_LIMIT: _plain(
            "ENFORCED_POWER_LIMIT",
            "POWER_MGMT_LIMIT",
            "BOARD_POWER_LIMIT_ENFORCED_WATTS",
            "BOARD_POWER_LIMIT_REQUESTED_WATTS",
            ceiling=5000,
        ),
        Signal.ENERGY: (
            Metric("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", unit=1000, ceiling=1e14),
            Metric("DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL", unit=1, ceiling=1e11),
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
