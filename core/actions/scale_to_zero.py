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
    number_at,
)
from core.actions.targets.gpus import gpu_resource_of
from core.actions.targets.helm_values import REPLICA_KEYS, known_keys, own_keys, own_scope
from core.actions.targets.keda import scales
from core.actions.targets.ray import stop_workers
from core.model.base import replace
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.keda import RESOURCE_TRIGGERS
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, dig, flag_at, list_at, nested, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

# A service must have been quiet for longer than a weekend, unless a request would wake it again.
SAFE_AFTER_HOURS = 72
SAFE_AFTER_HOURS_IF_WOKEN = 4
ONE_POD_A_REPLICA = ("Deployment", "StatefulSet")

ANNOTATIONS = ("metadata", "annotations")
KEDA_PAUSE = (*ANNOTATIONS, "autoscaling.keda.sh/paused-replicas")
KEDA_SECTIONS = ("keda", "autoscaling", "scaledObject")
NAME_THE_KEY = (
    "Set its replicas to 0 in those values. With its chart's key in the `charts` setting, gpuwaste can do that."
)
FIND_THE_TRIGGER = "Find which of its KEDA triggers is active, or pause its ScaledObject at 0 replicas."


class ZeroRefusal(Wording):
    TOO_SOON = "it has been quiet for {quiet:duration} of the {needed:duration} that make it safe"


class ZeroCaution(Wording):
    ONE_STAYS = "One replica goes on holding its GPUs, and there is no spare while it restarts."
    CPU_WORK_GOES_TOO = "Any CPU-only traffic and local data go too."
    STAYS_DOWN = "Nothing wakes it. To bring it back, press Restore in Slack and merge what that opens."
    HPA_RESTS = "Its autoscaler does nothing at zero replicas, and takes over again once they are restored."
    KEDA_WAKES = "KEDA wakes it, or keeps it up, whenever one of its triggers is active."
    COUNT_UNSEEN = "Its own manifest was not found. If that sets replicas, each sync of it will overrule KEDA."
    REQUEST_WAKES = "A request wakes it, and waits for the model to load."
    NEEDS_NEW_KSERVE = "The annotation needs KServe 0.16 or newer."
    CHART_UNSEEN = "Its chart is not in the repository. One that takes 0 for unset would still run a replica."


class ZeroDecline(Wording):
    KEDA_ALREADY_MAY = "{path} already lets KEDA scale it to zero, so an active trigger keeps it up"
    KNATIVE_ALREADY_MAY = "{path} already lets its autoscaler scale it to zero, so requests may be keeping it up"
    NO_PLAIN_COUNT = "no plain count decides its replicas"
    KEY_UNKNOWN = "the values in {path} do not show which key holds its replicas"
    KEDA_KEY_UNKNOWN = "KEDA scales it, and the values in {path} do not show which key holds KEDA's minimum"
    NO_TRIGGER_AT_ZERO = "in {path}, only CPU and memory trigger KEDA, which then refuses a minimum of 0"
    AUTOSCALING_IS_ON = "in {path}, autoscaling is on, and a chart then ignores {key}"
    KEY_UNUSED = "no template of its chart uses the {key} in {path}"
    ZERO_MEANS_UNSET = "its chart takes a {key} of 0 in {path} for unset, and would still run a replica"
    KEY_IS_SHARED = "its chart gives the {key} in {path} to several workloads, which would all stop"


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
                return _through_keda(scaler, workload, finder)
        if source.chart is not None:
            return _in_helm_values(source, workload, finder)
        if kind.worker_groups:
            return stop_workers(source, kind, gpu_resource_of(workload, inventory))
        if kind.stop_annotation:
            return _through_operator(source, workload, kind.stop_annotation)
        if kind.wakes_at_zero:
            return _lower_minimum(source, kind.replicas)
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


def _set_to_zero(source: Definition, keys: Keys) -> SetField:
    """Returns the change that sets a count to zero. It declines if the count is a variable or a template."""
    number_at(source, keys, 1)
    return SetField(source, keys, 0)


def _in_manifest(source: Definition, workload: Workload) -> Iterator[Change]:
    yield _set_to_zero(source, workload.kind_traits.replicas)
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
        return _keda_in_helm_values(source, workload, finder)
    return _through_keda(finder.only(scalers, search), workload, finder)


def _through_keda(scaler: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
    """Lowers a ScaledObject's minimum to zero. It is paused instead if it has no trigger that works at zero."""
    spec = dig(scaler.content, "spec")
    triggers = {text_at(trigger, "type") for trigger in list_at(spec, "triggers")}
    if triggers <= RESOURCE_TRIGGERS:
        yield SetField(scaler, KEDA_PAUSE, "0")
        yield Caution(ZeroCaution.STAYS_DOWN)
    elif text_at(spec, "minReplicaCount") in ("", "0") or text_at(spec, "idleReplicaCount"):
        raise DeclinedError(ZeroDecline.KEDA_ALREADY_MAY, path=scaler.place_of("spec", "minReplicaCount")).advising(
            FIND_THE_TRIGGER
        )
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
        yield from _lower_minimum(service, workload.kind_traits.replicas)
    else:
        yield SetField(service, (*ANNOTATIONS, stop_annotation), "true")
        yield Caution(ZeroCaution.STAYS_DOWN)
        yield Caution(ZeroCaution.NEEDS_NEW_KSERVE)


def _lower_minimum(source: Definition, minimum: Keys) -> Iterator[Change]:
    """Lets a service go to zero whose own autoscaler starts it again for a request."""
    if text_at(source.content, *minimum) == "0":
        raise DeclinedError(ZeroDecline.KNATIVE_ALREADY_MAY, path=source.place_of(*minimum)).advising(
            "Find what still sends it requests, such as a probe from outside."
        )
    yield _set_to_zero(source, minimum)
    yield Caution(ZeroCaution.REQUEST_WAKES)


def _in_helm_values(values: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
    """Sets the one key in a release's values that holds this workload's replicas, if its chart would obey."""
    kind = workload.kind_traits
    is_a_minimum = workload.wakes_on_request or kind.wakes_at_zero
    known = known_keys(finder, values, workload, "replicas")
    candidates = [known] if known else own_keys(workload, values, ("minReplicas",) if is_a_minimum else REPLICA_KEYS)
    candidates = candidates or _keys_in_templates(values, workload)
    takes_more_than_a_count = kind.worker_groups or (kind.stop_annotation and not is_a_minimum)
    if takes_more_than_a_count:
        raise DeclinedError(ZeroDecline.KEY_UNKNOWN, path=values.path)
    if len(candidates) != 1:
        raise DeclinedError(ZeroDecline.KEY_UNKNOWN, path=values.path).advising(NAME_THE_KEY)
    keys = candidates[0]
    if workload.scaled_by_hpa or flag_at(values.content, *keys[:-1], "autoscaling", "enabled"):
        error = DeclinedError(
            ZeroDecline.AUTOSCALING_IS_ON, path=values.place_of(*keys[:-1], "autoscaling"), key=keys[-1]
        )
        raise error.advising("In its Helm values, switch autoscaling off, and then set its replicas to 0.")

    is_checked = _check_templates(values, keys)
    if is_a_minimum:
        yield from _lower_minimum(values, keys)
    else:
        yield _set_to_zero(values, keys)
        yield Caution(ZeroCaution.STAYS_DOWN)
    if not is_checked and not known:
        yield Caution(ZeroCaution.CHART_UNSEEN)


def _keda_in_helm_values(values: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
    """Lets the ScaledObject that a chart makes go to zero."""
    if switch := known_keys(finder, values, workload, "keda_idles_at_zero"):
        if flag_at(values.content, *switch):
            raise DeclinedError(ZeroDecline.KEDA_ALREADY_MAY, path=values.place_of(*switch)).advising(FIND_THE_TRIGGER)
        yield SetField(values, switch, True)
    else:
        known = known_keys(finder, values, workload, "keda_minimum")
        keys = known or _keda_minimum(values, workload)
        if text_at(values.content, *keys) in ("", "0"):
            raise DeclinedError(ZeroDecline.KEDA_ALREADY_MAY, path=values.place_of(*keys)).advising(FIND_THE_TRIGGER)
        triggers = {text_at(trigger, "type") for trigger in list_at(values.content, *keys[:-1], "triggers")}
        if triggers and triggers <= RESOURCE_TRIGGERS:
            raise DeclinedError(ZeroDecline.NO_TRIGGER_AT_ZERO, path=values.place_of(*keys[:-1], "triggers"))
        if not _check_templates(values, keys) and not known:
            yield Caution(ZeroCaution.CHART_UNSEEN)
        yield _set_to_zero(values, keys)
    yield Caution(ZeroCaution.KEDA_WAKES)
    yield HandOver(values, workload)


def _keda_minimum(values: Definition, workload: Workload) -> Keys:
    is_its_own = own_scope(workload, values)
    minimums = [keys for keys, _ in walk(values.content) if keys[-1] in ("minReplicaCount", "minReplicas")]
    own = [keys for keys in minimums if is_its_own(tuple(key for key in keys[:-1] if key not in KEDA_SECTIONS))]
    # A chart may have the settings of a plain autoscaler too, which are then switched off.
    own = [keys for keys in own if flag_at(values.content, *keys[:-1], "enabled") is not False]
    if len(own) != 1:
        raise DeclinedError(ZeroDecline.KEDA_KEY_UNKNOWN, path=values.path).advising(NAME_THE_KEY)
    return own[0]


def _keys_in_templates(values: Definition, workload: Workload) -> list[Keys]:
    """Returns the values that a chart's templates take this workload's replicas from, though no file sets them."""
    is_its_own = own_scope(workload, values)
    templates = values.chart.templates if values.chart else ()
    paths = {path for text in templates for path in re.findall(r"\breplicas:[^\n]*\.Values\.([\w.]+)", text)}
    return [keys for keys in (tuple(path.split(".")) for path in sorted(paths)) if is_its_own(keys[:-1])]


def _check_templates(values: Definition, keys: Keys) -> bool:
    """Declines if a chart would not obey a 0 at some keys. Returns whether its templates are there to be checked."""
    chart = values.chart or Chart()
    is_wrapped = keys[0] in chart.wrapped
    templates = chart.wrapped[str(keys[0])] if is_wrapped else chart.templates
    if templates:
        try:
            _require_that_zero_works(templates, keys[1:] if is_wrapped else keys, values.place_of(*keys))
        except DeclinedError as error:
            raise error.advising(
                "Uninstall the release, or change its chart so that this workload can have 0 replicas."
            ) from None
    return bool(templates)


def _require_that_zero_works(templates: Sequence[str], keys: Keys, path: str) -> None:
    """Declines unless a chart's templates pass a value of 0 on to the replicas of just one workload."""
    key = keys[-1]
    expressions = [expression for text in templates for expression in re.findall(r"{{-?([^{}]*?)-?}}", text)]
    uses = [expression for expression in expressions if re.search(rf"\.{key}\b", expression)]
    dotted = re.escape(".".join(map(str, keys)))
    # Another component's key may have the same name.
    uses = [use for use in uses if not re.search(rf"\.Values\.(?!{dotted}\b)[\w.]*\b{key}\b", use)]
    if not uses:
        raise DeclinedError(ZeroDecline.KEY_UNUSED, key=key, path=path)
    # Go's templates take 0 for empty in all of these.
    if any(re.search(r"\b(default|coalesce|with|or)\b|\bif\s+\$?[\w.]+\s*$", use) for use in uses):
        raise DeclinedError(ZeroDecline.ZERO_MEANS_UNSET, key=key, path=path)
    replicas_field = rf"replicas:[^\n]*\.Values\.{dotted}\b"
    if sum(len(re.findall(replicas_field, text)) for text in templates) > 1:
        raise DeclinedError(ZeroDecline.KEY_IS_SHARED, key=key, path=path)


ACTION = ScaleToZero()
