"""Scales a forgotten service to zero, by editing whatever really decides its replicas."""

from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action, Freed, freed_by_stopping
from core.actions.changes import (
    Caution,
    Change,
    DeclinedError,
    Definition,
    DefinitionFinder,
    Search,
    SetField,
)
from core.actions.scale_to_zero.counts import (
    ANNOTATIONS,
    KEDA_PAUSE,
    ZeroCaution,
    ZeroDecline,
    lower_minimum,
    set_to_zero,
    through_keda,
)
from core.actions.scale_to_zero.helm import in_helm_values, keda_in_helm_values
from core.actions.targets.gpus import gpu_resource_of
from core.actions.targets.keda import listed_autoscaler, scales
from core.actions.targets.ray import stop_workers
from core.model.base import replace
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, nested, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

# A service must have been quiet for longer than a weekend, unless a request would wake it again.
SAFE_AFTER_HOURS = 72
SAFE_AFTER_HOURS_IF_WOKEN = 4
ONE_POD_A_REPLICA = ("Deployment", "StatefulSet")


class ZeroRefusal(Wording):
    TOO_SOON = "it has been seen quiet for {quiet:duration} of the {needed:duration} that make it safe"


class ScaleToZero(Action):
    purpose = "an idle service"
    gentler_label = "Scale to one"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.IDLE and workload is not None and workload.category is WorkloadClass.SERVICE

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        workload = scan_result.inventory.workloads[target.key]
        if workload.scale_blocker:
            return workload.scale_blocker
        quiet = scan_result.usage[target.key].quiet_hours
        needed = SAFE_AFTER_HOURS_IF_WOKEN if workload.wakes_on_request else SAFE_AFTER_HOURS
        return Reason(ZeroRefusal.TOO_SOON, quiet=quiet, needed=needed) if quiet < needed else None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        workload = scan_result.inventory.workloads[target.key]
        return Advice(
            title=f"Scale {target.name} to zero",
            how=_by_hand(workload),
            risks=(Reason(ZeroCaution.CPU_WORK_GOES_TOO),),
            what=_what_changes(workload, "none"),
        )

    def gentler(self, remedy: Remedy, inventory: Inventory) -> Advice | None:
        """Leaves one replica, for a service whose callers may come back. An autoscaler would overrule that."""
        workload = inventory.workloads[remedy.target.key]
        is_autoscaled = workload.scaled_by_hpa or workload.scaled_by_keda or workload.wakes_on_request
        if len(workload.pods) < 2 or is_autoscaled or workload.kind not in ONE_POD_A_REPLICA:
            return None
        return Advice(
            title=f"Scale {remedy.target.name} to one replica",
            how="Set its replicas to 1.",
            risks=(Reason(ZeroCaution.ONE_STAYS),),
            what=_what_changes(workload, "one"),
            freed_gpus=workload.gpus - workload.gpus / len(workload.pods),
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        # Nobody can tell which replica would stay.
        return [] if remedy.is_gentler else freed_by_stopping(remedy.findings, inventory)

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        workload = inventory.workloads[remedy.target.key]
        if workload.origin.is_from_helm or workload.kind_traits.worker_groups:
            return []
        return [nested(*_field_to_set_by_hand(workload))]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        to_zero = self._to_zero(inventory.workloads[remedy.target.key], finder, inventory)
        return _to_one(list(to_zero)) if remedy.is_gentler else to_zero

    def _to_zero(self, workload: Workload, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        kind = workload.kind_traits
        scalers = [scaler for scaler in finder.objects("ScaledObject") if scales(scaler, workload)]
        if workload.scaled_by_keda:  # which would undo a change to the replicas
            return _under_keda(scalers, workload, finder)

        source = finder.workload(workload)
        for scaler in finder.built_with(source, "ScaledObject", surely=True) if scalers else ():
            if scaler in scalers:
                return through_keda(scaler, workload, finder)
        if source.chart is not None:
            return in_helm_values(source, workload, finder)
        if kind.worker_groups:
            return stop_workers(source, kind, gpu_resource_of(workload, inventory))
        if kind.stop_annotation:
            return _through_operator(source, workload, kind.stop_annotation)
        if kind.wakes_at_zero:
            return lower_minimum(source, kind.replicas)
        return _in_manifest(source, workload)


def _what_changes(workload: Workload, left: str) -> str:
    return (
        f"This scales the {workload.kind} {workload.label} from {count(len(workload.pods), 'GPU pod')} to {left}, "
        f"because it holds {count(workload.gpus, 'GPU')} and does no GPU work."
    )


def _to_one(to_zero: Sequence[Change]) -> Iterator[Change]:
    """Sets to one the count that some changes set to zero. It declines if they do anything else."""
    match [change for change in to_zero if not isinstance(change, Caution)]:
        case [SetField(where, keys, 0)]:
            yield SetField(where, keys, 1)
        case _:
            raise DeclinedError(ZeroDecline.NO_PLAIN_COUNT)


def _by_hand(workload: Workload) -> str:
    """Says how to stop a workload, going by the cluster alone."""
    if workload.kind_traits.worker_groups:
        serve = ", and `min_replicas` in Ray Serve's configuration" if workload.kind_traits.serve_config else ""
        return f"Set to 0 the `minReplicas` and `replicas` of its GPU worker groups{serve}."
    keys, value = _field_to_set_by_hand(workload)
    field = f"the annotation `{keys[-1]}`" if "annotations" in keys else f"`{'.'.join(map(str, keys))}`"
    where = "its ScaledObject" if keys == KEDA_PAUSE else f"the {workload.kind}"
    if workload.origin.is_from_helm:
        return f"In its Helm release, change the value that sets {field} on {where}, so that it comes to {value}."
    return f"Set {field} to {value} on {where}."


def _field_to_set_by_hand(workload: Workload) -> tuple[Keys, Any]:
    """Returns the field that stops a workload, and its value, going by the cluster alone."""
    if annotation := workload.kind_traits.stop_annotation:
        if not workload.wakes_on_request:
            return (*ANNOTATIONS, annotation), "true"
    elif workload.scaled_by_keda:
        return KEDA_PAUSE, "0"
    return workload.kind_traits.replicas, 0


def _in_manifest(source: Definition, workload: Workload) -> Iterator[Change]:
    yield set_to_zero(source, workload.kind_traits.replicas)
    yield Caution(ZeroCaution.STAYS_DOWN)
    if workload.scaled_by_hpa:
        yield Caution(ZeroCaution.HPA_RESTS)


def _under_keda(scalers: list[Definition], workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
    """Edits the ScaledObject that the cluster is seen to have: its own manifest, or else the chart's that makes it."""
    search = Search(
        f"ScaledObject for {workload.label}",
        workload.label,
        workload.namespace,
        replace(workload.origin, is_from_helm=False),
    )
    source = None if scalers else finder.workload(workload)
    if source and source.chart is not None:
        if listed := listed_autoscaler(finder, source, workload, "ScaledObject"):
            return through_keda(listed, workload, finder)
        return keda_in_helm_values(source, workload, finder)
    return through_keda(finder.only(scalers, search), workload, finder)


def _through_operator(service: Definition, workload: Workload, stop_annotation: str) -> Iterator[Change]:
    """Stops a service whose minimum of zero silently becomes one outside Knative, by annotating it there."""
    mode = text_at(service.content, *ANNOTATIONS, workload.kind_traits.mode_annotation or "")
    if workload.wakes_on_request or mode in ("Knative", "Serverless"):
        yield from lower_minimum(service, workload.kind_traits.replicas)
    else:
        yield SetField(service, (*ANNOTATIONS, stop_annotation), "true")
        yield Caution(ZeroCaution.STAYS_DOWN)
        yield Caution(ZeroCaution.NEEDS_NEW_KSERVE)
