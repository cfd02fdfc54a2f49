"""Scale a forgotten service to zero, at whatever really decides its replicas."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action, all_of_their_pods
from core.actions.changes import Caution, Change, Chart, DeclinedError, Definition, Set, Sources, Wanted, plain_number
from core.actions.helm_values import own_settings
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, dig, flag_at, list_at, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import duration

# Longer than a weekend.
QUIET_HOURS = 72
QUIET_HOURS_IF_WOKEN = 4

REPLICAS = ("spec", "replicas")
MIN_REPLICAS = ("spec", "predictor", "minReplicas")
STOP = ("metadata", "annotations", "serving.kserve.io/stop")
PAUSE = ("metadata", "annotations", "autoscaling.keda.sh/paused-replicas")
STAYS_DOWN = Caution("Nothing wakes it but a revert.")


class ScaleToZero(Action):
    purpose = "an idle service"

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.IDLE and workload is not None and workload.category is WorkloadClass.SERVICE

    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        workload, quiet = scan_result.inventory.workloads[target.key], scan_result.usage[target.key].quiet_hours
        needed = QUIET_HOURS_IF_WOKEN if workload.wakes_on_request else QUIET_HOURS
        if workload.scale_blocker:
            return workload.scale_blocker
        if quiet < needed:
            return f"it has been quiet for {duration(quiet)} of the {duration(needed)} that make it safe"
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        workload = scan_result.inventory.workloads[target.key]
        keys, value = _by_hand(workload)
        field = f"the annotation `{keys[-1]}`" if "annotations" in keys else f"`{'.'.join(keys)}`"
        holder = "its ScaledObject" if keys == PAUSE else f"the {workload.kind}"
        return Advice(
            title=f"Scale {target.name} to zero",
            how=f"Set {field} to {value} on {holder}.",
            risks=("Any CPU-only traffic and local data go too.",),
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> list[tuple[str, dict[str, float]]]:
        return all_of_their_pods(remedy.findings, inventory)

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        keys, value = _by_hand(scan_result.inventory.workloads[remedy.target.key])
        for key in reversed(keys):
            value = {key: value}
        return [value]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        workload = scan_result.inventory.workloads[remedy.target.key]
        scalers = [one for one in sources.objects("ScaledObject") if _scales(one, workload)]
        if workload.scaled_by_keda:  # which would undo a change to the replicas
            wanted = Wanted(f"ScaledObject for {workload.label}", workload.label, workload.namespace, workload.origin)
            yield from _under_keda(sources.only(scalers, wanted))
            return
        source = sources.workload(workload)
        if scaler := next(
            (one for one in sources.built_with(source, "ScaledObject", surely=True) if one in scalers), None
        ):
            yield from _under_keda(scaler)
        elif source.chart is not None:
            yield from _in_values(source, source.chart, workload)
        elif workload.kind == "InferenceService":
            yield from _under_kserve(source, workload)
        else:
            yield from (_to_zero(source, REPLICAS), STAYS_DOWN)
            if workload.scaled_by_hpa:
                yield Caution("Its autoscaler does nothing at zero replicas, and takes over again after a revert.")


def _by_hand(workload: Workload) -> tuple[tuple[str, ...], Any]:
    if workload.kind == "InferenceService":
        return (MIN_REPLICAS, 0) if workload.wakes_on_request else (STOP, "true")
    return (PAUSE, "0") if workload.scaled_by_keda else (REPLICAS, 0)


def _to_zero(source: Definition, keys: Keys) -> Set:
    plain_number(text_at(source.content, *keys) or "1", str(keys[-1]), source)
    return Set(source, keys, 0)


def _scales(scaler: Definition, workload: Workload) -> bool:
    target = dig(scaler.content, "spec", "scaleTargetRef")
    named = text_at(target, "kind") or "Deployment", text_at(target, "name")
    return named == (workload.kind, workload.name) and scaler.namespace in (None, workload.namespace)


def _under_keda(scaler: Definition) -> Iterator[Change]:
    """Only a trigger other than CPU and memory can bring it back from zero."""
    triggers = {text_at(trigger, "type") for trigger in list_at(scaler.content, "spec", "triggers")}
    floor, idle = (text_at(scaler.content, "spec", key) for key in ("minReplicaCount", "idleReplicaCount"))
    if not triggers - {"cpu", "memory"}:
        yield from (Set(scaler, PAUSE, "0"), STAYS_DOWN)
    elif floor in ("", "0") or idle:
        raise DeclinedError(f"{scaler.path} already lets KEDA scale it to zero, so an active trigger keeps it up")
    else:
        yield _to_zero(scaler, ("spec", "minReplicaCount"))
        yield Caution("KEDA wakes it, or keeps it up, whenever one of its triggers is active.")


def _under_kserve(service: Definition, workload: Workload) -> Iterator[Change]:
    """Outside Knative, a minimum of zero silently becomes one."""
    mode = text_at(service.content, "metadata", "annotations", "serving.kserve.io/deploymentMode")
    if workload.wakes_on_request or mode in ("Knative", "Serverless"):
        yield from _under_knative(service, MIN_REPLICAS)
    else:
        yield from (Set(service, STOP, "true"), STAYS_DOWN, Caution("The annotation needs KServe 0.16 or newer."))


def _under_knative(source: Definition, keys: Keys) -> Iterator[Change]:
    if text_at(source.content, *keys) == "0":
        raise DeclinedError(f"{source.path} already lets Knative scale it to zero, so requests may be keeping it up")
    yield from (_to_zero(source, keys), Caution("A request wakes it, and waits for the model to load."))


def _in_values(values: Definition, chart: Chart, workload: Workload) -> Iterator[Change]:
    names = ("minReplicas",) if workload.wakes_on_request else ("replicas", "replicaCount")
    found = [keys for keys, _ in own_settings(workload, values, *names)]
    if len(found) != 1 or (workload.kind == "InferenceService" and not workload.wakes_on_request):
        raise DeclinedError(f"the values in {values.path} do not show which key holds its replicas")
    keys = found[0]
    if workload.scaled_by_hpa or flag_at(values.content, *keys[:-1], "autoscaling", "enabled"):
        raise DeclinedError(f"in {values.path}, autoscaling is on, and a chart then ignores {keys[-1]}")
    is_wrapped = keys[0] in chart.wrapped
    if templates := chart.wrapped[str(keys[0])] if is_wrapped else chart.templates:
        _check_templates(templates, keys[is_wrapped:])
    yield from _under_knative(values, keys) if workload.wakes_on_request else (_to_zero(values, keys), STAYS_DOWN)
    if not templates:
        yield Caution("Its chart is not in the repository. One that takes 0 for unset would still run a replica.")


def _check_templates(templates: Sequence[str], keys: Keys) -> None:
    actions = [re.findall(r"{{-?([^{}]*?)-?}}", text) for text in templates]
    uses = [action for some in actions for action in some if re.search(rf"\.{keys[-1]}\b", action)]
    if not uses:
        raise DeclinedError(f"no template of its chart uses {keys[-1]}")
    if any(re.search(r"\b(default|coalesce|with|or)\b|\bif\s+\$?[\w.]+\s*$", action) for action in uses):
        raise DeclinedError(f"its chart takes a {keys[-1]} of 0 for unset, and would still run a replica")
    field = rf"replicas:[^\n]*\.Values\.{re.escape('.'.join(map(str, keys)))}\b"
    if sum(len(re.findall(field, text)) for text in templates) > 1:
        raise DeclinedError(f"its chart gives {keys[-1]} to several workloads, which would all stop")


ACTION = ScaleToZero()
