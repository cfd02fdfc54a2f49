"""Sets a count or a minimum to zero, wherever it is written, and words what comes of that."""

from collections.abc import Iterator

from core.actions.changes import (
    Caution,
    Change,
    DeclinedError,
    Definition,
    DefinitionFinder,
    HandOver,
    NotFoundError,
    SetField,
    number_at,
)
from core.model.cluster.inventory import Workload
from core.model.cluster.keda import RESOURCE_TRIGGERS
from core.model.reasons import Wording
from core.model.trees import Keys, dig, list_at, text_at

ANNOTATIONS = ("metadata", "annotations")
KEDA_PAUSE = (*ANNOTATIONS, "autoscaling.keda.sh/paused-replicas")
FIND_THE_TRIGGER = "Find which of its KEDA triggers is active, or pause its ScaledObject at 0 replicas."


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


def set_to_zero(source: Definition, keys: Keys) -> SetField:
    """Returns the change that sets a count to zero. It declines if the count is a variable or a template."""
    number_at(source, keys, 1)
    return SetField(source, keys, 0)


def lower_minimum(source: Definition, minimum: Keys) -> Iterator[Change]:
    """Lets a service go to zero whose own autoscaler starts it again for a request."""
    if text_at(source.content, *minimum) == "0":
        raise DeclinedError(ZeroDecline.KNATIVE_ALREADY_MAY, path=source.place_of(*minimum)).advising(
            "Find what still sends it requests, such as a probe from outside."
        )
    yield set_to_zero(source, minimum)
    yield Caution(ZeroCaution.REQUEST_WAKES)


def through_keda(scaler: Definition, workload: Workload, finder: DefinitionFinder) -> Iterator[Change]:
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
        yield set_to_zero(scaler, ("spec", "minReplicaCount"))
        yield Caution(ZeroCaution.KEDA_WAKES)
    try:
        yield HandOver(finder.workload(workload), workload)
    except NotFoundError:
        yield Caution(ZeroCaution.COUNT_UNSEEN)
