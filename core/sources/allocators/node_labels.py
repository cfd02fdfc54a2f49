"""The node labels that several allocators go by. GPU feature discovery sets them, or else the cloud does."""

import re

from core.sources.objects.types import Tags

PRODUCT_LABEL = "nvidia.com/gpu.product"
COUNT_LABEL = "nvidia.com/gpu.count"
GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"
# The labels in which a cloud names a machine's GPUs or counts them, whether or not anything advertises them.
CLOUD_MODEL_LABELS = (GKE_ACCELERATOR, "karpenter.k8s.aws/instance-gpu-name", "k8s.amazonaws.com/accelerator")
COUNT_LABELS = (COUNT_LABEL, "karpenter.k8s.aws/instance-gpu-count", "cloud.google.com/gke-accelerator-count")
OTHER_SIGNS_OF_A_GPU = ("nvidia.com/gpu.present", "kubernetes.azure.com/accelerator")
GPU_INSTANCE_TYPES = re.compile(r"([pg]\d[a-z]*|gr6f?)(-b\d+)?\..*|(a[234]x?|g[24])-.*|Standard_N[CDV].*")
# What the GPU operator sets up a node for, unless that is containers.
WORKLOAD_CONFIG = "nvidia.com/gpu.workload.config"


def labelled_sharers(resource: str, labels: Tags) -> float | None:
    """Returns how many pods may take turns on one device of a resource, if a label gives the number."""
    own_label = f"{resource.removesuffix('_shared')}_replicas"
    sharers = labels.number(own_label, "cloud.google.com/gke-max-shared-clients-per-gpu")
    return None if sharers is None else max(1, sharers)


def sharers_implied_by_gke(labels: Tags) -> float | None:
    """Returns 1 for a GKE node with no label on sharing, since GKE labels every node that it shares."""
    return 1 if labels.get(GKE_ACCELERATOR) else None


def shows_gpus(labels: Tags) -> bool:
    """Whether a node's labels show that the machine has GPUs."""
    if GPU_INSTANCE_TYPES.fullmatch(labels.get("node.kubernetes.io/instance-type") or ""):
        return True
    keys = (PRODUCT_LABEL, *CLOUD_MODEL_LABELS, *COUNT_LABELS, *OTHER_SIGNS_OF_A_GPU)
    return any(labels.get(key) not in (None, "", "0", "false") for key in keys)


def is_for_virtual_machines(labels: Tags) -> bool:
    """Whether the GPU operator hands a node's GPUs to virtual machines, in which no exporter of the node sees them."""
    return (labels.get(WORKLOAD_CONFIG) or "").startswith("vm-")
