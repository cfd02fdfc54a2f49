"""Names the resource under which a workload asks for GPUs, whichever vendor's they are."""

from core.model.cluster.inventory import Inventory, Workload


def gpu_resource_of(workload: Workload, inventory: Inventory) -> str:
    """Returns the GPU resource of a workload's pods. One with no pod, or with claims alone, gets the usual one."""
    requests = [pod.request for pod in workload.pods] + [pending.request for pending in workload.pending_pods]
    resources = [resource for request in requests for resource, amount in request.gpus.items() if amount]
    return resources[0] if resources else inventory.usual_gpu_resource
