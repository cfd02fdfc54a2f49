"""Suggests a ResourceQuota for each namespace that uses GPUs and has no limit on them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from core.model.cluster.inventory import Inventory
from core.model.fleet.bill import Bill, Quota


def namespaces_without_quota(bill: Bill, inventory: Inventory) -> dict[str, str]:
    """Returns each such namespace with its main team. A Kueue queue counts as a quota."""
    if inventory.gpu_quotas is None:
        return {}
    limited = set(inventory.gpu_quotas)
    limited.update(workload.namespace for workload in inventory.workloads.values() if workload.queue)
    for kueue_object in (inventory.kueue and inventory.kueue.objects) or ():
        if kueue_object["kind"] == "LocalQueue":
            limited.add(kueue_object["metadata"]["namespace"])

    teams = {}
    lines = [line for day in bill.days for line in day.lines]
    for line in sorted(lines, key=lambda line: line.gpu_hours):  # so that the largest line wins
        if line.team and line.namespace in inventory.namespaces and line.namespace not in limited:
            teams[line.namespace] = line.team
    return teams


def suggest_quotas(
    teams: Mapping[str, str], past_peaks: Mapping[str, Mapping[str, float]], inventory: Inventory
) -> Iterator[Quota]:
    """Yields a quota for each namespace in `teams`: the most that it has had of each GPU resource, then or now."""
    held_now: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for workload in inventory.workloads.values():
        for pod in workload.pods:
            for resource, amount in pod.request.gpus.items():
                held_now[workload.namespace][resource] += amount

    for namespace, team in sorted(teams.items()):
        past = past_peaks.get(namespace, {})
        peak = {}
        for resource in sorted({*past, *held_now[namespace]}):
            if most := max(past.get(resource, 0), held_now[namespace][resource]):
                peak[resource] = round(most)
        if peak:
            yield Quota(namespace=namespace, team=team, peak=peak)
