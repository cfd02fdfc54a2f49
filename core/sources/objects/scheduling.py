"""What the scheduler reads in a pod's spec and in a node, as the API server serialises them."""

import math
from collections.abc import Iterator
from functools import lru_cache

from kubernetes.utils import parse_quantity

from core.model.cluster.scheduling import (
    CORDON,
    CPU,
    MEMORY,
    NODE_NAME,
    NOT_READY,
    PODS,
    VOLUMES,
    LabelRequirement,
    PlacementRules,
    PodRequest,
    PoolLimit,
    Taint,
    Toleration,
    metric_label_name,
)
from core.model.trees import dig, list_at
from core.sources.objects.api_server import Json
from core.sources.objects.types import Tags, effective_requests

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
KUEUE_GATE = "kueue.x-k8s.io/"


def amounts(resources: Json | None) -> dict[str, float]:
    return {metric_label_name(name): _amount(name, quantity) for name, quantity in (resources or {}).items()}


@lru_cache(maxsize=4096)
def _amount(name: str, quantity: str) -> float:
    return float(math.ceil(parse_quantity(quantity) * (1000 if name == CPU else 1)))


def requested(spec: Json) -> dict[str, float]:
    def of(holder: Json) -> dict[str, float]:
        resources = holder.get("resources") or {}
        return amounts(resources.get("limits")) | amounts(resources.get("requests"))

    init = [(of(c), c.get("restartPolicy") == "Always") for c in spec.get("initContainers") or ()]
    total = effective_requests(map(of, spec.get("containers") or ()), init)
    total |= {name: n for name, n in amounts(dig(spec, "resources", "requests")).items() if name in (CPU, MEMORY)}
    for name, amount in amounts(spec.get("overhead")).items():
        total[name] = total.get(name, 0) + amount
    return total | {PODS: 1}


def request(spec: Json, *, is_queued: bool = False) -> PodRequest:
    gates = [gate["name"] for gate in spec.get("schedulingGates") or ()]
    is_queued = is_queued or any(gate.startswith(KUEUE_GATE) for gate in gates)
    terms = list_at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    return PodRequest(
        amounts=tuple(sorted(requested(spec).items())),
        rules=PlacementRules(
            selector=Tags(spec.get("nodeSelector")).terms,
            affinity=tuple(tuple(_terms(term)) for term in terms),
            tolerations=tuple(map(Toleration.model_validate, spec.get("tolerations") or ())),
        ),
        priority=spec.get("priority") or 0,
        unmodelled=tuple(name for name, applies in _unmodelled(spec).items() if applies),
        held_by="Kueue" if is_queued else next((f"the scheduling gate {gate}" for gate in gates), None),
    )


def term(expression: Json, key: str | None = None) -> LabelRequirement:
    values = expression.get("values") or ()
    return LabelRequirement(
        key=key or metric_label_name(expression["key"]), operator=expression["operator"], values=values
    )


def _terms(selector: Json) -> Iterator[LabelRequirement]:
    yield from map(term, selector.get("matchExpressions") or ())
    yield from (term(field, NODE_NAME) for field in selector.get("matchFields") or ())


def _unmodelled(spec: Json) -> dict[str, object]:
    spreads = spec.get("topologySpreadConstraints") or ()
    return {
        "its affinity to other pods": any(
            dig(spec, "affinity", k, REQUIRED) for k in ("podAffinity", "podAntiAffinity")
        ),
        "its topology spread": any(spread.get("whenUnsatisfiable") == "DoNotSchedule" for spread in spreads),
        "its host ports": any(p.get("hostPort") for c in spec.get("containers") or () for p in c.get("ports") or ()),
        "its resource claims": spec.get("resourceClaims"),
        "its own scheduler": spec.get("schedulerName") not in (None, "default-scheduler"),
        VOLUMES: any(volume.keys() & {"persistentVolumeClaim", "ephemeral"} for volume in spec.get("volumes") or ()),
    }


def taints(node: Json) -> list[Taint]:
    """A controller adds the taints for a cordon and for a failed node a moment later, so they are added here."""
    is_down = any(c["type"] == "Ready" and c["status"] != "True" for c in list_at(node, "status", "conditions"))
    implied = {CORDON: dig(node, "spec", "unschedulable"), NOT_READY: is_down}
    stated = map(Taint.model_validate, list_at(node, "spec", "taints"))
    return [*(Taint(key=key) for key, applies in implied.items() if applies), *stated]


def pool_limit(pool: Json) -> PoolLimit:
    """Of a Karpenter NodePool. One with a fixed number of replicas grows no further."""
    replicas = dig(pool, "spec", "replicas")
    limits = amounts(dig(pool, "spec", "limits")) | ({} if replicas is None else {"nodes": replicas})
    return PoolLimit(source="its NodePool", amounts=limits, used=amounts(dig(pool, "status", "resources")))
