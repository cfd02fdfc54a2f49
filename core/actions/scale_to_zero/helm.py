"""Finds the key in a Helm release's values that takes a workload to zero, and checks that its chart would obey."""

import re
from collections.abc import Iterator, Sequence

from core.actions.changes import (
    Caution,
    Change,
    Chart,
    DeclinedError,
    Definition,
    DefinitionFinder,
    HandOver,
    SetField,
)
from core.actions.scale_to_zero.counts import (
    FIND_THE_TRIGGER,
    ZeroCaution,
    ZeroDecline,
    lower_minimum,
    set_to_zero,
)
from core.actions.targets.helm_values import REPLICA_KEYS, known_keys, own_keys, own_scope
from core.model.cluster.inventory import Workload
from core.model.cluster.keda import RESOURCE_TRIGGERS
from core.model.trees import Keys, flag_at, list_at, text_at

KEDA_SECTIONS = ("keda", "autoscaling", "scaledObject")
NAME_THE_KEY = (
    "Set its replicas to 0 in those values. With its chart's key in the `charts` setting, gpuwaste can do that."
)


def in_helm_values(values: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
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
        yield from lower_minimum(values, keys)
    else:
        yield set_to_zero(values, keys)
        yield Caution(ZeroCaution.STAYS_DOWN)
    if not is_checked and not known:
        yield Caution(ZeroCaution.CHART_UNSEEN)


def keda_in_helm_values(values: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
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
        yield set_to_zero(values, keys)
    yield Caution(ZeroCaution.KEDA_WAKES)
    yield HandOver(values, workload)


def _keda_minimum(values: Definition, workload: Workload) -> Keys:
    own = own_keys(workload, values, ("minReplicaCount", "minReplicas"), KEDA_SECTIONS)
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
