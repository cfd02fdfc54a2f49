"""The node labels that the device plugin and MIG both go by. GPU feature discovery sets them, or else GKE does."""

from core.sources.objects.types import Tags

PRODUCT_LABEL = "nvidia.com/gpu.product"
GKE_ACCELERATOR = "cloud.google.com/gke-accelerator"


def labelled_sharers(resource: str, labels: Tags) -> float | None:
    """Returns how many pods may take turns on one device of a resource, if a label gives the number."""
    own_label = f"{resource.removesuffix('_shared')}_replicas"
    sharers = labels.number(own_label, "cloud.google.com/gke-max-shared-clients-per-gpu")
    return None if sharers is None else max(1, sharers)


def sharers_implied_by_gke(labels: Tags) -> float | None:
    """Returns 1 for a GKE node with no label on sharing, since GKE labels every node that it shares."""
    return 1 if labels.get(GKE_ACCELERATOR) else None
