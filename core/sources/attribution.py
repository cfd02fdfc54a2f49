"""Which devices are on which node, and which of them each pod may be using.

Where DCGM does not say, a pod is given every device that could be its own, so that doubt can
only make it look busier.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from core.model.cluster.inventory import Pod
from core.model.errors import GpuWasteError
from core.sources.hardware import IN_USE, Hardware
from core.sources.metrics.devices import Device
from core.sources.objects.types import ClusterObjects, RawNode, RawPod


def hardware_by_node(objects: ClusterObjects, devices: Sequence[Device]) -> dict[str, Hardware]:
    pod_nodes = {(pod.namespace, pod.name): pod.node for pod in objects.pods if pod.node}
    host_nodes = {**objects.exporter_nodes, **{name: name for name in objects.nodes}}
    for device in devices:  # a held card places the exporter, and with it the node's free cards
        for holder in device.holders & pod_nodes.keys():
            for host in device.hosts - host_nodes.keys() - {holder[1]}:
                host_nodes[host] = pod_nodes[holder]
    placed: dict[str, list[Device]] = defaultdict(list)
    strays: dict[frozenset[str], list[Device]] = defaultdict(list)
    for device in devices:
        nodes = [pod_nodes.get(h) for h in device.holders] + [
            # A node's own name first: one address may stand for every exporter, as behind a Service.
            host_nodes.get(host)
            for host in sorted(device.hosts, key=lambda host: (host not in objects.nodes, host))
        ]
        if node := next((node for node in nodes if node in objects.nodes), None):
            placed[node].append(device)
        else:
            strays[frozenset(device.hosts)].append(device)
    if not placed:
        raise GpuWasteError(
            f"None of the {len(devices)} GPUs in Prometheus is on a node or pod of this cluster, so nothing can be "
            "judged. Check that --prometheus and --kubeconfig lead to the same cluster."
        )
    used = set(pod_nodes.values())
    unused = {name: raw for name, raw in objects.nodes.items() if raw.offered and name not in used and not placed[name]}
    placed |= _by_elimination(unused, list(strays.values()))
    return {
        name: Hardware(raw, placed[name])
        for name, raw in objects.nodes.items()
        if raw.offered or placed[name] or name in used
    }


def _by_elimination(nodes: Mapping[str, RawNode], exporters: list[list[Device]]) -> dict[str, list[Device]]:
    """An exporter that names no known host is on the one empty node with such cards, if it alone has them too."""
    alike: dict[tuple[str, float], tuple[list[str], list[list[Device]]]] = defaultdict(lambda: ([], []))
    for name, raw in nodes.items():
        hardware = Hardware(raw, [])
        alike[hardware.model, hardware.gpus][0].append(name)
    for devices in exporters:
        hardware = Hardware(RawNode(), devices)
        alike[hardware.model, round(hardware.gpus, 9)][1].append(devices)
    return {names[0]: found[0] for names, found in alike.values() if len(names) == len(found) == 1}


def holding(pod: RawPod, hardware: Hardware, neighbours: Sequence[RawPod]) -> Pod | None:
    """None for a pod whose DRA claims turn out not to be for GPUs."""
    named = [device for device in hardware.devices if (pod.namespace, pod.name) in device.holders]
    claimed = pod.claimed if pod.claimed is not None else 0 if pod.requests else len(named)
    units = round(sum(pod.requests.values())) + math.ceil(claimed)
    if not units or not pod.node:
        return None
    shares_device = claimed % 1 > 0 or any(hardware.replicas(resource) > 1 for resource in pod.requests)
    devices = named if len(named) >= units else _candidates(pod, hardware, neighbours, shares_device)
    exact = len(devices) == units
    per_claim = min(map(hardware.size_of, named), default=1)
    gpus = sum(amount * hardware.share(resource) for resource, amount in pod.requests.items()) + claimed * per_claim
    return Pod(
        name=pod.name,
        node=pod.node,
        started=pod.since,
        units=units,
        gpus=gpus,
        devices=tuple(sorted(device.id for device in devices)),
        exact=exact,
        named=len(named) >= units and not shares_device,
        shared=gpus < units,
        recent_mean=min((device.recent_mean for device in devices), default=0),
        request=pod.request,
        images=pod.images,
        service_account=pod.service_account,
    )


def _candidates(pod: RawPod, hardware: Hardware, neighbours: Sequence[RawPod], shares_device: bool) -> list[Device]:
    if not hardware.all_devices_report:
        return []
    others = set() if shares_device else {(p.namespace, p.name) for p in neighbours if p is not pod}
    return [device for device in hardware.devices if not device.holders & others]


def free_gpus(hardware: Hardware, pods: Sequence[Pod], from_api: bool) -> float:
    if not hardware.advertised and not from_api:
        return 0  # claims through DRA may be invisible
    free = hardware.gpus - sum(pod.gpus for pod in pods)
    if hardware.all_devices_report:
        held = {device for pod in pods if pod.exact or hardware.time_sliced for device in pod.devices}
        spare = [d for d in hardware.devices if d.id not in held and d.activity < IN_USE]
        named = {pod.name for pod in pods}
        if hardware.time_sliced and any(name in named for d in hardware.devices for _, name in d.holders):
            # An unnamed sharer is on a card that names another, so the cards that name nobody are free.
            spare = [d for d in hardware.devices if d.activity < IN_USE and not named & {n for _, n in d.holders}]
        free = min(free, sum(map(hardware.size_of, spare)))
    elif hardware.time_sliced and pods:
        free = 0  # a free replica of a card that another pod uses is no free GPU
    return max(0, round(free, 9))
