"""What an exporter's module has to say: which of its metrics carry each of gpuwaste's own signals, and its labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike

from core.model.cluster.history import Values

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
    ENERGY = "the energy that it has used, as a counter"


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
    """The reading that means a fully busy GPU, or one MiB, degree, watt or joule."""
    ceiling: float
    """Readings above this are garbage, or stand for "not supported"."""
    resting_level: float = 0
    """What it may show, in our own units, on a GPU that does nothing. A reading up to this counts as zero."""
    doubtful_level: float = 0
    """The activity that it shows at rest on some machines. It is taken for rest only while no process holds memory."""
    may_be_rescaled: bool = False
    """Whether it is in whole percents, which some collectors turn into a ratio under the same name."""
    true_on_slices: bool = True
    """Whether it means anything for a slice of a partitioned GPU."""

    def valid(self, selector: str) -> str:
        """Returns PromQL that keeps only the sound samples of a selector. Comparing also drops NaN."""
        return f"{selector} >= 0 <= {self.ceiling:.0f}"

    def in_our_units(self, readings: ArrayLike) -> Values:
        """Converts readings, and makes zero of those that a GPU may show at rest."""
        values = np.asarray(readings, dtype=np.float64) / self.unit
        return np.where(values <= self.resting_level, 0, values)


@dataclass(frozen=True)
class GpuExporter:
    """A program that reports on GPUs. Each list of labels has the different spellings of one thing."""

    name: str
    """What the program is called, for advice on installing it."""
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
    unsliced_values: tuple[str, ...] = ()
    """The values of those labels under which a series is about the whole GPU all the same."""
    profile_labels: tuple[str, ...] = ()
    """The labels with a slice's size, such as 1g.10gb."""

    @property
    def usual_metric(self) -> str:
        """The name of the metric that every installation of it has."""
        return self.metrics[Signal.UTILIZATION][0].name


@dataclass(frozen=True)
class PodMonitor:
    """A program that reports each pod's own part of the work on a GPU that several pods share."""

    utilization: Metric
    seconds_since_kernel: str
    """The gauge of how long ago the pod last ran a kernel. It sees work that is too brief for the utilisation."""
    id_label: str
    """The label with the physical GPU's id, as the GPU's exporter has it."""
    holder_labels: tuple[tuple[str, str], ...]
    """The pairs of labels with the pod's namespace and name, the most trusted first."""


@dataclass(frozen=True)
class Load:
    """A metric of a model server that tells how much it has in hand."""

    names: tuple[str, ...]
    """Its name in the server's different versions."""
    counts_a_second: float = 0
    """For a counter of time spent on requests, what it rises by in a second of one request. A gauge has none."""


@dataclass(frozen=True)
class ModelServer:
    """A program that serves models, and reports on its own work."""

    name: str
    request_counters: tuple[str, ...]
    """The counters that rise when it is asked for an inference, and stay flat for a health probe."""
    series_labels: tuple[str, ...]
    """The labels that tell one pod's series apart. Series that differ in nothing else are duplicate scrapes."""
    generated_tokens: str | None = None
    """The counter of the tokens that it has generated."""
    probes_use_the_gpu: bool = False
    """Whether it answers a health probe by running its model."""
    running: Load | None = None
    """The requests that it is working on."""
    waiting: Load | None = None
    """The requests that wait for their turn."""
    cache_in_use: Load | None = None
    """The share of its KV cache that is in use, from 0 to 1."""
    model_label: str | None = None
    """The label that names the model in its series of load."""
    load_labels: tuple[str, ...] = ()
    """The labels of a pod's series of load that are to be added up. Any others mark copies, such as one per rank."""
    unanswered_counters: tuple[str, ...] = ()
    """Those of its counters of requests that also rise while it answers none."""

    @property
    def answer_counters(self) -> tuple[str, ...]:
        return tuple(name for name in self.request_counters if name not in self.unanswered_counters)
