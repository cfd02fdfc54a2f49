"""A shared store holds many clusters, whose pods and nodes may have the same names. They are never mixed."""

from collections.abc import Sequence

from core.model.errors import GpuWasteError
from core.model.words import listing
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.prometheus import Labels


def refuse_several_clusters(rows: list[Labels], cluster_labels: Sequence[str]) -> None:
    for label in cluster_labels:
        if len(clusters := sorted({labels[label] for labels in rows if label in labels}, key=lambda c: (not c, c))) > 1:
            found = listing([cluster or "one with no name" for cluster in clusters], 5)
            raise GpuWasteError(
                f"The metrics come from {len(clusters)} clusters ({found}), which must not be mixed. "
                f"""Pick one with --selector '{label}="{clusters[0]}"', """
                f"or set cluster_label if {label} does not name clusters here."
            )


def refuse_strangers(rows: list[Labels], dialect: Dialect, cluster_labels: Sequence[str]) -> None:
    """A store's own cluster may have no label. Its GPUs are another cluster's only if no labelled series has them."""
    for label in cluster_labels:
        known = {dialect.device(row) for row in rows if label in row}
        unlabelled = [{label: ""}] * any(dialect.device(row) not in known for row in rows)
        refuse_several_clusters([*rows, *unlabelled], [label])
