"""Finds GPU use that nobody has accounted for, such as a crypto miner. It reads no Keep, so that none can hide it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from core.fleet.readings import BUSY, AlertNote, FleetReadings, GpuPod, ReadingsHistory
from core.fleet.settings import AlertSettings
from core.model.base import HOUR, replace
from core.model.cluster.inventory import Node, Pod, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.cluster.selectors import metric_label_name
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.reasons import Reason, Wording

# A GPU runs flat out if every five minutes of the last half hour were over this.
FLAT_OUT = 0.9
FLAT_OUT_SECONDS = 1800
# The GPU operator's own checks hold a GPU for a moment on each new node, so a short hold does not count.
HELD_SECONDS = 600
MODEL_SERVERS = re.compile(
    r"nvcr\.io/nim/.*|(.*/)?[^/]*(vllm|tritonserver|text-generation-inference|text-embeddings-inference|sglang"
    r"|torchserve|tensorflow/serving|ollama|lmdeploy|tensorrt-llm|llama\.cpp)[^/]*(/[^/]*)?"
)
# The label keys under which "training" counts. Not every key does, since a Job's pods are labelled with its name.
PURPOSE_LABELS = re.compile(r"(.*_)?(workload|type|component|role|purpose)")


class Abuse(Wording):
    """The summaries and notes of alerts on abuse."""

    WORKS_OUTSIDE = "Works on {gpus:count GPU} in a namespace that is not allowed any"
    HOLDS_OUTSIDE = "Holds {gpus:count GPU} in a namespace that is not allowed any"
    UNEXPLAINED = "{mean:percent} busy for 30 min, and not known as a notebook, model server or training"
    ALSO_UNEXPLAINED = "Also unexplained there: {workloads:listing}."
    LABELS_UNSEEN = "Its labels cannot be seen here, and may say that it is training."
    IMAGE_UNSEEN = "Its image cannot be seen here, and may be a model server's."
    UNREQUESTED = "{gpus:count GPU} {activity:percent} busy, and at work for {hours:duration}"
    NO_SUSPECT = "Run nvidia-smi on the node to find the process."
    ONE_SUSPECT = "This pod is only a suspect: it can reach the node's GPUs without asking for one."
    SEVERAL_SUSPECTS = (
        "This pod is only a suspect: it can reach the node's GPUs without asking for one, "
        "and so can {others:count other} there."
    )


def find_abuse(fleet: FleetReadings, history: ReadingsHistory, settings: AlertSettings) -> Iterator[Alert]:
    """Yields alerts on use outside the allowed namespaces, on unexplained load, and on work with no request."""
    for workload in fleet.inventory.workloads.values():
        if alert := _outside_allowed_namespaces(fleet, workload, settings.allowed_namespaces):
            yield alert
    yield from _unexplained_load(fleet, settings)
    for node in fleet.by_node:
        if alert := _unrequested_work(fleet, fleet.inventory.nodes[node], history):
            yield alert


def _outside_allowed_namespaces(fleet: FleetReadings, workload: Workload, allowed: Sequence[str]) -> Alert | None:
    if not allowed or any(fnmatchcase(workload.namespace, pattern.lower()) for pattern in allowed):
        return None
    working = [pod for pod in workload.pods if _surely_works(fleet, pod)]
    pods = [pod for pod in workload.pods if pod in working or fleet.age(pod) >= HELD_SECONDS]
    if not pods:
        return None
    summary = Reason(Abuse.WORKS_OUTSIDE if working else Abuse.HOLDS_OUTSIDE, gpus=sum(pod.gpus for pod in pods))
    return fleet.alert_on_pods(AlertKind.OUTSIDE_NAMESPACES, workload, pods, summary)


def _surely_works(fleet: FleetReadings, pod: Pod) -> bool:
    """Whether more of a pod's devices are busy than its neighbours could account for."""
    busy = {readings.device for readings in fleet.devices_of(pod) if readings.activity >= BUSY}
    neighbours_units = 0
    for _, other in fleet.pods_by_node[pod.node]:
        if other is not pod and not busy.isdisjoint(other.devices):
            neighbours_units += other.units
    return len(busy) > neighbours_units


def _unexplained_load(fleet: FleetReadings, settings: AlertSettings) -> Iterator[Alert]:
    """Yields an alert for each workload that runs flat out for no known reason.

    A node whose pods the metrics do not tell apart gets one alert for them all.
    """
    by_subject: dict[str, list[GpuPod]] = defaultdict(list)
    for holder, flat_out in _under_unexplained_load(fleet, settings):
        if not _neighbours_explain(fleet, flat_out, settings):
            is_surely_its_own = holder.pod.exact and all(len(fleet.holders(readings)) == 1 for readings in flat_out)
            by_subject[holder.workload.key if is_surely_its_own else holder.pod.node].append(holder)
    for subject, suspects in by_subject.items():
        yield _unexplained_load_alert(fleet, subject, suspects)


def _unexplained_load_alert(fleet: FleetReadings, subject: str, suspects: list[GpuPod]) -> Alert:
    """Makes the alert, which names the likeliest of some suspects: a job before a service, and then the newest."""
    likeliest = min(suspects, key=lambda one: (one.workload.category is WorkloadClass.SERVICE, -one.pod.started))
    workload = likeliest.workload
    pods = [suspect.pod for suspect in suspects if suspect.workload is workload]
    others = sorted({suspect.workload.label for suspect in suspects if suspect.workload is not workload})

    notes = []
    if subject != workload.key:
        notes.append(Reason(AlertNote.MAY_BE_A_NEIGHBOUR))
    if others:
        notes.append(Reason(Abuse.ALSO_UNEXPLAINED, workloads=others))
    if workload.labels is None:
        notes.append(Reason(Abuse.LABELS_UNSEEN))
    if not pods[0].images:
        notes.append(Reason(Abuse.IMAGE_UNSEEN))

    means: list[float] = []
    for pod in pods:
        for readings in filter(_is_flat_out, fleet.devices_of(pod)):
            means += [mean or 0 for mean in readings.means]
    summary = Reason(Abuse.UNEXPLAINED, mean=min(1, sum(means) / len(means)))
    return replace(fleet.alert_on_pods(AlertKind.UNEXPLAINED_LOAD, workload, pods, summary, notes), subject=subject)


def excused_by_neighbours(fleet: FleetReadings, settings: AlertSettings) -> list[str]:
    """Returns the workloads that get no alert because their heavy load may be a neighbour's that has its reasons."""
    labels = set()
    for holder, flat_out in _under_unexplained_load(fleet, settings):
        if _neighbours_explain(fleet, flat_out, settings):
            labels.add(holder.workload.label)
    return sorted(labels)


def _under_unexplained_load(
    fleet: FleetReadings, settings: AlertSettings
) -> Iterator[tuple[GpuPod, list[DeviceReadings]]]:
    """Yields each pod that has no reason of its own to run flat out, with those of its devices that do."""
    for holders in fleet.pods_by_node.values():
        for holder in holders:
            flat_out = list(filter(_is_flat_out, fleet.devices_of(holder.pod)))
            if flat_out and fleet.age(holder.pod) >= FLAT_OUT_SECONDS and not _may_run_flat_out(holder, settings):
                yield holder, flat_out


def _is_flat_out(readings: DeviceReadings) -> bool:
    return bool(readings.means) and all((mean or 0) > FLAT_OUT for mean in readings.means)


def _neighbours_explain(fleet: FleetReadings, devices: list[DeviceReadings], settings: AlertSettings) -> bool:
    """Whether the load on all of these devices could be from pods that have a reason to run flat out."""
    ids = {readings.device for readings in devices}
    explained = 0
    for neighbour in fleet.pods_by_node[devices[0].node]:
        if not ids.isdisjoint(neighbour.pod.devices) and _may_run_flat_out(neighbour, settings):
            explained += neighbour.pod.units
    return explained >= len(devices)


def _may_run_flat_out(holder: GpuPod, settings: AlertSettings) -> bool:
    """Whether a pod is known as a notebook, a model server or training."""
    workload = holder.workload
    return (
        workload.category is WorkloadClass.NOTEBOOK
        or workload.has_operator
        or any(_serves_models(image, settings.model_server_images) for image in holder.pod.images)
        or _is_labelled_training(workload.labels or {}, settings.training_labels)
    )


def _is_labelled_training(labels: Mapping[str, str], training_labels: Mapping[str, str]) -> bool:
    for key, value in labels.items():
        if value.lower() == "training" and PURPOSE_LABELS.fullmatch(key):
            return True
    for key, pattern in training_labels.items():
        own_value = labels.get(metric_label_name(key))
        if own_value is not None and fnmatchcase(own_value, pattern):
            return True
    return False


def _serves_models(image: str, own_patterns: Sequence[str]) -> bool:
    """Whether an image is a well-known model server, or one that the settings name."""
    # The tag is left out, since it could say anything.
    name = re.sub(r"(:[^/:@]*)?(@.*)?$", "", image[:500], count=1)
    if MODEL_SERVERS.fullmatch(name):
        return True
    return any(fnmatchcase(name, pattern) or fnmatchcase(image, pattern) for pattern in own_patterns)


def _unrequested_work(fleet: FleetReadings, node: Node, history: ReadingsHistory) -> Alert | None:
    """Returns an alert if more of a node's GPUs are busy than its pods have asked for."""
    pods = [holder.pod for holder in fleet.pods_by_node[node.name]]
    held = {device for pod in pods if pod.exact for device in pod.devices}
    busy = [one for one in fleet.by_node[node.name] if one.device not in held and (one.least_activity or 0) >= BUSY]
    # This many of them may belong to pods whose devices are not known.
    accounted_for = sum(pod.units for pod in pods if not pod.exact)
    if len(busy) <= accounted_for or node.has_unseen_claims:
        return None

    # The samples may be those of a pod that has only just ended.
    requested_lately = history.requested_lately(node.name)
    just_ended = None if requested_lately is None else max(0, requested_lately - sum(pod.units for pod in pods))
    if just_ended != 0:
        busy = [readings for readings in busy if not readings.names_a_pod]
        if not any(readings.names_a_pod for readings in fleet.devices):
            accounted_for += round(just_ended or 0)
    if len(busy) <= accounted_for:
        return None

    # Where any of them could be a pod's, the unrequested ones are taken to be those that began last.
    began = history.busy_since([readings.device for readings in busy], BUSY)
    busy.sort(key=lambda readings: -began[readings.device])
    unrequested = busy[: len(busy) - accounted_for]
    return _unrequested_work_alert(fleet, node, unrequested, since=began[unrequested[-1].device])


def _unrequested_work_alert(fleet: FleetReadings, node: Node, devices: list[DeviceReadings], since: float) -> Alert:
    """Makes the alert, which names the first pod on the node that could reach a GPU without asking."""
    hours = (fleet.inventory.at - since) / HOUR
    activity = min(1, max(readings.activity for readings in devices))
    summary = Reason(Abuse.UNREQUESTED, gpus=len(devices), activity=activity, hours=hours)
    alert = fleet.alert_on_node(AlertKind.UNREQUESTED, devices, summary)
    alert = replace(
        alert,
        since=datetime.fromtimestamp(round(since), UTC),
        cost_usd=round(alert.gpus * hours * alert.price.usd_per_gpu_hour, 2),
    )
    if not node.suspects:
        return replace(alert, notes=(Reason(Abuse.NO_SUSPECT),))
    suspect, *others = node.suspects
    return replace(
        alert,
        namespace=suspect.namespace,
        pod=suspect.pod,
        image=suspect.image,
        service_account=suspect.service_account,
        notes=(Reason(Abuse.SEVERAL_SUSPECTS, others=len(others)) if others else Reason(Abuse.ONE_SUSPECT),),
    )
