"""Scales a forgotten service to zero, by editing whatever really decides its replicas."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action, Freed, freed_by_stopping
from core.actions.changes import (
    Caution,
    Change,
    Chart,
    DeclinedError,
    Definition,
    DefinitionFinder,
    HandOver,
    NotFoundError,
    Search,
    SetField,
    plain_number,
)
from core.actions.targets.helm_values import REPLICA_KEYS, own_keys
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, dig, flag_at, list_at, nested, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject

# A service must have been quiet for longer than a weekend, unless a request would wake it again.
SAFE_AFTER_HOURS = 72
SAFE_AFTER_HOURS_IF_WOKEN = 4

ANNOTATIONS = ("metadata", "annotations")
KEDA_PAUSE = (*ANNOTATIONS, "autoscaling.keda.sh/paused-replicas")


class ZeroRefusal(Wording):
    TOO_SOON = "it has been quiet for {quiet:duration} of the {needed:duration} that make it safe"


class ZeroCaution(Wording):
    CPU_WORK_GOES_TOO = "Any CPU-only traffic and local data go too."
    STAYS_DOWN = "Nothing wakes it but a revert."
    HPA_RESTS = "Its autoscaler does nothing at zero replicas, and takes over again after a revert."
    KEDA_WAKES = "KEDA wakes it, or keeps it up, whenever one of its triggers is active."
    COUNT_UNSEEN = "Its own manifest was not found. If that sets replicas, each sync of it will overrule KEDA."
    REQUEST_WAKES = "A request wakes it, and waits for the model to load."
    NEEDS_NEW_KSERVE = "The annotation needs KServe 0.16 or newer."
    CHART_UNSEEN = "Its chart is not in the repository. One that takes 0 for unset would still run a replica."


class ZeroDecline(Wording):
    KEDA_ALREADY_MAY = "{path} already lets KEDA scale it to zero, so an active trigger keeps it up"
    KNATIVE_ALREADY_MAY = "{path} already lets Knative scale it to zero, so requests may be keeping it up"
    KEY_UNKNOWN = "the values in {path} do not show which key holds its replicas"
    AUTOSCALING_IS_ON = "in {path}, autoscaling is on, and a chart then ignores {key}"
    KEY_UNUSED = "no template of its chart uses {key}"
    ZERO_MEANS_UNSET = "its chart takes a {key} of 0 for unset, and would still run a replica"
    KEY_IS_SHARED = "its chart gives {key} to several workloads, which would all stop"


class ScaleToZero(Action):
    purpose = "an idle service"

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
        keys, value = _field_to_set_by_hand(workload)
        field = f"the annotation `{keys[-1]}`" if "annotations" in keys else f"`{'.'.join(map(str, keys))}`"
        where = "its ScaledObject" if keys == KEDA_PAUSE else f"the {workload.kind}"
        return Advice(
            title=f"Scale {target.name} to zero",
            how=f"Set {field} to {value} on {where}.",
            risks=(Reason(ZeroCaution.CPU_WORK_GOES_TOO),),
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        return freed_by_stopping(remedy.findings, inventory)

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        return [nested(*_field_to_set_by_hand(inventory.workloads[remedy.target.key]))]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        workload = inventory.workloads[remedy.target.key]
        scalers = [scaler for scaler in finder.objects("ScaledObject") if _scales(scaler, workload)]
        if workload.scaled_by_keda:  # which would undo a change to the replicas
            search = Search(f"ScaledObject for {workload.label}", workload.label, workload.namespace, workload.origin)
            return _through_keda(finder.only(scalers, search), workload, finder)

        source = finder.workload(workload)
        for scaler in finder.built_with(source, "ScaledObject", surely=True):
            if scaler in scalers:
                return _through_keda(scaler, workload, finder)
        if source.chart is not None:
            return _in_helm_values(source, source.chart, workload)
        if annotation := workload.kind_traits.stop_annotation:
            return _through_operator(source, workload, annotation)
        return _in_manifest(source, workload)


def _field_to_set_by_hand(workload: Workload) -> tuple[Keys, Any]:
    """Returns the field that stops a workload, and its value, going by the cluster alone."""
    if annotation := workload.kind_traits.stop_annotation:
        if not workload.wakes_on_request:
            return (*ANNOTATIONS, annotation), "true"
    elif workload.scaled_by_keda:
        return KEDA_PAUSE, "0"
    return workload.kind_traits.replicas, 0


def _set_to_zero(source: Definition, keys: Keys) -> SetField:
    """Returns the change that sets a count to zero. It declines if the count is a variable or a template."""
    plain_number(text_at(source.content, *keys) or "1", str(keys[-1]), source)
    return SetField(source, keys, 0)


def _scales(scaler: Definition, workload: Workload) -> bool:
    """Whether a ScaledObject's target is a workload."""
    target = dig(scaler.content, "spec", "scaleTargetRef")
    kind = text_at(target, "kind") or "Deployment"
    is_named = kind == workload.kind and text_at(target, "name") == workload.name
    return is_named and scaler.namespace in (None, workload.namespace)


def _in_manifest(source: Definition, workload: Workload) -> Iterator[Change]:
    yield _set_to_zero(source, workload.kind_traits.replicas)
    yield Caution(ZeroCaution.STAYS_DOWN)
    if workload.scaled_by_hpa:
        yield Caution(ZeroCaution.HPA_RESTS)


def _through_keda(scaler: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
    """Lowers a ScaledObject's minimum to zero. It is paused instead if it has no trigger that works at zero."""
    spec = dig(scaler.content, "spec")
    triggers = {text_at(trigger, "type") for trigger in list_at(spec, "triggers")}
    if triggers <= {"cpu", "memory"}:
        yield SetField(scaler, KEDA_PAUSE, "0")
        yield Caution(ZeroCaution.STAYS_DOWN)
    elif text_at(spec, "minReplicaCount") in ("", "0") or text_at(spec, "idleReplicaCount"):
        raise DeclinedError(ZeroDecline.KEDA_ALREADY_MAY, path=scaler.path)
    else:
        yield _set_to_zero(scaler, ("spec", "minReplicaCount"))
        yield Caution(ZeroCaution.KEDA_WAKES)
    try:
        yield HandOver(finder.workload(workload), workload)
    except NotFoundError:
        yield Caution(ZeroCaution.COUNT_UNSEEN)


def _through_operator(service: Definition, workload: Workload, stop_annotation: str) -> Iterator[Change]:
    """Stops a service whose minimum of zero silently becomes one outside Knative, by annotating it there."""
    mode = text_at(service.content, *ANNOTATIONS, workload.kind_traits.mode_annotation or "")
    if workload.wakes_on_request or mode in ("Knative", "Serverless"):
        yield from _through_knative(service, workload.kind_traits.replicas)
    else:
        yield SetField(service, (*ANNOTATIONS, stop_annotation), "true")
        yield Caution(ZeroCaution.STAYS_DOWN)
        yield Caution(ZeroCaution.NEEDS_NEW_KSERVE)


def _through_knative(source: Definition, minimum: Keys) -> Iterator[Change]:
    if text_at(source.content, *minimum) == "0":
        raise DeclinedError(ZeroDecline.KNATIVE_ALREADY_MAY, path=source.path)
    yield _set_to_zero(source, minimum)
    yield Caution(ZeroCaution.REQUEST_WAKES)


def _in_helm_values(values: Definition, chart: Chart, workload: Workload) -> Iterator[Change]:
    """Sets the one key in a release's values that holds this workload's replicas, if its chart would obey."""
    candidates = own_keys(workload, values, ("minReplicas",) if workload.wakes_on_request else REPLICA_KEYS)
    needs_an_annotation = workload.kind_traits.stop_annotation and not workload.wakes_on_request
    if len(candidates) != 1 or needs_an_annotation:
        raise DeclinedError(ZeroDecline.KEY_UNKNOWN, path=values.path)
    keys = candidates[0]
    if workload.scaled_by_hpa or flag_at(values.content, *keys[:-1], "autoscaling", "enabled"):
        raise DeclinedError(ZeroDecline.AUTOSCALING_IS_ON, path=values.path, key=keys[-1])

    templates = chart.templates
    keys_in_chart = keys
    if keys[0] in chart.wrapped:
        templates = chart.wrapped[str(keys[0])]
        keys_in_chart = keys[1:]
    if templates:
        _require_that_zero_works(templates, keys_in_chart)

    if workload.wakes_on_request:
        yield from _through_knative(values, keys)
    else:
        yield _set_to_zero(values, keys)
        yield Caution(ZeroCaution.STAYS_DOWN)
    if not templates:
        yield Caution(ZeroCaution.CHART_UNSEEN)


def _require_that_zero_works(templates: Sequence[str], keys: Keys) -> None:
    """Declines unless a chart's templates pass a value of 0 on to the replicas of just one workload."""
    key = keys[-1]
    expressions = [expression for text in templates for expression in re.findall(r"{{-?([^{}]*?)-?}}", text)]
    uses = [expression for expression in expressions if re.search(rf"\.{key}\b", expression)]
    if not uses:
        raise DeclinedError(ZeroDecline.KEY_UNUSED, key=key)
    # Go's templates take 0 for empty in all of these.
    if any(re.search(r"\b(default|coalesce|with|or)\b|\bif\s+\$?[\w.]+\s*$", use) for use in uses):
        raise DeclinedError(ZeroDecline.ZERO_MEANS_UNSET, key=key)
    replicas_field = rf"replicas:[^\n]*\.Values\.{re.escape('.'.join(map(str, keys)))}\b"
    if sum(len(re.findall(replicas_field, text)) for text in templates) > 1:
        raise DeclinedError(ZeroDecline.KEY_IS_SHARED, key=key)


ACTION = ScaleToZero()
