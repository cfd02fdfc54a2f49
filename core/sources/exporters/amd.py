"""AMD's device-metrics-exporter, with and without the prefix of its example configuration."""

from core.model.base import replace
from core.sources.exporters.exporter import GpuExporter, Metric, Signal


def _both_names(metric: Metric) -> tuple[Metric, Metric]:
    return metric, replace(metric, name=f"amd_{metric.name}")


def _percent(name: str) -> Metric:
    return Metric(name, unit=100, ceiling=100)


def _plain(*names: str, ceiling: float) -> tuple[Metric, ...]:
    """Returns metrics that are in MiB, degrees or watts already."""
    return tuple(metric for name in names for metric in _both_names(Metric(name, unit=1, ceiling=ceiling)))


GPU_EXPORTER = GpuExporter(
    name="AMD's device-metrics-exporter",
    metrics={
        # An MI300X in a virtual machine has been seen to read 12 to 19% with no workload.
        # On a partitioned GPU, only the first partition has a true reading.
        Signal.UTILIZATION: _both_names(
            replace(_percent("gpu_gfx_activity"), doubtful_level=0.2, true_on_slices=False)
        ),
        # This one is true for each partition, and shows work under which the other reads a false zero.
        Signal.MULTIPROCESSORS: _both_names(replace(_percent("gpu_gfx_busy_instantaneous"), doubtful_level=0.2)),
        Signal.DECODER: _both_names(_percent("gpu_vcn_busy_instantaneous"))
        + _both_names(_percent("gpu_jpeg_busy_instantaneous")),
        Signal.MEMORY_COPY: _both_names(_percent("gpu_umc_activity")),
        # The driver's own memory counts as used.
        Signal.MEMORY_USED: _both_names(Metric("gpu_used_vram", unit=1, ceiling=1e6, resting_level=320)),
        Signal.MEMORY_FREE: _plain("gpu_free_vram", ceiling=1e6),
        Signal.MEMORY_TOTAL: _plain("gpu_total_vram", ceiling=1e6),
        Signal.TEMPERATURE: _plain("gpu_edge_temperature", ceiling=150),
        Signal.POWER: _plain("gpu_power_usage", "gpu_package_power", "gpu_average_package_power", ceiling=5000),
        Signal.ENERGY: _both_names(Metric("gpu_energy_consumed", unit=1e6, ceiling=1e18)),
    },
    id_labels=(),  # a virtual function's UUID is all zeros, and its serial number is empty
    node_and_index_labels=("hostname", "gpu_id"),
    holder_labels=(("exported_namespace", "exported_pod"), ("namespace", "pod")),
    host_labels=("hostname",),
    pod_names=".*exporter.*",
    model_labels=("card_series",),
    slice_labels=("gpu_partition_id",),
    unsliced_values=("0", "NA", "na"),
    profile_labels=("gpu_compute_partition_type",),
)
