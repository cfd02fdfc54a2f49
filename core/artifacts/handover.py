"""Keeps a deployer from fighting an autoscaler over a workload's replicas.

The count stays in Git, since deleting it resets a live workload to one replica. The deployer is told to ignore it.
Where that cannot be written, as for Helm, each apply puts the count back. So it is raised to today's if it is lower,
and the pull request says what a person must do. A Helm release whose count cannot be told gets no edit.
"""

from core.actions.changes import AddItem, Caution, DeclinedError, HandOver, SetField
from core.artifacts.definition import SourceDefinition, as_source
from core.model.cluster.inventory import Workload
from core.model.reasons import Wording
from core.model.trees import Keys, dig, mapping_at

WRITE_THE_COUNT = (
    "Write its replicas in the release's values as a plain {replicas} that nothing overrules, before it gets an "
    "autoscaler or a lower minimum. If its chart has an unusual key for them, name that in the `charts` setting."
)


class HandOverDecline(Wording):
    COUNT_UNKNOWN = "{path} does not show how many replicas its release writes, and a Helm upgrade could take some away"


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
    rules = _rules_for_deployer(where, change.workload)
    # A deployer that needs no rule leaves the count alone already. Another may apply the merge before it has its rule.
    if not rules or not change.least_replicas:
        return [*rules]
    return [*rules, *_safe_count(where, change.count_keys, change.least_replicas)]


def _safe_count(where: SourceDefinition, keys: Keys | None, least: int) -> list[SetField]:
    """Returns what raises a count that is too low. Declines if a release's count is not known."""
    if keys is None or (where.chart is not None and not _shows_its_count(where, keys)):
        error = DeclinedError(HandOverDecline.COUNT_UNKNOWN, path=where.place_of(*keys or ()))
        raise error.advising(WRITE_THE_COUNT.format(replicas=least))
    count = _count_at(where, keys)
    if not count.isdecimal() or int(count) >= least:
        return []
    if where.chart is None and not _is_applied(where, str(keys[-1])):
        return []
    return [SetField(where, keys, least)]


def _count_at(where: SourceDefinition, keys: Keys) -> str:
    """Returns a count as it is written. An unset one stands for 1."""
    return str(mapping_at(where.content, *keys[:-1]).get(str(keys[-1]), 1))


def _shows_its_count(values: SourceDefinition, keys: Keys) -> bool:
    """Whether a release's count is a plain number, which nothing that gpuwaste cannot read or follow may overrule."""
    if any(one.may_touch(str(keys[-1])) and not one.only_ignores for one in values.unfollowed):
        return False
    if values.unread_layers and dig(values.inline_values, *keys) is None:
        return False
    return _count_at(values, keys).isdecimal()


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
