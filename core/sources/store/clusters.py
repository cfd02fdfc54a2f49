"""Refuses metrics from more than one cluster.

A shared store holds many, whose pods and nodes may have the same names.
"""

from collections.abc import Callable, Sequence

from core.model.errors import GpuWasteError
from core.model.words import listing
from core.sources.store.prometheus import Labels


def refuse_several_clusters(rows: list[Labels], cluster_labels: Sequence[str]) -> None:
    """Raises if some series have different values for any label that names clusters."""
    for label in cluster_labels:
        clusters = sorted({labels[label] for labels in rows if label in labels}, key=lambda name: (not name, name))
        if len(clusters) > 1:
            found = listing([cluster or "one with no name" for cluster in clusters], 5)
            raise GpuWasteError(
                f"The metrics come from {len(clusters)} clusters ({found}), which must not be mixed. "
                f"""Pick one with --selector '{label}="{clusters[0]}"', """
                f"or set cluster_label if {label} does not name clusters here."
            )


def refuse_gpus_of_several_clusters(
    rows: list[Labels], device_of: Callable[[Labels], str], cluster_labels: Sequence[str]
) -> None:
    """Raises likewise, and also if some GPUs have a cluster label and others have none.

    A store's own cluster may have no label. Its GPUs count as another cluster only if no labelled series has them.
    """
    for label in cluster_labels:
        labelled = {device_of(row) for row in rows if label in row}
        has_unlabelled = any(device_of(row) not in labelled for row in rows)
        refuse_several_clusters([*rows, {label: ""}] if has_unlabelled else rows, [label])
