"""Parses what the scheduler reads in a pod's spec and in a node, as the API server serialises them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from core.model.base import replace
from core.model.cluster.scheduling import (
    CORDON,
    CPU,
    HELD_BY_KUEUE,
    MEMORY,
    NODE_NAME,
    NOT_READY,
    PODS,
    PlacementRules,
    PodRequest,
    PoolLimit,
    Taint,
    Toleration,
    Unmodelled,
)
from core.model.cluster.selectors import LabelRequirement, metric_label_name, requiring
from core.model.trees import dig, list_at, mapping_at
from core.sources.allocators import gpus_among, manifest_name, with_manifest_names
from core.sources.objects.types import Json

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
KUEUE_GATE = "kueue.x-k8s.io/"


class InitContainer(NamedTuple):
    requests: Mapping[str, float]
    is_sidecar: bool
    """Whether it goes on running beside the later ones and the main containers."""


def effective_requests(containers: Sequence[Mapping[str, float]], init: Sequence[InitContainer]) -> dict[str, float]:
    """Returns what the scheduler reserves for a pod.

    That is the larger of its containers plus its sidecars, and the peak while its init containers run one by one.
    """
    resources = {name for requests in [*containers, *(one.requests for one in init)] for name in requests}
    totals = {}
    for resource in resources:
        sidecars = 0.0
        init_peak = 0.0
        for container in init:
            amount = container.requests.get(resource, 0)
            init_peak = max(init_peak, sidecars + amount)
            if container.is_sidecar:
                sidecars += amount
        running = sidecars + sum(requests.get(resource, 0) for requests in containers)
        totals[resource] = max(init_peak, running)
    return {resource: amount for resource, amount in totals.items() if amount}


def pod_request(amounts: Mapping[str, float], rules: PlacementRules, unmodelled: Iterable[Unmodelled]) -> PodRequest:
    """Makes a pod's request from amounts that are spelt as kube-state-metrics spells them."""
    return PodRequest(
        amounts=tuple(sorted(with_manifest_names(amounts).items())),
        gpu_resources=frozenset(map(manifest_name, gpus_among(amounts))),
        rules=rules,
        unmodelled=tuple(unmodelled),
    )


def parse_amounts(resources: Json | None) -> dict[str, float]:
    """Parses a list of resources into numbers, with the names spelt as kube-state-metrics spells them."""
    return {metric_label_name(name): _parse_amount(name, quantity) for name, quantity in (resources or {}).items()}


@lru_cache(maxsize=4096)
def _parse_amount(name: str, quantity: str) -> float:
    from kubernetes.utils import parse_quantity  # slow to import, and not needed without the API

    scale = 1000 if name == CPU else 1
    return float(math.ceil(parse_quantity(quantity) * scale))


def container_amounts(container: Json) -> dict[str, float]:
    """Returns what one container asks for. A limit stands for a request that is not given."""
    limits = parse_amounts(dig(container, "resources", "limits"))
    return limits | parse_amounts(dig(container, "resources", "requests"))


def requested_amounts(spec: Json) -> dict[str, float]:
    """Returns all that a pod takes of its node, its overhead and its place among the node's pods included."""
    init = []
    for container in list_at(spec, "initContainers"):
        init.append(InitContainer(container_amounts(container), container.get("restartPolicy") == "Always"))
    total = effective_requests([container_amounts(container) for container in list_at(spec, "containers")], init)

    for name, amount in parse_amounts(dig(spec, "resources", "requests")).items():
        if name in (CPU, MEMORY):  # a pod may state these for all its containers together
            total[name] = amount
    for name, amount in parse_amounts(spec.get("overhead")).items():
        total[name] = total.get(name, 0) + amount
    total[PODS] = 1
    return total


def parse_pod_request(spec: Json, *, is_queued: bool = False) -> PodRequest:
    """Returns all that a pod's spec asks of the scheduler. `is_queued` says that Kueue holds it back."""
    affinity_terms = list_at(spec, "affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms")
    rules = PlacementRules(
        selector=requiring(mapping_at(spec, "nodeSelector")),
        affinity=tuple(_parse_affinity_term(term) for term in affinity_terms),
        tolerations=tuple(Toleration.model_validate(toleration) for toleration in list_at(spec, "tolerations")),
    )
    gates = [gate["name"] for gate in list_at(spec, "schedulingGates")]
    held_by = None
    if is_queued or any(gate.startswith(KUEUE_GATE) for gate in gates):
        held_by = HELD_BY_KUEUE
    elif gates:
        held_by = f"the scheduling gate {gates[0]}"
    request = pod_request(requested_amounts(spec), rules, _unmodelled_constraints(spec))
    return replace(request, priority=spec.get("priority") or 0, held_by=held_by)


def _parse_affinity_term(term: Json) -> tuple[LabelRequirement, ...]:
    requirements = [LabelRequirement.from_expression(one) for one in list_at(term, "matchExpressions")]
    for expression in list_at(term, "matchFields"):
        requirements.append(replace(LabelRequirement.from_expression(expression), key=NODE_NAME))
    return tuple(requirements)


def _unmodelled_constraints(spec: Json) -> Iterator[Unmodelled]:
    if dig(spec, "affinity", "podAffinity", REQUIRED) or dig(spec, "affinity", "podAntiAffinity", REQUIRED):
        yield Unmodelled.POD_AFFINITY
    if any(one.get("whenUnsatisfiable") == "DoNotSchedule" for one in list_at(spec, "topologySpreadConstraints")):
        yield Unmodelled.TOPOLOGY_SPREAD
    if any(port.get("hostPort") for container in list_at(spec, "containers") for port in list_at(container, "ports")):
        yield Unmodelled.HOST_PORTS
    if spec.get("resourceClaims"):
        yield Unmodelled.RESOURCE_CLAIMS
    if spec.get("schedulerName") not in (None, "default-scheduler"):
        yield Unmodelled.OWN_SCHEDULER
    if any("persistentVolumeClaim" in volume or "ephemeral" in volume for volume in list_at(spec, "volumes")):
        yield Unmodelled.VOLUMES


def parse_taints(node: Json) -> list[Taint]:
    """Returns a node's taints, with those for a cordon and a failure, which a controller only adds a moment later."""
    taints = []
    if dig(node, "spec", "unschedulable"):
        taints.append(Taint(key=CORDON))
    if any(one["type"] == "Ready" and one["status"] != "True" for one in list_at(node, "status", "conditions")):
        taints.append(Taint(key=NOT_READY))
    return taints + [Taint.model_validate(taint) for taint in list_at(node, "spec", "taints")]


def parse_pool_limit(pool: Json) -> PoolLimit:
    """Returns the limits of a Karpenter NodePool. One with a fixed number of replicas grows no further."""
    limits = with_manifest_names(parse_amounts(dig(pool, "spec", "limits")))
    replicas = dig(pool, "spec", "replicas")
    if replicas is not None:
        limits["nodes"] = replicas
    used = with_manifest_names(parse_amounts(dig(pool, "status", "resources")))
    return PoolLimit(source="its NodePool", amounts=limits, used=used)
