"""Keeps a deployer from fighting an autoscaler over a workload's replicas.

The count stays in Git, since deleting it resets a live workload to one replica. The deployer is told to ignore it.
Where that cannot be written, as for Helm, each apply puts the count back. So it is raised to today's if it is lower,
and the pull request says what a person must do.
"""

from core.actions.changes import AddItem, Caution, HandOver, SetField
from core.artifacts.definition import SourceDefinition, as_source
from core.model.cluster.inventory import Workload
from core.model.reasons import Wording
from core.model.trees import dig


class HandOverCaution(Wording):
    BY_HAND = (
        "{path} still sets the replicas, and each apply of it overrules the autoscaler. Have its deployer ignore "
        "/spec/replicas. Deleting the field works too, but drops a live workload to one replica, once."
    )
    HELM_UPGRADES = (
        "If its chart writes the replicas beside an autoscaler, each Helm upgrade puts that count back until the "
        "autoscaler acts again. Where Helm 4 applies on the server, an upgrade then needs --force-conflicts."
    )


def hand_over(change: HandOver) -> list[SetField | AddItem | Caution]:
    """Returns what makes the deployer of a workload leave its replicas alone, or at least take none away."""
    where = as_source(change.where)
    if where.chart is None and dig(where.content, "spec", "replicas") is None:
        return []
    changes: list[SetField | AddItem | Caution] = [*_rules_for_deployer(where, change.workload)]
    # Even a deployer that gets a rule may apply the merge before it has that rule.
    if change.safe_count and _is_applied(where, str(change.safe_count.keys[-1])):
        changes.append(change.safe_count)
    return changes


def _is_applied(where: SourceDefinition, field_name: str) -> bool:
    """Whether a field reaches the cluster as it is written."""
    return not where.why_overlooked(field_name) and not where.unfollowed_about(field_name)


def _rules_for_deployer(where: SourceDefinition, workload: Workload) -> list[AddItem | Caution]:
    """Returns the rules that have a deployer ignore the replicas, or else a caution."""
    for deployer in where.repository.deployers:
        changes = deployer.ignore_replicas(where, workload)
        if changes is None:
            continue
        if all(isinstance(one, Caution) or as_source(one.where).end_of_list(one.keys) for one in changes):
            return changes
    if where.chart is not None:
        return [Caution(HandOverCaution.HELM_UPGRADES)]
    return [Caution(HandOverCaution.BY_HAND, path=where.path)]
