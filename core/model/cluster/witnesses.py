"""What can speak for or against a GPU's activity: its power and energy, its pod's requests and CPU, and its node.

They are read only for the workloads whose activity leaves a doubt. What is missing here was not seen.
"""

from core.model.base import Frozen
from core.model.cluster.history import Buckets, Values

# A GPU whose peak is no higher than this may be doing nothing of use, so its other witnesses are heard.
NEARLY_QUIET = 0.05
# A GPU that runs a kernel for this share of the time, while its memory and tensor units are still, is spinning.
SPINNING = 0.95
STILL = 0.01
# A container that restarts this often in an hour is in a crash loop. A counter's rise is rarely a whole number.
LOOPING_RESTARTS = 1.5


class SpinSeries(Frozen):
    """One device in steps of five minutes: its lowest activity, and the peaks of the rest. NaN was not observed."""

    buckets: Buckets
    least_activity: Values
    memory_activity: Values
    tensor: Values
    watts: Values


class Witnesses(Frozen):
    """The further evidence on one workload. Arrays have a value for each hour of the snapshot, or NaN."""

    watts: dict[str, Values] = {}
    """By device, its power draw at the end of each hour."""
    joules: dict[str, Values] = {}
    """By device, its energy counter at the end of each hour."""
    capped_at_watts: dict[str, Values] = {}
    """By device, the power limit that it has been set to. Only the last hour has a value."""
    on_quiet_gpus: frozenset[str] = frozenset()
    """Its devices on whose whole GPU nothing has shown any activity in the last four hours."""
    requests: dict[str, Values] = {}
    """By pod, the requests that it got. For a pod that spins or crashes, only those that it answered."""
    probed_server: str | None = None
    """The name of its model server, if that is one that answers a health probe by running its model."""
    cpu_cores: dict[str, Values] = {}
    """By pod, the mean number of cores that it used."""
    failed_starts: dict[str, Values] = {}
    """By pod that is in a crash loop now, how often it restarted."""
    other_gpus_peak: Values | None = None
    """The peak activity of the GPUs that its pods can reach without having been given them."""
    spin: dict[str, SpinSeries] = {}
    """By device, its finer history, if any of the workload's devices is spinning now."""
