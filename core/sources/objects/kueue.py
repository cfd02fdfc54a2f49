"""Parses Kueue's Workloads, which stand for jobs that may have no pods yet."""

from core.model.trees import list_at
from core.sources.allocators import gpus_among
from core.sources.objects.manifests import identity, parse_meta, unix_time
from core.sources.objects.scheduling import parse_pod_request, requested_amounts
from core.sources.objects.types import Json, KueueWorkload, RawPod, Tags


def queued_pods(workload: Json) -> list[RawPod]:
    """Returns the pods that a job would have if Kueue let it through. Until then there is only its Workload."""
    conditions = _true_since(workload)
    if "Admitted" in conditions or "Finished" in conditions or _is_deactivated(workload):
        return []
    if any(owner["kind"] == "Pod" for owner in list_at(workload, "metadata", "ownerReferences")):
        return []  # queued pods do exist, behind a scheduling gate, and are counted as pods
    return _gpu_pod_sets(workload)


def parse_kueue_workload(workload: Json) -> KueueWorkload | None:
    """Returns a Workload's times and pods, or None if it wants no GPUs."""
    pods = _gpu_pod_sets(workload)
    if not pods:
        return None
    namespace, name = identity(workload)
    owners = list_at(workload, "metadata", "ownerReferences") or [{"kind": "Workload", "name": name}]
    conditions = _true_since(workload)
    finished = conditions.get("Finished")
    if not finished and _is_deactivated(workload):
        finished = max(_change_times(workload))
    return KueueWorkload(
        owners=sorted((namespace, owner["kind"], owner["name"]) for owner in owners),
        uid=workload["metadata"]["uid"],
        pods=pods,
        created=min(_change_times(workload)),
        admitted=conditions.get("Admitted"),
        finished=finished,
    )


def _is_deactivated(workload: Json) -> bool:
    return workload["spec"].get("active") is False


def _true_since(workload: Json) -> dict[str, float]:
    """Returns since when each of a Workload's true conditions has been true."""
    since = {}
    for condition in list_at(workload, "status", "conditions"):
        if condition["status"] == "True":
            stamp = condition.get("lastTransitionTime") or workload["metadata"]["creationTimestamp"]
            since[condition["type"]] = unix_time(stamp)
    return since


def _change_times(workload: Json) -> list[float]:
    """Returns when a Workload was created, and when each of its conditions last changed."""
    stamps = [workload["metadata"]["creationTimestamp"]]
    stamps += [condition.get("lastTransitionTime") for condition in list_at(workload, "status", "conditions")]
    return [unix_time(stamp) for stamp in stamps if stamp]


def _gpu_pod_sets(workload: Json) -> list[RawPod]:
    """Returns one waiting pod, with a count, for each of a Workload's pod sets that wants GPUs."""
    pods = []
    for pod_set in list_at(workload, "spec", "podSets"):
        spec = pod_set["template"]["spec"]
        requests = gpus_among(requested_amounts(spec))
        if not requests:
            continue
        pods.append(
            RawPod(
                *identity(workload),
                uid=workload["metadata"]["uid"],
                meta=parse_meta(workload),
                node=None,
                since=_true_since(workload).get("Requeued") or min(_change_times(workload)),
                requests=requests,
                node_selector=Tags(spec.get("nodeSelector")),
                count=pod_set.get("count", 1),
                queue=workload["spec"].get("queueName") or "default",
                request=parse_pod_request(spec, is_queued=True),
            )
        )
    return pods
