"""Things that happen on GPU clusters, each in a namespace and a pool of its name, with the right answer.

The signal levels are simulated.
"""

from dataclasses import dataclass, field, replace
from math import nan

from sandbox.cluster import Cluster, Namespace, Node, Pod, between, busy, every, faulty, quiet, until
from sandbox.cluster import notebook as hub_notebook
from tests.support import replica

WEEK = 168
QUIET, BUSY, EMPTY, SMALL = quiet(), busy(), quiet(memory=0), busy(0.04, 1200)
KEEP = {"gpu-waste/keep": "true"}


@dataclass
class Situation:
    pods: list[Pod]
    kind: str | None = None
    hours: float | None = None
    action: str = "leave_alone"
    nodes: list[Node] = field(default_factory=list)
    """By default one node, with as many cards as its pods hold."""
    needs: tuple[str, ...] = ()
    """Signals without which it has no right answer."""
    unjudged: bool = False


def node(cards=1, **more):
    return Node("", "", cards, **more)


def service(*gpus, name="app", on="0", **more):
    return replica("", name, gpus, on, **more)


def services(count, activity):
    return [service(activity, name=f"svc{n}") for n in range(count)]


def notebook(activity, **more):
    return hub_notebook("", "user-1", [activity], "0", **more)


def owned(*gpus, by, name="app-x7k2p", on="0", **more):
    return Pod("", name, gpus, on, [(kind, "app") if isinstance(kind, str) else kind for kind in by], **more)


def member(activity, **more):
    return owned(activity, by=["StatefulSet"], name="app-0", **more)


def run(activity, stamp, **more):
    return owned(activity, by=[("Job", f"app-{stamp}"), "CronJob"], name=f"app-{stamp}-x7k2p", **more)


def spoilt(activity):
    for hours_ago, signal, value in (
        (150, "util", 1980),
        (90, "util", 4294967295),
        (60, "engine", 140737488355328),
        (30, "engine", nan),
        (20, "used", 9223372036854775792),
        (2, "util", 2147483632),
    ):
        activity = faulty(activity, signal, value, (hours_ago + 0.04, hours_ago))
    return activity


def stuck(activity, *signals):
    for signal in signals:
        activity = faulty(activity, signal, 0)
    return activity


CULL, ZERO = "cull_idle_notebook", "scale_to_zero"
LATE_START = until(0, between(50, 44.5, QUIET, BUSY))

IDLE = {
    "notebook-abandoned": Situation([notebook(QUIET)], "idle", WEEK, CULL),
    "notebook-left-at-lunch": Situation([notebook(until(6, BUSY), age=9)], "idle", 6, CULL),
    "notebook-under-kubeflow": Situation(
        [owned(QUIET, by=["StatefulSet", "Notebook"], name="app-0")], "idle", WEEK, CULL
    ),
    "notebook-beside-training": Situation([notebook(QUIET), service(BUSY)], "idle", WEEK, CULL),
    "service-forgotten": Situation([service(QUIET), service(QUIET, suffix="b4n8q")], "idle", 2 * WEEK, ZERO),
    "service-quiet-for-a-day": Situation([service(until(24, BUSY))], "idle", 24),
    "service-left-its-rhythm": Situation([service(every(24, 2, 100))], "idle", 100, ZERO),
    "service-on-standby": Situation([service(QUIET, labels={"role": "standby"})], "idle", WEEK),
    "bare-pod": Situation([owned(QUIET, by=[])], "idle", WEEK),
    "ray-cluster": Situation([owned(QUIET, by=["RayCluster"])], "idle", WEEK, ZERO),
    "garbage-is-not-work": Situation([service(spoilt(QUIET))], "idle", WEEK, ZERO),
    "garbage-just-now": Situation(
        [service(faulty(faulty(QUIET, "util", 19800, (0.02, 0)), "engine", nan, (0.02, 0)))], "idle", WEEK, ZERO
    ),
    "gap-is-not-counted": Situation([service(QUIET)], "idle", WEEK - 50, ZERO, [node(blind=(100, 50))]),
    "gap-delays-scaling": Situation([service(until(80, BUSY))], "idle", 30, nodes=[node(blind=(70, 20))]),
}
WORKING = {
    "training": Situation([owned(*[BUSY] * 4, by=["PyTorchJob"])]),
    "notebook-just-started": Situation([notebook(QUIET, age=0.2)], nodes=[node(age=0.3)], unjudged=True),
    "quiet-for-three-hours": Situation([service(until(3.5, BUSY))]),
    "two-minute-burst": Situation([service(between(2.41, 2.37, BUSY))], "underutilized", 0),
    "every-night": Situation([service(every(24, 1, 20))], "underutilized", 0),
    "twice-a-week": Situation([service(every(84, 2, 80))], "underutilized", 0),
    "lightly-twice-a-week": Situation([service(every(84, 2, 80, SMALL))], "underutilized", 0),
    "a-few-milliseconds": Situation([service(busy(0.002, 1200))], "underutilized", 0, needs=("engine",)),
    "profiling-stuck": Situation([service(stuck(BUSY, "engine", "sm", "tensor"))], needs=("util",)),
    "utilisation-stuck": Situation([service(stuck(BUSY, "util"))], needs=("engine",)),
    "only-tensors-show-it": Situation([owned(stuck(BUSY, "util", "engine", "sm"), by=["Job"])], needs=("tensor",)),
    "encoding-video": Situation([service(faulty(QUIET, "enc", 60))], needs=("enc",)),
    "decoding-video": Situation([service(faulty(QUIET, "dec", 30))], needs=("dec",)),
    "garbage-hides-no-work": Situation([service(spoilt(busy(0.3)))]),
    "exporter-down": Situation([service(until(80, BUSY))], nodes=[node(blind=(72, 0))], unjudged=True),
    "exporter-just-back": Situation([service(until(60, BUSY))], nodes=[node(blind=(60, 1))], unjudged=True),
    "one-replica-unseen": Situation(
        [service(QUIET), service(BUSY, suffix="b4n8q", on="1")], nodes=[node(), node(blind=(500, 0))], unjudged=True
    ),
    "kept-pod": Situation([notebook(QUIET, annotations=KEEP)]),
    "kept-owner": Situation([service(QUIET, owner_annotations=KEEP)]),
}
HISTORY = {
    "rollout-keeps-the-spell": Situation(
        [service(QUIET, rollout="6c8b5d7f9", ended=2), service(QUIET, age=2)], "idle", WEEK, ZERO
    ),
    "rollout-keeps-the-rhythm": Situation(
        [service(every(24, 1, 14), rollout="6c8b5d7f9", ended=10), service(QUIET, age=10)], "underutilized", 0
    ),
    "rollout-after-work": Situation([service(BUSY, rollout="6c8b5d7f9", ended=1), service(QUIET, age=1)]),
    "many-rollouts": Situation(
        [
            service(QUIET, rollout=f"6c8b5d7f{letter}", age=30 * n + 30, ended=30 * n or None)
            for n, letter in enumerate("bcdfgh")
        ],
        "idle",
        WEEK,
        ZERO,
    ),
    "similar-name-is-not-history": Situation(
        [service(QUIET, name="app-canary", ended=6), service(QUIET, age=6)], "idle", 6
    ),
    "reused-name-starts-afresh": Situation([notebook(QUIET, ended=1.1), notebook(QUIET, age=1)], unjudged=True),
    "previous-holder-was-busy": Situation(
        [owned(BUSY, by=["Job"], ended=30.3), notebook(QUIET, age=30.3)], "idle", 30.3, CULL
    ),
    "previous-holder-is-no-rhythm": Situation(
        [owned(BUSY, by=["Job"], ended=150.3), service(between(81, 80, BUSY), age=150.3)], "idle", 80, ZERO
    ),
    "second-gpu-worked-before-the-rollout": Situation(
        [service(BUSY, every(24, 2, 14), rollout="6c8b5d7f9", ended=10), service(BUSY, EMPTY, age=10)]
    ),
    "second-gpu-was-always-spare": Situation(
        [service(BUSY, EMPTY, rollout="6c8b5d7f9", ended=10), service(BUSY, EMPTY, age=10)],
        "oversized",
        WEEK,
        "shrink_gpu_request",
    ),
    "member-restarted": Situation([member(QUIET, ended=2.1), member(QUIET, age=2)], "idle", WEEK, ZERO),
    "member-back-after-days": Situation([member(QUIET, ended=50), member(QUIET, age=1)], unjudged=True),
    "cron-run-starts-slowly": Situation(
        [run(LATE_START, 29000000, age=56, ended=40), run(until(4.5, BUSY), 29002880, age=8)], needs=("owners",)
    ),
    "cron-run-hangs": Situation(
        [run(BUSY, 29000000, age=56, ended=52), run(until(6, BUSY), 29002880, age=8)], "stalled", 6
    ),
}
OTHER_WASTE = {
    "job-stalled": Situation([owned(EMPTY, EMPTY, by=["PyTorchJob"], age=20)], "stalled", 40, nodes=[node(2, age=20)]),
    "job-starved": Situation([owned(busy(0.025), by=["Job"], age=30)], "stalled", 30, nodes=[node(age=30)]),
    "workflow-stalled": Situation([owned(until(9, BUSY), by=["Workflow"])], "stalled", 9),
    "spare-gpus": Situation([service(BUSY, EMPTY, EMPTY)], "oversized", 2 * WEEK, "shrink_gpu_request"),
    "spare-gpu-holds-memory": Situation([service(BUSY, QUIET)], "oversized", WEEK),
    "spare-gpu-in-a-job": Situation([owned(BUSY, EMPTY, by=["Job"])], "oversized", WEEK),
    "spare-replica": Situation([service(BUSY), service(QUIET, suffix="b4n8q")], "oversized", WEEK),
    "small-on-l4": Situation(
        services(4, SMALL), "underutilized", 3 * WEEK, "time_slice_node_pool", [node(4, model="L4")]
    ),
    "small-on-a100": Situation(services(4, SMALL), "underutilized", 3 * WEEK, "mig_partition_node_pool"),
    "small-beside-training": Situation([*services(2, SMALL), owned(BUSY, by=["Job"])], "underutilized", WEEK),
    "small-where-a-job-just-ran": Situation(
        [*services(2, SMALL), owned(BUSY, by=["Job"], name="job-x7k2p", age=3, ended=0.5)],
        "underutilized",
        WEEK,
        nodes=[node(3)],
        needs=("owners",),
    ),
    "small-with-a-large-model": Situation(services(2, busy(0.04, 70000)), "underutilized", 0),
    "node-empty": Situation([], "unallocated", 8 * WEEK, "release_empty_nodes", [node(8)]),
    "node-partly-used": Situation([service(BUSY)], "unallocated", 3 * WEEK, nodes=[node(4)]),
    "node-just-joined": Situation([], nodes=[node(8, age=0.5)]),
    "job-finished": Situation(
        [owned(BUSY, BUSY, by=["Job"], ended=30, phase="Succeeded")],
        "unallocated",
        60,
        "release_empty_nodes",
        [node(2)],
    ),
    "job-waiting": Situation([owned(BUSY, by=["Job"], on=None, age=3), service(BUSY, name="other")], "pending", 0),
}
SHARED_CARDS = {
    "mig-mixed": Situation(
        [service(QUIET), *services(6, BUSY)], "idle", WEEK / 7, ZERO, [node(mig="mixed")], needs=("engine",)
    ),
    "mig-single": Situation(
        [service(QUIET), *services(6, BUSY)], "idle", WEEK / 7, ZERO, [node(mig="single")], needs=("engine",)
    ),
    "mig-free": Situation(
        services(3, BUSY), "unallocated", WEEK * 4 / 7, nodes=[node(mig="single")], needs=("engine",)
    ),
    "sliced-one-works": Situation([*services(3, QUIET), service(BUSY, age=190)], nodes=[node(model="L4", replicas=4)]),
    "sliced-all-quiet": Situation(services(4, quiet(1000)), "idle", WEEK, ZERO, [node(model="L4", replicas=4)]),
    "sliced-half-taken": Situation(services(2, BUSY), nodes=[node(model="L4", replicas=4)]),
}
SITUATIONS = IDLE | WORKING | HISTORY | OTHER_WASTE | SHARED_CARDS


def cluster_of(situations, **installation):
    cluster = Cluster(interval=120, **installation)
    for name, situation in situations.items():
        held = sum(len(pod.gpus) for pod in situation.pods if pod.node and pod.ended is None)
        nodes = situation.nodes or [node(held)]
        cluster.nodes += [replace(one, name=f"{name}-{n}", pool=name) for n, one in enumerate(nodes)]
        cluster.pods += [
            replace(pod, namespace=name, node=pod.node and f"{name}-{pod.node}", pool=name) for pod in situation.pods
        ]
        cluster.namespaces.append(Namespace(name, f"team-{name}"))
    return cluster
