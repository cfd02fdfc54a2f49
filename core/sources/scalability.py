"""Says how far a workload may be scaled down, going by its objects. What cannot be seen counts against it."""

from collections.abc import Sequence

from core.model.cluster.demand import Autoscaler, Scaling
from core.model.cluster.kinds import kind_named
from core.model.cluster.selectors import selector_matches
from core.model.reasons import Reason, Wording
from core.sources.objects.scaling import NotInterchangeable
from core.sources.objects.types import ClusterObjects, DisruptionBudget, LiveAutoscaler
from core.sources.owner_chain import OwnerChain

# Knative's autoscaler takes its bounds from these annotations. With no maximum it has none.
KNATIVE_MINIMUM = ("autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale")
KNATIVE_MAXIMUM = ("autoscaling.knative.dev/max-scale", "autoscaling.knative.dev/maxScale")


class ScaleBlocker(Wording):
    """Why it is unsafe to scale a workload down."""

    BUDGETS_UNSEEN = "its disruption budgets cannot be read"
    BUDGET = "the disruption budget {name} protects it"
    LABELS_UNSEEN = "its pods' labels, which could mark a standby, are invisible here"
    STANDBY = "it is labelled as a standby"
    DELETES_VOLUMES = "its volumes are deleted on scale-down"
    AUTOSCALER_UNSEEN = "an autoscaler that it may have cannot be read"
    OWN_IDENTITIES = "each of its pods has an identity of its own, and no model server shows that they share requests"
    PODS_UNSEEN = "with no model server's metrics and no API, its pods may be ranks or a queue's workers"


def blocker_of_scaling_to_zero(chains: Sequence[OwnerChain], objects: ClusterObjects) -> Reason | None:
    """Says what makes it unsafe to remove all pods of a workload."""
    if budgets := _budgets_over(chains, objects):
        return Reason(ScaleBlocker.BUDGET, name=budgets[0].name)
    return _blocker_of_removing_a_pod(chains, objects)


def scaling_of(chains: Sequence[OwnerChain], objects: ClusterObjects) -> Scaling:
    """Returns what an autoscaler for a workload would have to respect."""
    budgets = _budgets_over(chains, objects)
    owners = {(chain.pod.namespace, ref.kind, ref.name) for chain in chains for ref, _ in chain.owners}
    live = next((objects.autoscalers[key] for key in sorted(owners & objects.autoscalers.keys())), None)
    live = live or _knative_autoscaler(chains)

    blocker = _blocker_of_removing_a_pod(chains, objects) or (live.why_not_to_tune if live else None)
    blocker = blocker or _sign_of_other_work(chains)
    if not blocker and any(budget.fewest_replicas is None for budget in budgets):
        blocker = Reason(ScaleBlocker.BUDGETS_UNSEEN)
    if not blocker and not live and (owners & objects.hpa_targets or not objects.autoscalers_are_seen):
        blocker = Reason(ScaleBlocker.AUTOSCALER_UNSEEN)
    return Scaling(
        autoscaler=live.autoscaler if live else None,
        fewest_replicas=max((budget.fewest_replicas or 1 for budget in budgets), default=1),
        blocker=blocker,
        may_not_share_requests=_doubt_about_sharing_requests(chains, objects),
        is_rolling_out=len([name for _, kind, name in owners if kind == "ReplicaSet"]) > 1,
        startup_seconds=max(filter(None, (chain.pod.startup_seconds for chain in chains)), default=None),
    )


def _budgets_over(chains: Sequence[OwnerChain], objects: ClusterObjects) -> list[DisruptionBudget]:
    budgets = []
    for budget in objects.budgets or ():
        is_in_namespace = budget.namespace == chains[0].pod.namespace
        if is_in_namespace and any(selector_matches(budget.selector, one.pod.meta.labels.by_key) for one in chains):
            budgets.append(budget)
    return budgets


def _blocker_of_removing_a_pod(chains: Sequence[OwnerChain], objects: ClusterObjects) -> Reason | None:
    if objects.budgets is None:
        return Reason(ScaleBlocker.BUDGETS_UNSEEN)
    for chain in chains:
        if not objects.from_api and not chain.pod.meta.labels.by_key:
            return Reason(ScaleBlocker.LABELS_UNSEEN)
        if chain.is_standby:
            return Reason(ScaleBlocker.STANDBY)
        if chain.deletes_volumes:
            return Reason(ScaleBlocker.DELETES_VOLUMES)
    return None


def _doubt_about_sharing_requests(chains: Sequence[OwnerChain], objects: ClusterObjects) -> Reason | None:
    if not objects.from_api:
        return Reason(ScaleBlocker.PODS_UNSEEN)
    if any(ref.kind == "StatefulSet" for ref, _ in chains[0].owners):
        return Reason(ScaleBlocker.OWN_IDENTITIES)
    return None


def _sign_of_other_work(chains: Sequence[OwnerChain]) -> Reason | None:
    """Returns a sign that a workload's pods are ranks or a queue's workers. Ranks within one replica are no matter."""
    top = chains[0].top
    signs = [chain.pod.sign_of_other_work for chain in chains if chain.pod.sign_of_other_work]
    if kind_named(top.kind, top.group).replica_is_a_group:
        signs = [sign for sign in signs if sign.kind is not NotInterchangeable.RANKS]
    return signs[0] if signs else None


def _knative_autoscaler(chains: Sequence[OwnerChain]) -> LiveAutoscaler | None:
    first = chains[0]
    if not first.wakes_on_request:
        return None

    def bound(annotations: tuple[str, ...]) -> int:
        text = next(filter(None, map(first.annotation, annotations)), "")
        return int(text) if text.isdecimal() else 0

    maximum = bound(KNATIVE_MAXIMUM) or len(chains)
    return LiveAutoscaler(Autoscaler(minimum=bound(KNATIVE_MINIMUM), maximum=maximum, is_keda=False, follows_load=True))
