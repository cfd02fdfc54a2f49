"""Works out which devices are on which node, and which of them each pod may be using.

Where the metrics do not say, a pod is given every device that could be its own, so that doubt can only make it look
busier.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from core.model.cluster.history import NO_MEMORY_MIB
from core.model.cluster.inventory import Pod
from core.model.errors import GpuWasteError
from core.model.reasons import Reason, Wording
from core.sources.allocators.allocator import PodShare
from core.sources.hardware import IN_USE, Hardware
from core.sources.metrics.dialect import gpu_of
from core.sources.objects.types import ClusterObjects, Device, RawNode, RawPod


class Blind(Wording):
    """Why there is no telling what a pod's GPUs do."""

    NO_SAMPLES = "{exporter} has given no samples from {node} in the last 5 minutes"
    NOT_PLACED = "no GPU's metrics name it or its node {node}, though some name no node at all"
    NO_SLICE_SAMPLES = "{node} has no fresh samples that are true for a slice of a GPU, such as the profiling metrics"
    SOME_SILENT = "only {reporting} of the {expected} GPUs that {node} advertises report, and none of them names it"
    GPUS_NOT_COUNTED = (
        "no GPU's metrics name it, and {node} advertises {units:count unit} without a label or annotation that says on "
        "how many GPUs, so it may be on one that does not report"
    )


def hardware_by_node(objects: ClusterObjects, devices: Sequence[Device]) -> dict[str, Hardware]:
    """Returns every node that has GPUs, with the devices that are on it."""
    node_of_pod = {(pod.namespace, pod.name): pod.node for pod in objects.pods if pod.node}
    node_of_host = _nodes_of_hosts(objects, devices, node_of_pod)

    placed: dict[str, list[Device]] = defaultdict(list)
    unplaced_by_exporter: dict[frozenset[str], list[Device]] = defaultdict(list)
    for device in devices:
        # A node's own name goes first, since one address may stand for every exporter, as behind a Service.
        hosts = sorted(device.hosts, key=lambda host: (host not in objects.nodes, host))
        candidates = [*map(node_of_pod.get, device.holders), *map(node_of_host.get, hosts)]
        node = next((name for name in candidates if name in objects.nodes), None)
        if node:
            placed[node].append(device)
        else:
            unplaced_by_exporter[frozenset(device.hosts)].append(device)
    if not placed:
        raise GpuWasteError(
            f"None of the {len(devices)} GPUs in Prometheus is on a node or pod of this cluster, so nothing can be "
            "judged. Check that --prometheus and --kubeconfig lead to the same cluster."
        )

    nodes_in_use = set(node_of_pod.values())
    gpu_nodes = {
        name: raw for name, raw in objects.nodes.items() if raw.offered or placed[name] or name in nodes_in_use
    }
    empty_and_silent = {name: raw for name, raw in gpu_nodes.items() if name not in nodes_in_use and not placed[name]}
    placed |= _placed_by_elimination(empty_and_silent, unplaced_by_exporter.values())
    has_unplaced = sum(map(len, placed.values())) < len(devices)
    return {name: Hardware(raw, placed[name], objects.pods_on(name), has_unplaced) for name, raw in gpu_nodes.items()}


def _nodes_of_hosts(
    objects: ClusterObjects, devices: Sequence[Device], node_of_pod: Mapping[tuple[str, str], str]
) -> dict[str, str]:
    """Returns the node behind each name that a series may give for its host."""
    node_of_host = objects.exporter_nodes | {name: name for name in objects.nodes}
    # A GPU with a known holder shows where its exporter is, and with that where the exporter's free GPUs are.
    for device in devices:
        for holder in device.holders & node_of_pod.keys():
            _, holder_name = holder
            for host in device.hosts - {holder_name}:
                node_of_host.setdefault(host, node_of_pod[holder])
    return node_of_host


def _placed_by_elimination(nodes: Mapping[str, RawNode], exporters: Iterable[list[Device]]) -> dict[str, list[Device]]:
    """Places an exporter that names no known host, where only it and one node have that number and model of GPUs."""
    nodes_alike: dict[tuple[str, float], list[str]] = defaultdict(list)
    for name, raw in nodes.items():
        hardware = Hardware(raw, [])
        nodes_alike[hardware.model, hardware.gpus].append(name)

    exporters_alike: dict[tuple[str, float], list[list[Device]]] = defaultdict(list)
    for devices in exporters:
        hardware = Hardware(RawNode(), devices)
        exporters_alike[hardware.model, round(hardware.gpus, 9)].append(devices)

    placed = {}
    for shape, names in nodes_alike.items():
        if len(names) == 1 and len(exporters_alike[shape]) == 1:
            placed[names[0]] = exporters_alike[shape][0]
    return placed


def gpu_holder(pod: RawPod, hardware: Hardware, pods_on_node: Sequence[RawPod]) -> Pod | None:
    """Returns a running pod with the GPUs that it holds, or None if it turns out to have none."""
    shares = [allocator.share_of(pod, hardware) for allocator in hardware.allocators]
    units = sum(share.units for share in shares)
    if not units or not pod.node:
        return None
    gpus = sum(share.gpus for share in shares)
    takes_turns = any(share.shares_a_device for share in shares)

    devices = _devices_tied_to(pod, shares, hardware)
    is_named = len(devices) >= units
    if not is_named:
        others = [] if takes_turns else [other for other in pods_on_node if other is not pod]
        devices = _devices_not_held_by(others, hardware)
    is_exact = len(devices) == units
    return Pod(
        name=pod.name,
        node=pod.node,
        started=pod.since,
        units=units,
        gpus=gpus,
        devices=tuple(sorted(device.id for device in devices)),
        blind_because=None if devices else _why_blind(pod.node, hardware),
        exact=is_exact,
        named=is_named and not takes_turns,
        shared=gpus < units,
        takes_turns=takes_turns,
        recent_mean=min((device.recent_mean for device in devices), default=0),
        is_spinning=is_exact and gpus >= units and any(device.is_spinning for device in devices),
        sees_every_gpu=pod.sees_every_gpu,
        request=pod.request,
        images=pod.images,
        gpu_containers=pod.gpu_containers,
        service_account=pod.service_account,
    )


def _devices_tied_to(pod: RawPod, shares: Sequence[PodShare], hardware: Hardware) -> list[Device]:
    """Returns the devices that a pod's allocator says it is on, or else those whose metrics name it or its stand-in."""
    gpu_ids = {gpu_id.lower() for share in shares for gpu_id in share.gpu_ids}
    if assigned := [device for device in hardware.devices if gpu_of(device.id).lower() in gpu_ids]:
        return assigned
    stand_ins = {name for share in shares for name in share.held_through}
    named = {holder for device in hardware.devices for holder in device.holders}
    # If the metrics name only some of the stand-ins, the pod may be on the GPU of another.
    names = {(pod.namespace, pod.name), *(stand_ins if stand_ins <= named else ())}
    return [device for device in hardware.devices if device.holders & names]


def _why_blind(node: str, hardware: Hardware) -> Reason:
    if hardware.devices and (hardware.sharing_is_guessed or hardware.split_is_guessed):
        return Reason(Blind.GPUS_NOT_COUNTED, node=node, units=sum(hardware.raw.offered.values()))
    if hardware.devices:
        return Reason(Blind.SOME_SILENT, reporting=len(hardware.devices), expected=hardware.expected_devices, node=node)
    if hardware.is_partitioned:
        return Reason(Blind.NO_SLICE_SAMPLES, node=node)
    if hardware.may_report_unplaced:
        return Reason(Blind.NOT_PLACED, node=node)
    return Reason(Blind.NO_SAMPLES, exporter=hardware.exporter, node=node)


def _devices_not_held_by(others: Sequence[RawPod], hardware: Hardware) -> list[Device]:
    """Returns the devices that an unnamed pod could be on.

    With a silent device there are none, as it may be on that.
    """
    if not hardware.all_devices_report:
        return []
    names = {(other.namespace, other.name) for other in others}
    return [device for device in hardware.devices if not device.holders & names]


def count_free_gpus(hardware: Hardware, pods: Sequence[Pod], from_api: bool) -> float:
    """Returns how many of a node's GPUs no pod has requested, leaving out any that are in use all the same."""
    if not hardware.advertised and not from_api:
        return 0  # claims through DRA may be invisible
    free = hardware.gpus - sum(pod.gpus for pod in pods)
    if hardware.all_devices_report:
        unused = [device for device in _unheld_devices(hardware, pods) if not _is_in_use(device)]
        free = min(free, sum(hardware.size_of(device) for device in unused))
    elif hardware.time_sliced and pods:
        free = 0  # a free turn on a GPU that another pod uses is no free GPU
    return max(0, round(free, 9))


def count_gpus_used_unasked(hardware: Hardware, pods: Sequence[Pod]) -> float:
    """Returns how many of a node's GPUs work or hold memory, beyond those that its pods can account for."""
    held = {device for pod in pods if pod.exact or pod.takes_turns for device in pod.devices}
    in_use = [device for device in hardware.devices if device.id not in held and _is_in_use(device)]
    accounted_for = sum(pod.units if pod.takes_turns else pod.gpus for pod in pods if not pod.exact)
    return max(0, round(sum(hardware.size_of(device) for device in in_use) - accounted_for, 9))


def _is_in_use(device: Device) -> bool:
    """Whether a process holds memory on a device, or the device works."""
    if device.used_mib is None:
        return device.activity >= IN_USE
    return device.used_mib > NO_MEMORY_MIB or device.activity >= max(IN_USE, device.doubtful_level)


def _unheld_devices(hardware: Hardware, pods: Sequence[Pod]) -> list[Device]:
    """Returns the devices of a node that none of its pods is known to be on."""
    if hardware.time_sliced:
        pod_names = {pod.name for pod in pods}
        unnamed = [one for one in hardware.devices if pod_names.isdisjoint(name for _, name in one.holders)]
        if len(unnamed) < len(hardware.devices):
            # A shared GPU names one of its sharers. So if any does, those that name nobody are free.
            return unnamed
    held = {device for pod in pods if pod.exact or hardware.time_sliced for device in pod.devices}
    return [device for device in hardware.devices if device.id not in held]
