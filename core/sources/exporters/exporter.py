"""What an exporter's module has to say: which of its metrics carry each of gpuwaste's own signals, and its labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

MIB = 1 << 20


class Signal(Enum):
    """Something that can be known about a GPU, whichever exporter reports it."""

    ENGINE = "the share of time in which any compute engine was active, from profiling counters"
    UTILIZATION = "the share of time in which a kernel ran, from the driver"
    MULTIPROCESSORS = "the share of time in which the multiprocessors had work"
    ENCODER = "how busy the video encoder is"
    DECODER = "how busy the video decoder is"
    TENSOR = "how busy the tensor units are"
    MEMORY_COPY = "the share of time in which memory was read or written, from the driver"
    MEMORY_INTERFACE = "how busy the memory interface is, from profiling counters"
    MEMORY_USED = "the memory in use"
    MEMORY_FREE = "the memory that is free"
    MEMORY_TOTAL = "the size of the memory"
    TEMPERATURE = "the temperature"
    POWER = "the power draw"
    POWER_LIMIT = "the most that it may draw"


# These tell how busy a GPU is, the best first. Only their zero shows that a GPU was watched and was quiet.
COMPUTE = (Signal.ENGINE, Signal.UTILIZATION, Signal.MULTIPROCESSORS)
VIDEO = (Signal.ENCODER, Signal.DECODER)
# These can show work that the others miss. Their zero proves nothing.
SIDE_EFFECTS = (Signal.TENSOR, Signal.MEMORY_COPY, Signal.MEMORY_INTERFACE)
WORK = (*COMPUTE, *VIDEO, *SIDE_EFFECTS)
# These add nothing to an hour in which the signals before them already show work, so they are not read for it.
IMPLIED_BY_WORK = (Signal.MULTIPROCESSORS, *SIDE_EFFECTS)


@dataclass(frozen=True)
class Metric:
    """One metric, and how to read its values."""

    name: str
    unit: float
    """The reading that means a fully busy GPU, or one MiB, degree or watt."""
    ceiling: float
    """Readings above this are garbage, or stand for "not supported"."""
    resting_level: float = 0
    """The activity, from 0 to 1, that it may show on a GPU that does nothing."""
    true_on_slices: bool = True
    """Whether it means anything for a slice of a partitioned GPU."""

    def valid(self, selector: str) -> str:
        """Returns PromQL that keeps only the sound samples of a selector. Comparing also drops NaN."""
        return f"{selector} >= 0 <= {self.ceiling:.0f}"


@dataclass(frozen=True)
class GpuExporter:
    """A program that reports on GPUs. Each list of labels has the different spellings of one thing."""

    name: str
    metrics: Mapping[Signal, tuple[Metric, ...]]
    """The metrics of each signal, under old and new names, since a window can straddle an upgrade."""
    id_labels: tuple[str, ...]
    """The labels that identify a physical GPU anywhere in the cluster."""
    node_and_index_labels: tuple[str, str]
    """The two labels that identify a GPU where its series have no id: its node, and its number there."""
    holder_labels: tuple[tuple[str, str], ...]
    """The pairs of labels with the namespace and the name of the pod that holds the GPU, the most trusted first."""
    host_labels: tuple[str, ...]
    """The labels that may name its node or the exporter's own pod, the most trusted first."""
    pod_names: str
    """A pattern for the names of the exporter's own pods."""
    model_labels: tuple[str, ...] = ()
    slice_labels: tuple[str, ...] = ()
    """The labels that tell the slices of a partitioned GPU apart."""
    profile_labels: tuple[str, ...] = ()
    """The labels with a slice's size, such as 1g.10gb."""


@dataclass(frozen=True)
class ModelServer:
    """A program that serves models, and reports on its own work."""

    name: str
    generated_tokens: str
    """The counter of the tokens that it has generated."""
    series_labels: tuple[str, ...]
    """The labels that tell one pod's series apart. Series that differ in nothing else are duplicate scrapes."""
