"""Keeps a deployer from fighting an autoscaler over a workload's replicas.

The count stays in Git, since deleting it resets a live workload to one replica. The deployer is told to ignore it.
Where that cannot be written, the pull request says what a person must do.
"""

from core.actions.changes import AddItem, Caution, HandOver
from core.artifacts.definition import as_source
from core.model.reasons import Wording
from core.model.trees import dig


class HandOverCaution(Wording):
    BY_HAND = (
        "{path} still sets the replicas, and each apply of it overrules the autoscaler. Have its deployer ignore "
        "/spec/replicas. Deleting the field works too, but drops a live workload to one replica, once."
    )
    HELM_UPGRADES = (
        "If its chart writes the replicas beside an autoscaler, each Helm upgrade puts that count back, "
        "or under Helm 4 fails on the conflict."
    )


def hand_over(change: HandOver) -> list[AddItem | Caution]:
    """Returns what makes the deployer of a workload leave its replicas alone."""
    where = as_source(change.where)
    if where.chart is None and dig(where.content, "spec", "replicas") is None:
        return []
    for deployer in where.repository.deployers:
        changes = deployer.ignore_replicas(where, change.workload)
        if changes is None:
            continue
        if all(isinstance(one, Caution) or as_source(one.where).end_of_list(one.keys) for one in changes):
            return changes
    if where.chart is not None:
        return [Caution(HandOverCaution.HELM_UPGRADES)]
    return [Caution(HandOverCaution.BY_HAND, path=where.path)]
