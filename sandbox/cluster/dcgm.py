"""The series that dcgm-exporter would have produced for a simulated cluster."""

import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sandbox.cluster.activity import SIGNALS, Activity, Mask, Probe, Readings, quiet, within
from sandbox.cluster.description import CONTAINER, MIG_PROFILE, MIG_SLICES, Exporter, Node, Pod
from sandbox.cluster.inventory import Inventory
from sandbox.cluster.series import Labels, Series, Timeline

METRICS = {
    "util": "DCGM_FI_DEV_GPU_UTIL",
    "engine": "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
    "sm": "DCGM_FI_PROF_SM_ACTIVE",
    "tensor": "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    "dram": "DCGM_FI_PROF_DRAM_ACTIVE",
    "enc": "DCGM_FI_DEV_ENC_UTIL",
    "dec": "DCGM_FI_DEV_DEC_UTIL",
    "used": "DCGM_FI_DEV_FB_USED",
    "free": "DCGM_FI_DEV_FB_FREE",
    "temp": "DCGM_FI_DEV_GPU_TEMP",
    "power": "DCGM_FI_DEV_POWER_USAGE",
}
# dcgm-exporter 4.9.0's names, each with the factor from the old unit to the new.
NEW_METRICS = {
    "util": ("DCGM_FI_DEV_GPU_UTIL_RATIO", 1 / 100),
    "engine": ("DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO", 1),
    "sm": ("DCGM_FI_PROF_SM_UTIL_RATIO", 1),
    "tensor": ("DCGM_FI_PROF_TENSOR_UTIL_RATIO", 1),
    "dram": ("DCGM_FI_PROF_DRAM_UTIL_RATIO", 1),
    "enc": ("DCGM_FI_DEV_ENC_UTIL_RATIO", 1 / 100),
    "dec": ("DCGM_FI_DEV_DEC_UTIL_RATIO", 1 / 100),
    "used": ("DCGM_FI_DEV_FB_USED_BYTES", 2**20),
    "free": ("DCGM_FI_DEV_FB_FREE_BYTES", 2**20),
    "power": ("DCGM_FI_DEV_BOARD_POWER_WATTS", 1),
}
ABSENT_UNDER_MIG = ("util", "enc", "dec")
FULL_SCALE = {"util": 100, "enc": 100, "dec": 100, "engine": 1, "sm": 1, "tensor": 1, "dram": 1}
HOLDER_LABELS = {
    "exported_pod": ("exported_namespace", "exported_pod", "exported_container"),
    "pod": ("namespace", "pod", "container"),
    "pod_name": ("pod_namespace", "pod_name", "container_name"),
}
NO_PROCESS = quiet(memory=0)


@dataclass(frozen=True)
class Tenant:
    """A pod that holds a device, what it does there, and the moments at which it is alive."""

    pod: Pod
    activity: Activity
    alive: Mask


def gpu_series(inventory: Inventory, exporter: Exporter, timeline: Timeline) -> Iterator[Series]:
    """Yields dcgm-exporter's series for every device in the cluster."""
    for node in inventory.nodes.values():
        scraped = timeline.lifetime(node.age, node.ended)
        if node.blind:
            scraped &= ~within(timeline.hours_ago, *node.blind)
        for device in range(node.devices):
            tenants = list(_tenants(inventory, node, device, timeline))
            readings = _read(node, device, tenants, timeline)
            for holder, present in _attribute(tenants, exporter, scraped):
                for labels in _copies(_device_labels(node, device, exporter) | holder, exporter):
                    yield from _export(readings, labels, present, exporter, timeline)


def _tenants(inventory: Inventory, node: Node, device: int, timeline: Timeline) -> Iterator[Tenant]:
    for pod in inventory.pods:
        if pod.node != node.name:
            continue
        for activity, slot in zip(pod.gpus, inventory.slots[pod], strict=True):
            # The device plugin spreads time-sliced pods over the GPUs before it doubles up.
            if slot % node.devices == device:
                doing = activity if pod.live_phase == "Running" else NO_PROCESS
                yield Tenant(pod, doing, timeline.lifetime(pod.age, pod.ended))


def _read(node: Node, device: int, tenants: list[Tenant], timeline: Timeline) -> Readings:
    """Returns the device's readings, which are the total of whatever runs on it."""
    noise = np.random.default_rng(zlib.crc32(f"{node.name}/{device}".encode()))
    probe = Probe(timeline.hours_ago, node.device_memory, node.card.watts, noise)
    total = node.squatters.get(device, NO_PROCESS)(probe)
    held = np.zeros(len(timeline.seconds), dtype=bool)
    for tenant in tenants:
        own = tenant.activity(probe)
        together = _add(total, own)
        for signal in SIGNALS:
            # A sole tenant's readings are passed on untouched, faults included.
            total[signal] = np.select(
                [tenant.alive & held, tenant.alive], [together[signal], own[signal]], total[signal]
            )
        held |= tenant.alive
    return {key: total[key] for key in SIGNALS if not (node.mig and key in ABSENT_UNDER_MIG)}


def _add(present: Readings, joining: Readings) -> Readings:
    """Returns the readings of a device on which `joining` runs beside `present`, capped at what the device can give."""
    work = {signal: np.minimum(present[signal] + joining[signal], top) for signal, top in FULL_SCALE.items()}
    taken = np.minimum(joining["used"], present["free"])
    heat = {signal: np.maximum(present[signal], joining[signal]) for signal in ("temp", "power")}
    return work | heat | {"used": present["used"] + taken, "free": present["free"] - taken}


def _attribute(tenants: list[Tenant], exporter: Exporter, scraped: Mask) -> Iterator[tuple[Labels, Mask]]:
    """Yields the labels of each pod that the exporter names as a device's holder, and the moments when it does.

    Of the pods that share a device, it names only one. The last item has no labels, for when it names nobody.
    """
    unnamed = scraped
    if exporter.holder:
        for tenant in tenants:
            names = (tenant.pod.namespace, tenant.pod.name, CONTAINER)
            yield dict(zip(HOLDER_LABELS[exporter.holder], names, strict=True)), unnamed & tenant.alive
            unnamed = unnamed & ~tenant.alive
    yield {}, unnamed


def gpu_uuid(node: str, index: int) -> str:
    """Returns the id that the exporter gives one of a node's GPUs."""
    return f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'{node}/{index}')}"


def _device_labels(node: Node, device: int, exporter: Exporter) -> Labels:
    gpu, mig_slice = divmod(device, MIG_SLICES) if node.mig else (device, None)
    exporter_pod = f"nvidia-dcgm-exporter-{zlib.crc32(node.name.encode()):08x}"
    labels = {
        "uuid" if exporter.holder == "pod_name" else "UUID": gpu_uuid(node.name, gpu),
        "gpu": str(gpu),
        "device": f"nvidia{gpu}",
        "modelName": node.card.name,
        "Hostname": node.name,
        # Added by scraping: these describe the exporter, not the GPU's holder.
        "job": "nvidia-dcgm-exporter",
        "instance": f"{exporter_pod}:9400",
        "namespace": "gpu-operator",
        "pod": exporter_pod,
        "container": "nvidia-dcgm-exporter",
    }
    if mig_slice is not None:
        labels |= {"GPU_I_ID": str(mig_slice + 7), "GPU_I_PROFILE": MIG_PROFILE}  # ids do not start at 0
    return labels


def _copies(labels: Labels, exporter: Exporter) -> list[Labels]:
    """Returns one set of labels for each Prometheus replica that writes the series."""
    if exporter.copies == 1:
        return [labels]
    return [labels | {"prometheus_replica": f"prometheus-{copy}"} for copy in range(exporter.copies)]


def _export(
    readings: Readings, labels: Labels, present: Mask, exporter: Exporter, timeline: Timeline
) -> Iterator[Series]:
    """Yields a series for each exported signal, under its newer name and unit from the time of any upgrade."""
    for signal in readings.keys() & exporter.signals:
        as_before = present
        if exporter.renamed_since is not None and signal in NEW_METRICS:
            metric, factor = NEW_METRICS[signal]
            upgraded = timeline.lifetime(exporter.renamed_since)
            yield Series(metric, labels, present & upgraded, readings[signal] * factor)
            as_before = present & ~upgraded
        yield Series(METRICS[signal], labels, as_before, readings[signal])
