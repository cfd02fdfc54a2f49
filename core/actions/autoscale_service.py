"""Gives a service that is sized for its peak the autoscaler that did best on its own history."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import Change, DefinitionFinder
from core.actions.targets.autoscalers import AutoscalerEditor
from core.actions.targets.keda import UNKNOWN_ADDRESS, scaled_object, scaling_fields
from core.model.base import HOURS_A_WEEK
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.waste.replay import Replay, Route
from core.model.words import count


class AutoscaleRefusal(Wording):
    NO_KEDA = "KEDA is not installed, and its peak would not fit fewer fixed replicas with half to spare"
    NOT_REPLAYED = "it has one replica, or is of a kind that gpuwaste cannot give an autoscaler"


class AutoscaleCaution(Wording):
    NEEDS_FREE_GPUS = "A new replica needs a free GPU. If others take those that it frees, it waits for a new node."
    BY_ACTIVITY = "Nothing shows that its replicas share requests. If any works off a queue, it may be cut off."
    OWN_TARGET = "Its autoscaler keeps its own target, so the replay only approximates it."
    NO_MORE = "Nothing adds replicas if demand grows."


class AutoscaleService(Action):
    purpose = "an underutilized service"
    measured_hours = HOURS_A_WEEK  # demand follows the days of the week

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        is_service = workload is not None and workload.category is WorkloadClass.SERVICE
        return is_service and finding.kind is FindingKind.UNDERUTILIZED

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        replay = scan_result.replays.get(target.key, Reason(AutoscaleRefusal.NOT_REPLAYED))
        if isinstance(replay, Reason):
            return replay
        return Reason(AutoscaleRefusal.NO_KEDA) if replay.route is Route.NEEDS_KEDA else None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        replay = _replay_of(findings)
        policy = replay.chosen.policy
        sizes = {"minimum": policy.minimum}
        today = f"This takes {target.label} from {count(replay.replicas_today, 'replica')}"
        why = "because they are lightly used for most of the week."
        if replay.route is Route.FIXED:
            title = f"Run {target.name} on {count(policy.minimum, 'replica')} instead of {replay.replicas_today}"
            how = f"Set its replicas, or its autoscaler's minimum, to {policy.minimum}."
            has_autoscaler = scan_result.inventory.workloads[target.key].scaling.autoscaler
            risks = () if has_autoscaler else (Reason(AutoscaleCaution.NO_MORE),)
            return Advice(title=title, how=how, risks=risks, sizes=sizes, what=f"{today} to {policy.minimum}, {why}")

        kinds = [AutoscaleCaution.NEEDS_FREE_GPUS]
        if not replay.server:
            kinds.insert(0, AutoscaleCaution.BY_ACTIVITY)
        title = f"Autoscale {target.name} between {policy.minimum} and {policy.maximum} replicas"
        if policy.maximum > replay.replicas_today:  # its autoscaler's own, which stays
            title = f"Autoscale {target.name} by its load, from {count(policy.minimum, 'replica')} up"
        how = f"Give it one autoscaler that follows its load: {policy}."
        what = f"{today} to between {policy.minimum} and {policy.maximum}, under a KEDA autoscaler, {why}"
        if replay.route is Route.MINIMUM:
            what = f"{today} to as few as {policy.minimum}, by lowering its autoscaler's minimum, {why}"
            kinds.append(AutoscaleCaution.OWN_TARGET)
            title = f"Let {target.name} scale down to {count(policy.minimum, 'replica')}"
            how = f"Set its autoscaler's minimum to {policy.minimum}."
        return Advice(title=title, how=how, risks=tuple(map(Reason, kinds)), sizes=sizes, what=what)

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        # The best minimum moves by one from day to day, and an autoscaler makes up for that much.
        return fresh["minimum"] > 1.5 * approved["minimum"] + 1

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        service = inventory.workloads[remedy.target.key]
        return AutoscalerEditor(service, _replay_of(remedy.findings), finder, inventory).changes()

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        service = inventory.workloads[remedy.target.key]
        replay = _replay_of(remedy.findings)
        if replay.route is not Route.KEDA or service.scaling.autoscaler:
            return []
        known = [one for one in (inventory.keda.addresses if inventory.keda else ()) if one.works_in(service.namespace)]
        return [scaled_object(service, scaling_fields(replay, known[0] if len(known) == 1 else UNKNOWN_ADDRESS))]


def _replay_of(findings: Sequence[Finding]) -> Replay:
    replay = findings[0].evidence.replay
    assert replay, "the guardrail refuses a finding with no replay"
    return replay


ACTION = AutoscaleService()
