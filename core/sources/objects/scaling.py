"""Reads what decides a service's replicas: its autoscaler, its disruption budgets, and what its pods are."""

import math
import re
from collections.abc import Iterable
from datetime import datetime

from core.model.cluster.demand import Autoscaler
from core.model.cluster.keda import RESOURCE_TRIGGERS, trigger_types, why_not_to_tune
from core.model.reasons import Reason, Wording
from core.model.trees import dig, list_at, text_at
from core.sources.objects.types import Json, LiveAutoscaler, ObjectKey

RANK_SETTINGS = re.compile(r"(NODE_|LOCAL_)?RANK|WORLD_SIZE|MASTER_ADDR|RAY_ADDRESS")
RANK_PROGRAMS = {"torchrun", "mpirun", "deepspeed", "horovodrun"}
QUEUE_SETTINGS = re.compile(r"(.*_)?(BROKERS?|KAFKA|SQS|AMQP|RABBITMQ|PUBSUB|CELERY|QUEUE_(URL|NAME))(_.*)?|QUEUES?")
QUEUE_PROGRAMS = {"celery", "rq", "dramatiq", "huey", "arq", "sidekiq", "worker", "workers", "consumer"}
# A pod that became ready later than this has been ready before, and its first time is lost.
LONGEST_STARTUP = 3600
# This stands for the fewest replicas under a budget that lets no pod go, however many there are.
MOST_REPLICAS = 1000


class NotInterchangeable(Wording):
    RANKS = "{sign} suggests that its pods are the ranks of one job"
    QUEUE_WORKERS = "{sign} suggests that its pods take work from a queue, and an autoscaler may remove a busy one"


def read_autoscalers(hpas: Iterable[Json], scaled_objects: Iterable[Json]) -> dict[ObjectKey, LiveAutoscaler]:
    """Returns the autoscaler of each object that has one. A ScaledObject stands for the HPA that KEDA makes of it."""
    autoscalers = {}
    for hpa in hpas:
        spec = hpa["spec"]
        owners = [owner["kind"] for owner in list_at(hpa, "metadata", "ownerReferences")]
        types = {metric["type"] for metric in list_at(spec, "metrics")}
        autoscalers[_target(hpa)] = LiveAutoscaler(
            Autoscaler(
                minimum=spec.get("minReplicas", 1),
                maximum=spec["maxReplicas"],
                is_keda="ScaledObject" in owners,
                follows_load=bool(types - {"Resource", "ContainerResource"}),
            )
        )
    for scaled_object in scaled_objects:
        spec = scaled_object["spec"]
        types = trigger_types(scaled_object)
        autoscaler = Autoscaler(
            minimum=spec.get("minReplicaCount", 0),
            maximum=spec.get("maxReplicaCount", 100),
            is_keda=True,
            follows_load=bool(types - RESOURCE_TRIGGERS),
        )
        autoscalers[_target(scaled_object)] = LiveAutoscaler(autoscaler, why_not_to_tune(scaled_object))
    return autoscalers


def fewest_replicas_under(budget: Json) -> int:
    """Returns the fewest replicas of which a disruption budget lets one be evicted while another serves."""
    if str(dig(budget, "spec", "maxUnavailable")) in ("0", "0%"):
        return MOST_REPLICAS
    wanted = str(dig(budget, "spec", "minAvailable") or 1)
    if not wanted.endswith("%"):
        return int(wanted) + 1
    spare_percent = 100 - int(wanted.removesuffix("%"))
    return max(2, math.ceil(100 / spare_percent)) if spare_percent > 0 else MOST_REPLICAS


def startup_seconds(pod: Json) -> float | None:
    """Returns how long a pod took from its creation to being ready, unless a restart has hidden that."""
    conditions = [one for one in list_at(pod, "status", "conditions") if one["status"] == "True"]
    times = {one["type"]: one["lastTransitionTime"] for one in conditions if one.get("lastTransitionTime")}
    has_restarted = any(status.get("restartCount") for status in list_at(pod, "status", "containerStatuses"))
    # With no probe, a pod is ready as soon as it runs, though its model has yet to load.
    containers = list_at(pod, "spec", "containers")
    is_probed = any(one.get("readinessProbe") or one.get("startupProbe") for one in containers)
    if "Ready" not in times or has_restarted or not is_probed:
        return None
    stamps = [pod["metadata"]["creationTimestamp"], *times.values()]
    created = min(map(datetime.fromisoformat, stamps))
    seconds = (datetime.fromisoformat(times["Ready"]) - created).total_seconds()
    return seconds if 0 < seconds <= LONGEST_STARTUP else None


def sign_of_other_work(containers: Iterable[Json]) -> Reason | None:
    """Returns a sign that a pod is a rank or a queue's worker, and so no replica that shares requests."""
    for container in containers:
        command = " ".join([*list_at(container, "command"), *list_at(container, "args")])
        programs = set(re.split(r"[\s/.:]+", command))
        settings = [text_at(variable, "name") for variable in list_at(container, "env")]
        for kind, known_programs, known_settings in (
            (NotInterchangeable.QUEUE_WORKERS, QUEUE_PROGRAMS, QUEUE_SETTINGS),
            (NotInterchangeable.RANKS, RANK_PROGRAMS, RANK_SETTINGS),
        ):
            if found := programs & known_programs:
                return Reason(kind, sign=f"the word {min(found)} in its command")
            if name := next(filter(known_settings.fullmatch, settings), None):
                return Reason(kind, sign=f"its variable {name}")
    return None


def _target(autoscaler: Json) -> ObjectKey:
    target = autoscaler["spec"]["scaleTargetRef"]
    return autoscaler["metadata"]["namespace"], target.get("kind", "Deployment"), target["name"]
