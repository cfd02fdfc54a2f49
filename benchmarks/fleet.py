"""A simulated fleet of any size: the same team of forty GPUs, over and over, with pods that come and go."""

from collections.abc import Iterator

from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, StateMetrics, busy, every, notebook, until

TEAM_GPUS = 40
IDLE_NOTEBOOKS = 4
WEEK = 168
JOB_SLOTS = 8
SERVICES = 6
# One in five short-lived pods belongs to a service, whose history a scan has to follow through them.
SERVICE_SHARE = 0.2
# Never read when there is API access, and leaving them out saves much of the loading time.
UNREAD = (
    "kube_pod_info",
    "kube_pod_created",
    "kube_pod_start_time",
    "kube_pod_status_scheduled_time",
    "kube_pod_container_resource_limits",
    "kube_job_owner",
    "kube_replicaset_owner",
)


def team(number: int, short_lived: int, interval: int) -> Cluster:
    """Returns one team's 40 GPUs as a cluster, with about `short_lived` pods that ended during the week.

    16 GPUs train, 8 run short jobs, 8 are in notebooks, 6 are in small services, and 2 are free.
    """
    name = f"team{number}"
    nodes = [Node(f"{name}-{n}", name, cards=8) for n in range(5)]
    training = [Pod(name, f"train{n}-0", [busy()] * 8, nodes[n].name, [("PyTorchJob", f"train{n}")]) for n in range(2)]
    left = [notebook(name, f"left{n}", [until(30, busy())], nodes[2].name) for n in range(IDLE_NOTEBOOKS)]
    daily = [notebook(name, f"daily{n}", [every(24, 3, 10)], nodes[2].name) for n in range(4)]
    jobs = _jobs(name, nodes[3].name, round(short_lived * (1 - SERVICE_SHARE) / JOB_SLOTS))
    services = _services(name, nodes[4].name, round(short_lived * SERVICE_SHARE / SERVICES))
    return Cluster(
        nodes,
        [*training, *left, *daily, *jobs, *services],
        [Namespace(name, name)],
        Exporter(signals=("util", "engine", "enc", "dec", "used", "free")),
        StateMetrics(drop=UNREAD),
        interval=interval,
    )


def _jobs(namespace: str, node: str, each: int) -> Iterator[Pod]:
    for slot in range(JOB_SLOTS):
        for turn, (age, ended) in enumerate(_turns(each)):
            job = f"job{slot}x{turn}"
            yield Pod(namespace, f"{job}-x7k2p", [busy()], node, [("Job", job)], age=age, ended=ended)


def _services(namespace: str, node: str, each: int) -> Iterator[Pod]:
    for n in range(SERVICES):
        service = f"svc{n}"
        for turn, (age, ended) in enumerate(_turns(each)):
            owners = [("ReplicaSet", f"{service}-5d9c{turn}"), ("Deployment", service)]
            pod = f"{owners[0][1]}-x7k2p"
            yield Pod(namespace, pod, [busy(0.04, 1200)], node, owners, age=age, ended=ended)


def _turns(ended: int) -> list[tuple[float, float | None]]:
    """Returns the age and the end of each of a series of pods that follow one another through the week.

    So many of them have `ended`, and one more still runs.
    """
    length = WEEK / (ended + 1)
    return [((n + 1) * length, n * length or None) for n in range(ended, -1, -1)]
