"""GPU use that nobody has accounted for. It reads no Keep, so that none can hide it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from core.fleet.settings import AlertSettings
from core.fleet.watch import BUSY, UNSURE, FleetReadings, Holding, Past
from core.model.base import HOUR, replace
from core.model.cluster.inventory import Pod, Workload, WorkloadClass
from core.model.cluster.scheduling import metric_label_name
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.words import count, duration, listing, percent

FLAT_OUT, FLAT_OUT_SECONDS = 0.9, 1800
# The GPU operator's own checks hold a GPU for a moment on each new node.
HELD_SECONDS = 600
MODEL_SERVERS = re.compile(
    r"nvcr\.io/nim/.*|(.*/)?[^/]*(vllm|tritonserver|text-generation-inference|text-embeddings-inference|sglang"
    r"|torchserve|tensorflow/serving|ollama|lmdeploy|tensorrt-llm|llama\.cpp)[^/]*(/[^/]*)?"
)
# Not any key, since Kubernetes labels a Job's pods with its name.
SAYS_WHAT_IT_IS = re.compile(r"(.*_)?(workload|type|component|role|purpose)")
UNKNOWN = "not known as a notebook, model server or training"
NO_LABELS = "Its labels cannot be seen here, and may say that it is training."
NO_IMAGE = "Its image cannot be seen here, and may be a model server's."


def find_abuse(watch: FleetReadings, past: Past, settings: AlertSettings) -> Iterator[Alert]:
    for workload in watch.inventory.workloads.values():
        yield from _outside(watch, workload, settings)
    yield from _unexplained(watch, settings)
    for node in watch.by_node:
        yield from _unrequested(watch, node, past)


def _outside(watch: FleetReadings, workload: Workload, settings: AlertSettings) -> Iterator[Alert]:
    allowed = settings.allowed_namespaces
    if allowed and not any(fnmatchcase(workload.namespace, name.lower()) for name in allowed):
        working = [pod for pod in workload.pods if _works(watch, pod)]
        if pods := [pod for pod in workload.pods if pod in working or watch.age(pod) >= HELD_SECONDS]:
            held = count(sum(pod.gpus for pod in pods), "GPU")
            summary = f"{'Works on' if working else 'Holds'} {held} in a namespace that is not allowed any"
            yield watch.about_pods(AlertKind.OUTSIDE_NAMESPACES, workload, pods, summary)


def _works(watch: FleetReadings, pod: Pod) -> bool:
    """Beyond what its neighbours could account for."""
    busy = {one.device for one in watch.of(pod) if one.activity >= BUSY}
    others = (other for _, other in watch.holdings[pod.node] if other is not pod and not busy.isdisjoint(other.devices))
    return len(busy) > sum(other.units for other in others)


def _unexplained(watch: FleetReadings, settings: AlertSettings) -> Iterator[Alert]:
    """One for each workload, but only one for a node whose pods DCGM does not tell apart."""
    suspects: dict[str, list[Holding]] = defaultdict(list)
    for held, hot in _under_load(watch, settings):
        if len(hot) > _explained(watch, hot, settings):
            is_own = held.pod.exact and all(len(watch.holders(one)) == 1 for one in hot)
            suspects[held.workload.key if is_own else held.pod.node].append(held)
    for subject, found in suspects.items():
        # A job is likelier to be a miner than a service is, and so is the newest.
        workload = min(
            found, key=lambda held: (held.workload.category is WorkloadClass.SERVICE, -held.pod.started)
        ).workload
        pods = [pod for whose, pod in found if whose is workload]
        means = [mean or 0 for pod in pods for one in watch.of(pod) if _is_flat_out(one) for mean in one.means]
        others = sorted({whose.label for whose, _ in found if whose is not workload})
        notes = [UNSURE] * (subject != workload.key) + [f"Also unexplained there: {listing(others)}."] * bool(others)
        notes += [NO_LABELS] * (workload.labels is None) + [NO_IMAGE] * (not pods[0].images)
        summary = f"{percent(min(1, sum(means) / len(means)))} busy for 30 min, and {UNKNOWN}"
        alert = watch.about_pods(AlertKind.UNEXPLAINED_LOAD, workload, pods, summary, notes)
        yield replace(alert, subject=subject)


def excused(watch: FleetReadings, settings: AlertSettings) -> list[str]:
    """The workloads whose heavy load may as well be a neighbour's, which has its reasons."""
    under_load = _under_load(watch, settings)
    return sorted({held.workload.label for held, hot in under_load if len(hot) <= _explained(watch, hot, settings)})


def _under_load(watch: FleetReadings, settings: AlertSettings) -> Iterator[tuple[Holding, list[DeviceReadings]]]:
    for held in (held for holdings in list(watch.holdings.values()) for held in holdings):
        hot = [one for one in watch.of(held.pod) if _is_flat_out(one)]
        if hot and watch.age(held.pod) >= FLAT_OUT_SECONDS and not _may_run_flat_out(*held, settings):
            yield held, hot


def _is_flat_out(one: DeviceReadings) -> bool:
    return bool(one.means) and all((mean or 0) > FLAT_OUT for mean in one.means)


def _explained(watch: FleetReadings, devices: list[DeviceReadings], settings: AlertSettings) -> int:
    """How many of them could be the work of a neighbour that has its reasons."""
    ids = {one.device for one in devices}
    neighbours = (held for held in watch.holdings[devices[0].node] if not ids.isdisjoint(held.pod.devices))
    return sum(pod.units for workload, pod in neighbours if _may_run_flat_out(workload, pod, settings))


def _may_run_flat_out(workload: Workload, pod: Pod, settings: AlertSettings) -> bool:
    labels = workload.labels or {}
    return (
        workload.category is WorkloadClass.NOTEBOOK
        or workload.has_operator
        or any(_serves_models(image, settings) for image in pod.images)
        or any(value.lower() == "training" and SAYS_WHAT_IT_IS.fullmatch(key) for key, value in labels.items())
        or any(
            metric_label_name(key) in labels and fnmatchcase(labels[metric_label_name(key)], value)
            for key, value in settings.training_labels.items()
        )
    )


def _serves_models(image: str, settings: AlertSettings) -> bool:
    name = re.sub(r"(:[^/:@]*)?(@.*)?$", "", image[:500], count=1)  # a tag could say anything
    own = (fnmatchcase(text, pattern) for text in (name, image) for pattern in settings.model_server_images)
    return bool(MODEL_SERVERS.fullmatch(name)) or any(own)


def _unrequested(watch: FleetReadings, name: str, past: Past) -> Iterator[Alert]:
    node, pods = watch.inventory.nodes[name], [pod for _, pod in watch.holdings[name]]
    held = {device for pod in pods if pod.exact for device in pod.devices}
    busy = [one for one in watch.by_node[name] if one.device not in held and (one.least_activity or 0) >= BUSY]
    unplaced = sum(pod.units for pod in pods if not pod.exact)
    if len(busy) <= unplaced or node.has_unseen_claims:
        return
    # The samples may be those of a pod that has only just ended.
    most = past.requested_lately(name)
    if (lately := most and max(0, most - sum(pod.units for pod in pods))) != 0:
        is_naming = any(one.names_a_pod for one in watch.vitals)
        busy, unplaced = (
            [one for one in busy if not one.names_a_pod],
            unplaced + (0 if is_naming else round(lately or 0)),
        )
    if len(busy) > unplaced:
        # Where any of them could be a pod's, it is taken to be those that began last.
        began = past.busy_since([one.device for one in busy], BUSY)
        busy = sorted(busy, key=lambda one: -began[one.device])[: len(busy) - unplaced]
        since = began[busy[-1].device]
        hours, level = (watch.inventory.at - since) / HOUR, min(1, max(one.activity for one in busy))
        summary = f"{count(len(busy), 'GPU')} {percent(level)} busy, and at work for {duration(hours)}"
        alert = watch.about_devices(AlertKind.UNREQUESTED, busy, summary)
        suspect = node.suspects[0] if node.suspects else None
        yield alert.model_copy(
            update=dict.fromkeys(["namespace", "pod", "team", "image", "service_account"])
            | (dict(suspect) if suspect else {})
            | {
                "since": datetime.fromtimestamp(round(since), UTC),
                "cost_usd": round(alert.gpus * hours * alert.price.usd_per_gpu_hour, 2),
                "notes": (_who_could_it_be(len(node.suspects)),),
            }
        )


def _who_could_it_be(suspects: int) -> str:
    if not suspects:
        return "Run nvidia-smi on the node to find the process."
    others = f", and so can {count(suspects - 1, 'other')} there" * (suspects > 1)
    return f"This pod is only a suspect: it can reach the node's GPUs without asking for one{others}."
