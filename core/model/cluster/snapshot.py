"""Everything that a scan has read, which is all that the miner goes by."""

from core.model.base import Frozen
from core.model.cluster.demand import Demand
from core.model.cluster.history import Buckets, FreeGpuSeries, Throughput, UsageSeries
from core.model.cluster.inventory import Inventory
from core.model.cluster.witnesses import Witnesses
from core.model.reasons import Reason


class Snapshot(Frozen):
    """The cluster as it is now, and the history that was asked for."""

    inventory: Inventory
    buckets: Buckets
    series: dict[str, tuple[UsageSeries, ...]]
    """Usage by workload key. A missing key was not read, and an empty tuple was read but had no data."""
    witnesses: dict[str, Witnesses] = {}
    """The further evidence on the workloads in doubt, by key."""
    ended_notebooks: dict[str, tuple[UsageSeries, ...]] = {}
    """The usage of notebooks that no longer run, by namespace."""
    free_gpus: dict[str, FreeGpuSeries] = {}
    """The free GPUs over time, by node."""
    unshareable_pods: dict[str, str] = {}
    """By pool, the name of a pod that ended in the window and was batch work or took several GPUs."""
    peak_requests: dict[str, float] = {}
    """By namespace, the most GPUs that its pods had requested at once."""
    demand: dict[str, Demand | Reason] = {}
    """By key, the demand of each service that an autoscaler might shrink, or why it cannot be measured."""
    queued_lately: dict[str, float] = {}
    """By key, the share of the last hour in which a model server's requests were waiting."""
    throughput: dict[str, Throughput] = {}
    """The throughput of model servers with several replicas, by workload key."""
