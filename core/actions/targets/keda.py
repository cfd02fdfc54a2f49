"""Writes a replayed policy as KEDA's fields, and finds the address under which KEDA reaches Prometheus."""

import math
from collections.abc import Sequence
from typing import Any

from core.actions.changes import DeclinedError, Definition, DefinitionFinder
from core.actions.targets.helm_values import known_keys
from core.model.base import fingerprint
from core.model.cluster.demand import REMEMBERED_SHARE
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.keda import PrometheusAddress, prometheus_addresses
from core.model.reasons import Wording
from core.model.trees import dig, list_at, text_at
from core.model.waste.replay import Replay, TimedFloor

# KEDA names its HPA keda-hpa-NAME, and that may have 63 characters.
LONGEST_NAME = 54
FAILURES_BEFORE_FALLBACK = 3
UNKNOWN_ADDRESS = PrometheusAddress(fields={"serverAddress": "http://PROMETHEUS"})


class AddressDecline(Wording):
    NONE = "no ScaledObject shows where KEDA reaches Prometheus, so put that address in the keda_prometheus setting"
    SEVERAL = (
        "ScaledObjects reach Prometheus at {addresses:listing}, so put the right one in the keda_prometheus setting"
    )


def address_for(
    service: Workload, source: Definition, finder: DefinitionFinder, inventory: Inventory
) -> PrometheusAddress:
    """Returns the address in the settings, or else the one that the cluster's or the repository's ScaledObjects use."""
    known = list(inventory.keda.addresses) if inventory.keda else []
    if not known:
        for scaler in finder.built_with(source, "ScaledObject"):
            known += prometheus_addresses(scaler.content, scaler.namespace)
    usable = [address for address in known if address.works_in(service.namespace)]
    nearest = [address for address in usable if address.namespace == service.namespace] or usable
    servers = sorted({address.fields["serverAddress"] for address in nearest})
    if len(servers) > 1:
        raise DeclinedError(AddressDecline.SEVERAL, addresses=servers)
    if not servers:
        raise DeclinedError(AddressDecline.NONE)
    return nearest[0]


def scales(scaler: Definition, workload: Workload) -> bool:
    """Whether a workload is the target of a ScaledObject or a HorizontalPodAutoscaler."""
    target = dig(scaler.content, "spec", "scaleTargetRef")
    kind = text_at(target, "kind") or "Deployment"
    is_named = kind == workload.kind and text_at(target, "name") == workload.name
    return is_named and scaler.namespace in (None, workload.namespace)


def listed_autoscaler(finder: DefinitionFinder, values: Definition, workload: Workload, kind: str) -> Definition | None:
    """Returns a workload's autoscaler of one kind, if that is among the extra objects in its release's values."""
    keys = known_keys(finder, values, workload, "extra_objects")
    if not keys:
        return None
    for position, content in enumerate(list_at(values.content, *keys)):
        listed = values.at(*keys, position)
        if text_at(content, "kind") == kind and scales(listed, workload):
            return listed
    return None


def scaled_object(service: Workload, spec: dict[str, Any], api_version: str | None = None) -> dict[str, Any]:
    api_version = api_version or f"{service.kind_traits.group}/v1"
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": _name_for(service), "namespace": service.namespace},
        "spec": {"scaleTargetRef": {"apiVersion": api_version, "kind": service.kind, "name": service.name}, **spec},
    }


def scaling_fields(replay: Replay, address: PrometheusAddress) -> dict[str, Any]:
    """Returns all that a ScaledObject needs besides its target."""
    policy = replay.chosen.policy
    scale_down = {"stabilizationWindowSeconds": policy.window_minutes * 60}
    return {
        "minReplicaCount": policy.minimum,
        "maxReplicaCount": policy.maximum,
        "fallback": fallback(replay),
        "advanced": {
            "restoreToOriginalReplicaCount": True,  # so that a revert also brings the replicas back
            "horizontalPodAutoscalerConfig": {"behavior": {"scaleDown": scale_down}},
        },
        "triggers": triggers(replay, address, has_fallback=True),
    }


def fallback(replay: Replay) -> dict[str, int]:
    return {"failureThreshold": FAILURES_BEFORE_FALLBACK, "replicas": replay.replicas_today}


def triggers(replay: Replay, address: PrometheusAddress, *, has_fallback: bool) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    for query, threshold in queries_and_thresholds(replay, has_fallback=has_fallback):
        # By default KEDA takes no answer for no load.
        metadata = {**address.fields, "query": query, "threshold": threshold, "ignoreNullValues": "false"}
        reference = {"authenticationRef": dict(address.authentication)} if address.authentication else {}
        found.append({"type": "prometheus", "metadata": metadata, **reference})
    return found + _timed_triggers(replay.chosen.policy.floors)


def queries_and_thresholds(replay: Replay, *, has_fallback: bool) -> list[tuple[str, str]]:
    """Returns each query, with how much of its answer is one replica's.

    Where KEDA is given no fallback, a query with no data answers with the load of today's replicas.
    """
    policy = replay.chosen.policy
    found = []
    for signal in replay.signals:
        threshold = two_figures(signal.capacity * policy.target)
        query = signal.query if has_fallback else signal.or_else(threshold * replay.replicas_today)
        found.append((query, f"{threshold:g}"))
    if policy.remembers_peaks:
        signal = replay.signals[0]
        found.append((signal.recent_peak, f"{two_figures(signal.capacity / REMEMBERED_SHARE):g}"))
    return found


def two_figures(value: float) -> float:
    """Rounds down to two figures, so that a threshold is easy to read and does not change from scan to scan."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    # KEDA keeps thousandths.
    return max(0.001, round(math.floor(value / unit + 1e-9) * unit, 3))


def _name_for(service: Workload) -> str:
    """Returns a name that no other ScaledObject is likely to have, as the service's own name would be."""
    name = f"{service.name}-by-load"
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 6]}{fingerprint(service.key)[:6]}"


def _timed_triggers(floors: Sequence[TimedFloor]) -> list[dict[str, Any]]:
    found = []
    for floor in floors:
        start, end = (f"{minute % 60} {minute // 60} * * *" for minute in (floor.start, floor.end))
        metadata = {"timezone": "Etc/UTC", "start": start, "end": end, "desiredReplicas": str(floor.replicas)}
        found.append({"type": "cron", "metadata": metadata})
    return found
