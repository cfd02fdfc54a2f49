"""When workloads are small enough to share a GPU. Findings and guardrails both go by these limits."""

from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass

# This many workloads that are under both limits fit on one GPU.
SHARERS = 4
LIGHT_MEAN = 0.20
SMALL_MEMORY = 0.25


def is_interactive(workload: Workload) -> bool:
    """Whether a workload mostly waits for people or requests. Batch work would only be slowed down by sharing."""
    return workload.category in (WorkloadClass.SERVICE, WorkloadClass.NOTEBOOK)


def takes_one_gpu_a_pod(workload: Workload) -> bool:
    return all(pod.units == 1 for pod in workload.pods)


def has_a_shareable_shape(workload: Workload) -> bool:
    """Whether a workload could share a GPU, provided that it uses little of it."""
    return is_interactive(workload) and takes_one_gpu_a_pod(workload)
