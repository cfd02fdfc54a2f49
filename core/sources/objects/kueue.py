"""Kueue's Workloads, which stand for jobs that may have no pods yet."""

from collections.abc import Iterator

from core.sources.objects import scheduling
from core.sources.objects.api_server import Json
from core.sources.objects.manifests import gpus_among, identity, meta, seconds
from core.sources.objects.types import RawPod, RawWorkload, Tags


def queued_pods(item: Json) -> list[RawPod]:
    """A job that Kueue holds back has no pods yet, only this Workload."""
    owners = {ref["kind"] for ref in item["metadata"].get("ownerReferences") or ()}
    # Queued pods exist, behind a scheduling gate, and are counted as pods.
    if _holding(item).keys() & {"Admitted", "Finished"} or item["spec"].get("active") is False or "Pod" in owners:
        return []
    return list(_pod_sets(item))


def workloads(item: Json) -> list[RawWorkload]:
    """Itself, if it wants GPUs."""
    if not (pods := list(_pod_sets(item))):
        return []
    owners = item["metadata"].get("ownerReferences") or [{"kind": "Workload", "name": pods[0].name}]
    holding = _holding(item)
    end = holding.get("Finished") or (max(_changes(item)) if item["spec"].get("active") is False else None)
    whose = sorted((pods[0].namespace, owner["kind"], owner["name"]) for owner in owners)
    return [RawWorkload(whose, item["metadata"]["uid"], pods, min(_changes(item)), holding.get("Admitted"), end)]


def _holding(item: Json) -> dict[str, float]:
    """Since when each of its conditions has been true."""
    conditions = (item.get("status") or {}).get("conditions") or ()
    created = item["metadata"]["creationTimestamp"]
    return {c["type"]: seconds(c.get("lastTransitionTime") or created) for c in conditions if c["status"] == "True"}


def _changes(item: Json) -> list[float]:
    stamps = (condition.get("lastTransitionTime") for condition in (item.get("status") or {}).get("conditions") or ())
    return [seconds(stamp) for stamp in (item["metadata"]["creationTimestamp"], *stamps) if stamp]


def _pod_sets(item: Json) -> Iterator[RawPod]:
    for pod_set in item["spec"].get("podSets") or ():
        spec = pod_set["template"]["spec"]
        if requests := gpus_among(scheduling.requested(spec)):
            yield RawPod(
                *identity(item),
                uid=item["metadata"]["uid"],
                meta=meta(item),
                node=None,
                since=_holding(item).get("Requeued") or min(_changes(item)),
                requests=requests,
                node_selector=Tags(spec.get("nodeSelector")),
                count=pod_set.get("count", 1),
                queue=item["spec"].get("queueName") or "default",
                request=scheduling.request(spec, is_queued=True),
            )
