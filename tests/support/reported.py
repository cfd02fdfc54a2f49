"""Situations that people have met on real clusters, each in a namespace and a pool of its name, with the right answer.

Each kind of evidence has a case in which it speaks, beside one in which it must not. The levels are simulated.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from core.actions.sharing import SharingRefusal
from core.miner.measured import Unbelievable
from core.miner.power import PowerDoubt
from core.miner.rules.unallocated import FreeGpuDoubt
from core.miner.vetoes import Veto
from core.sources.attribution import Blind
from core.sources.out_of_reach import Unreached
from sandbox.cluster import Exporter, Node, Pod, between, busy, every, faulty, quiet, spinning, until
from tests.support.situations import (
    BUSY,
    EMPTY,
    QUIET,
    SMALL,
    WEEK,
    ZERO,
    cluster_of,
    member,
    node,
    notebook,
    owned,
    service,
    services,
)

EXPORTER = Exporter(("util", "engine", "tensor", "dram", "used", "free", "power"))
HAMI = {"nvidia.com/gpu": 1, "nvidia.com/gpucores": 25, "nvidia.com/gpumem-percentage": 25}
VOLCANO = {"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory": 40960, "volcano.sh/vgpu-cores": 30}
PROBES = busy(0.001, 70000)


@dataclass
class Reported:
    pods: list[Pod]
    kind: str | None = None
    hours: float = 0
    action: str = "leave_alone"
    because: object = None
    """The kind of reason for which it is unjudged if it has no finding, or else for which its action is refused."""
    nodes: list[Node] = field(default_factory=list)
    series: tuple[Callable, ...] = ()
    """Each adds series to a store, given the store and the case's name."""
    needs_the_api: bool = False


def of_pods(metric, values, **labels):
    def add(store, name):
        for pod in store.cluster.pods:
            if pod.namespace == name and pod.ended is None:
                store.add_series(metric, {"namespace": name, "pod": pod.name, **labels}, values, min(176, pod.age))

    return add


def counter(metric, per_hour, **labels):
    """`per_hour` is a number, or a function of the hours before the end."""

    def totals(ago):
        return 40 + np.floor(
            np.cumsum(np.broadcast_to(per_hour(ago) if callable(per_hour) else per_hour, ago.shape)) / 30
        )

    return of_pods(metric, totals, **labels)


def cpu(cores):
    def seconds(ago):
        return 3600 * (cores(ago) if callable(cores) else cores)

    return counter("container_cpu_usage_seconds_total", seconds, container="main")


def gpus_of(store, name):
    return [row["metric"] for row in store.query(f'group by (UUID) (DCGM_FI_DEV_FB_USED{{Hostname="{name}-0"}})')]


def capped_at(watts):
    return lambda store, name: store.add_series("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", gpus_of(store, name)[0], watts)


def energy(frozen_from=0, frozen_to=0, watts=66):
    def joules(ago):
        return 1e9 + np.cumsum(np.where((ago < frozen_from) & (ago >= frozen_to), 0, watts * 120e3))

    return lambda store, name: store.add_series("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", gpus_of(store, name)[0], joules)


def hami_monitor(**percent_by_pod):
    def add(store, name):
        for pod, percent in percent_by_pod.items():
            holder = {"exported_namespace": name, "exported_pod": f"{pod}-5d9c7b6f4-x7k2p"}
            labels = {"device_uuid": gpus_of(store, name)[0]["UUID"], **holder}
            store.add_series("hami_container_device_utilization_ratio", labels, percent)

    return add


def on_hami(*activities, **node_more):
    pods = [service(one, name=f"svc{n}", limits=HAMI) for n, one in enumerate(activities)]
    return {"pods": pods, "nodes": [node(replicas=10, **{"has_gpu_labels": False} | node_more)]}


def on_kai(activity):
    group = {"runai-gpu-group": "one"}
    fraction = {"limits": {}, "annotations": {"gpu-fraction": "0.5"}, "labels": group}
    reservation = Pod("kai-resource-reservation", "reservation", [activity], "0", labels=group)
    return [reservation, service(name="svc0", **fraction), service(name="svc1", **fraction)]


def on_amd(*activities):
    pods = [service(one, name=f"svc{n}", limits={"amd.com/gpu": 1}) for n, one in enumerate(activities)]
    labels = {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM"}
    return {
        "pods": pods,
        "nodes": [node(len(pods), advertises={"amd.com/gpu": len(pods)}, has_gpu_labels=False, labels=labels)],
    }


def blind_to(activity, when=None):
    for signal in ("util", "engine", "tensor", "dram"):
        activity = faulty(activity, signal, 0, when)
    return activity


def with_env(gpus=1, **variables):
    env = [{"name": name, "value": value} for name, value in variables.items()]
    resources = {"limits": {"nvidia.com/gpu": gpus}}
    return {"containers": [{"name": "main", "image": "x", "env": env, "resources": resources}]}


def ranks(*activities):
    return [owned(*activities, by=["PyTorchJob"])]


def first_stream(store, name):
    labels = {"namespace": name, "pod": "app-5d9c7b6f4-x7k2p", "is_streaming": "true"}
    store.add_series("sglang:num_requests_total", labels, 1, hours=2)


def restarts(container="main"):
    return counter("kube_pod_container_status_restarts_total", 10, container=container)


HUNG = until(20, BUSY, then=spinning())
SEES_ALL = with_env(NVIDIA_VISIBLE_DEVICES="all")
LOADS = every(0.1, 0.02, 0, busy(0.05, 14000))
NO_METRICS = {"blind": (500, 0)}

POWER = {
    "energy-rises": Reported([service(QUIET)], "idle", WEEK, ZERO, series=(energy(),)),
    "energy-stands-still": Reported([service(QUIET)], because=PowerDoubt.FROZEN, series=(energy(100),)),
    "energy-stood-still-once": Reported([service(QUIET)], "idle", WEEK - 39, ZERO, series=(energy(60, 20),)),
    "counter-drops-to-zero": Reported([service(blind_to(BUSY, (90, 0)))], because=PowerDoubt.DRAWS_AS_AT_WORK),
    "counter-was-always-zero": Reported(
        [service(blind_to(BUSY))], because=PowerDoubt.DRAWS_AS_AT_WORK, nodes=[node(model="L4")]
    ),
    "counter-drops-under-light-work": Reported(
        [service(blind_to(until(150, EMPTY, then=busy(0.3)), (90, 0)))], because=PowerDoubt.DRAWS_AS_AT_WORK
    ),
    "spare-gpu-draws-power": Reported([service(BUSY, blind_to(BUSY))], because=PowerDoubt.DRAWS_AS_AT_WORK),
    "counter-drops-at-half-power": Reported(
        [service(blind_to(busy(0.5), (90, 0)))], because=PowerDoubt.DRAWS_AS_AT_WORK
    ),
    "memory-reads-zero-too": Reported([service(faulty(EMPTY, "power", 380))], because=PowerDoubt.DRAWS_AS_AT_WORK),
    "only-energy-shows-work": Reported(
        [service(QUIET)], because=PowerDoubt.DRAWS_AS_AT_WORK, series=(energy(watts=380),)
    ),
    "draws-its-whole-cap": Reported(
        [service(faulty(QUIET, "power", 220))], because=PowerDoubt.DRAWS_AS_AT_WORK, series=(capped_at(225),)
    ),
    "slices-stuck-at-zero": Reported(
        [service(faulty(QUIET, "power", 380))],
        because=PowerDoubt.DRAWS_AS_AT_WORK,
        nodes=[node(mig="mixed", advertises={"nvidia.com/mig-1g.10gb": 1})],
    ),
    "power-fell-with-the-work": Reported([service(until(90, BUSY))], "idle", 90, ZERO),
}
REQUESTS_AND_CPU = {
    **{
        f"serves-{server}": Reported(
            [service(QUIET)], "idle", WEEK, because=Veto.ANSWERS_REQUESTS, series=(counter(metric, 5),)
        )
        for server, metric in {
            "vllm": "vllm:request_success_total",
            "sglang": "sglang:num_requests_total",
            "tgi": "tgi_request_count",
            "triton": "nv_inference_request_success",
        }.items()
    },
    "requests-ended-with-the-work": Reported(
        [service(until(90, BUSY))],
        "idle",
        90,
        ZERO,
        series=(counter("tgi_request_count", lambda ago: np.where(ago >= 90, 900, 0)), cpu(0.02)),
    ),
    "works-its-cpu": Reported([service(QUIET)], "idle", WEEK, because=Veto.WORKS_ITS_CPU, series=(cpu(3),)),
    "notebook-works-its-cpu": Reported([notebook(QUIET)], "idle", WEEK, because=Veto.WORKS_ITS_CPU, series=(cpu(1),)),
    "notebook-worked-its-cpu-yesterday": Reported(
        [notebook(QUIET)], "idle", WEEK, "cull_idle_notebook", series=(cpu(lambda ago: np.where(ago > 20, 2, 0.01)),)
    ),
}
NODE_AND_INTENT = {
    "works-on-another-gpu": Reported(
        [service(QUIET, spec=SEES_ALL), service(BUSY, name="other")],
        "idle",
        WEEK,
        because=Veto.MAY_USE_ANOTHER_GPU,
        needs_the_api=True,
    ),
    "sees-only-quiet-gpus": Reported(
        [service(QUIET, spec=SEES_ALL), service(QUIET, name="other")], "idle", 2 * WEEK, ZERO
    ),
    "headroom": Reported([service(EMPTY, image="registry.example/pause:3.10")], "idle", WEEK, because=Veto.HEADROOM),
    "unrequested-memory": Reported([], because=Unreached.USED_UNASKED, nodes=[node(squatters={0: QUIET})]),
    "unrequested-nightly": Reported(
        [],
        because=FreeGpuDoubt.WORKS_UNASKED,
        nodes=[node(squatters={0: faulty(every(24, 2, 14), "used", 0)})],
    ),
    "unrequested-memory-daily": Reported(
        [],
        because=FreeGpuDoubt.WORKS_UNASKED,
        nodes=[node(squatters={0: between(46, 38, QUIET, otherwise=between(22, 14, QUIET, otherwise=EMPTY))})],
    ),
    "free-gpu-draws-power": Reported(
        [], because=FreeGpuDoubt.DRAWS_POWER, nodes=[node(squatters={0: faulty(EMPTY, "power", 380)})]
    ),
    "small-free-gpu-runs-warm": Reported(
        [],
        "unallocated",
        WEEK,
        "release_empty_nodes",
        nodes=[node(model="T4", squatters={0: faulty(EMPTY, "power", 60)})],
    ),
    "free-gpu-is-frozen": Reported([], because=FreeGpuDoubt.FROZEN, nodes=[node()], series=(energy(100),)),
    "unseen-node-with-a-suspect": Reported(
        [service(limits={}, spec={"containers": [SEES_ALL["containers"][0] | {"resources": {}}]})],
        because=Unreached.MAY_BE_USED_UNASKED,
        nodes=[node(**NO_METRICS)],
        needs_the_api=True,
    ),
    "mirrored-headroom": Reported(
        [service(EMPTY, image="rancher/mirrored-pause:3.6")], "idle", WEEK, because=Veto.HEADROOM
    ),
    "spare-beside-another-gpu": Reported(
        [service(BUSY, EMPTY, spec=with_env(2, NVIDIA_VISIBLE_DEVICES="all")), service(BUSY, name="other")],
        "oversized",
        WEEK,
        because=Veto.MAY_USE_ANOTHER_GPU,
        needs_the_api=True,
    ),
    "unrequested-long-ago": Reported(
        [], "unallocated", 100, "release_empty_nodes", nodes=[node(squatters={0: until(100, every(24, 2, 100), EMPTY)})]
    ),
    "requested-nightly": Reported(
        [owned(BUSY, by=["Job"], name=f"run-{day}", age=24 * day + 16, ended=24 * day + 14) for day in range(4)],
        "unallocated",
        14,
        "release_empty_nodes",
        nodes=[node()],
    ),
}
LOOKS_BUSY = {
    "hung": Reported(ranks(HUNG, HUNG), "stalled", 40),
    "hung-with-a-quiet-rank": Reported(ranks(HUNG, HUNG, until(20, BUSY)), "stalled", 60),
    "hung-server": Reported([service(HUNG)], "stalled", 20),
    "hung-server-is-still-called": Reported([service(HUNG)], "stalled", 20, series=(counter("tgi_request_count", 60),)),
    "checkpoint-barrier": Reported(ranks(*[until(0.6, BUSY, then=spinning())] * 2)),
    "waits-for-a-working-rank": Reported(ranks(HUNG, BUSY)),
    "double-precision": Reported(ranks(faulty(busy(1), "tensor", 0))),
    "profiling-stuck-at-zero": Reported(ranks(faulty(spinning(), "engine", 0))),
    "still-memory-at-full-power": Reported(ranks(faulty(spinning(), "power", 380))),
    "only-probes": Reported([service(PROBES)], "idle", WEEK, ZERO, series=(counter("sglang:num_requests_total", 0),)),
    "probes-and-a-request": Reported(
        [service(PROBES)], "underutilized", series=(counter("sglang:num_requests_total", 0.5),)
    ),
    "probes-and-a-first-stream": Reported(
        [service(PROBES)], "underutilized", series=(counter("sglang:num_requests_total", 0), first_stream)
    ),
    "slight-work-with-no-counters": Reported([service(PROBES)], "underutilized"),
    "slight-work-on-another-server": Reported(
        [service(PROBES)], "underutilized", series=(counter("vllm:request_success_total", 0),)
    ),
    "crash-loop": Reported([service(LOADS)], "stalled", WEEK, series=(restarts(),)),
    "sidecar-crash-loop": Reported([service(LOADS)], "underutilized", series=(restarts("log-shipper"),)),
    "workers-linger": Reported(
        [owned(BUSY, by=["RayCluster"]), owned(until(100, BUSY), by=["RayCluster"], name="app-b4n8q")], "oversized", 100
    ),
    "replica-for-the-weekly-peak": Reported([service(BUSY), service(every(72, 2, 50), suffix="b4n8q")]),
    "off-each-night": Reported(
        [member(QUIET, age=24 * day + 3, ended=24 * day - 9 if day else None) for day in range(8)], "idle", 84, ZERO
    ),
}
FRACTIONS = {
    "hami-all-quiet": Reported(kind="idle", hours=WEEK, action=ZERO, **on_hami(*[quiet(1000)] * 4)),
    "hami-under-the-operator": Reported(
        kind="idle",
        hours=WEEK / 2,
        action=ZERO,
        **on_hami(QUIET, QUIET, has_gpu_labels=True, labels={"nvidia.com/gpu.replicas": "1"}),
    ),
    "hami-one-works": Reported(**on_hami(QUIET, BUSY)),
    "hami-monitored": Reported(
        kind="idle", hours=WEEK / 4, action=ZERO, series=(hami_monitor(svc0=0, svc1=25),), **on_hami(QUIET, BUSY)
    ),
    "hami-monitor-sees-nothing": Reported(series=(hami_monitor(svc0=0, svc1=0),), **on_hami(QUIET, BUSY)),
    "kai-quiet": Reported(on_kai(QUIET), "idle", WEEK, ZERO, nodes=[node()]),
    "kai-busy": Reported(on_kai(BUSY), nodes=[node()]),
    "kai-has-no-sharers": Reported(on_kai(QUIET)[:1], because=Unreached.NO_SHARERS, nodes=[node()], needs_the_api=True),
    "volcano-quiet": Reported(
        [service(QUIET, limits=VOLCANO)],
        "idle",
        WEEK / 2,
        ZERO,
        nodes=[node(replicas=10, advertises={"volcano.sh/vgpu-number": 10}, has_gpu_labels=False)],
    ),
}
AMD = {
    "amd-idle": Reported(kind="idle", hours=WEEK, action=ZERO, **on_amd(QUIET, BUSY)),
    "amd-false-zero": Reported(because=PowerDoubt.DRAWS_AS_AT_WORK, **on_amd(blind_to(BUSY))),
    "amd-rests-at-15": Reported(kind="idle", hours=WEEK, action=ZERO, **on_amd(faulty(quiet(280), "util", 15))),
    "amd-15-with-a-model": Reported(because=Unbelievable.RESTING_LEVEL, **on_amd(faulty(QUIET, "util", 15))),
    "amd-is-not-shared": Reported(
        kind="underutilized",
        because=SharingRefusal.OTHER_PLUGIN,
        **on_amd(*[between(50, 49, busy(0.4, 1200), SMALL)] * 2),
    ),
}
OUT_OF_REACH = {
    "tpu": Reported(
        [service(limits={"google.com/tpu": 4})],
        because=Unreached.UNKNOWN_RESOURCE,
        nodes=[node(advertises={"google.com/tpu": 4}, has_gpu_labels=False, **NO_METRICS)],
    ),
    "unknown-sharing": Reported(
        [service(limits={"acme.io/slots": 2})],
        because=Unreached.UNKNOWN_IN_USE,
        nodes=[node(advertises={"nvidia.com/gpu": 1, "acme.io/slots": 8})],
    ),
    "named-like-a-network": Reported(
        [service(limits={"acme.io/default": 2})],
        because=Unreached.UNKNOWN_IN_USE,
        nodes=[node(advertises={"nvidia.com/gpu": 1, "acme.io/default": 8})],
    ),
    "network-resource": Reported(
        [service(limits={"vpc.amazonaws.com/efa": 1})],
        "unallocated",
        WEEK,
        "release_empty_nodes",
        nodes=[node(advertises={"nvidia.com/gpu": 1, "vpc.amazonaws.com/efa": 4})],
    ),
    "passed-through": Reported(
        [],
        because=Unreached.VIRTUAL_MACHINES,
        nodes=[node(advertises={}, labels={"nvidia.com/gpu.workload.config": "vm-passthrough"}, **NO_METRICS)],
    ),
    "no-device-plugin": Reported([], because=Unreached.NOT_ADVERTISED, nodes=[node(8, advertises={}, **NO_METRICS)]),
    "one-withdrawn": Reported(services(3, BUSY), because=Unreached.WITHDRAWN, nodes=[node(4, withdrawn=1)]),
    "all-withdrawn": Reported([], because=Unreached.WITHDRAWN, nodes=[node(2, withdrawn=2)]),
    "no-exporter": Reported([service(QUIET)], because=Blind.NO_SAMPLES, nodes=[node(**NO_METRICS)]),
    "no-profiling-on-slices": Reported(
        [service(QUIET)],
        because=Blind.NO_SLICE_SAMPLES,
        nodes=[node(mig="mixed", advertises={"nvidia.com/mig-1g.10gb": 1}, **NO_METRICS)],
    ),
}
REPORTED = POWER | REQUESTS_AND_CPU | NODE_AND_INTENT | LOOKS_BUSY | FRACTIONS | AMD | OUT_OF_REACH

AMD_NAMES = {
    "DCGM_FI_DEV_GPU_UTIL": "amd_gpu_gfx_activity",
    "DCGM_FI_DEV_FB_USED": "amd_gpu_used_vram",
    "DCGM_FI_DEV_FB_FREE": "amd_gpu_free_vram",
    "DCGM_FI_DEV_POWER_USAGE": "amd_gpu_power_usage",
}


def as_each_vendor_writes_it(labels):
    """AMD's nodes get its exporter's names, and DCGM names no pod where the GPUs are virtual."""
    host = labels.get("Hostname", "")
    if re.match("hami|volcano", host):
        return {name: value for name, value in labels.items() if not name.startswith("exported_")}
    if not host.startswith("amd"):
        return labels
    holder = {"namespace": labels.get("exported_namespace", ""), "pod": labels.get("exported_pod", "")}
    name = AMD_NAMES.get(labels["__name__"], f"unread_{labels['__name__']}")
    return {"__name__": name, "hostname": host, "gpu_id": labels["gpu"], "gpu_partition_id": "0", **holder}


def cluster_with(cases, **installation):
    cluster = cluster_of(cases, exporter=EXPORTER, relabel=as_each_vendor_writes_it, **installation)
    for n, pod in enumerate(cluster.pods):
        if pod.name == "reservation":
            cluster.pods[n] = replace(pod, namespace="kai-resource-reservation", name=f"reservation-{pod.namespace}")
    return cluster
