"""Why a job waits, how to make room for it, and when a card may say that it starts."""

import pytest

from core.fleet.fit import fit
from core.miner.rules.pending import Pending, find_pending
from core.model.cluster.scheduling import PoolLimit, Unmodelled
from core.model.reasons import Reason
from core.model.waste.findings import Evidence, Finding
from core.placement.capacity import Obstacle
from core.placement.pending import Blocker, PendingQueue
from core.pricing.rates import UNKNOWN_MODEL
from core.sources.objects.scheduling import parse_pool_limit
from gpuwaste.settings import Settings
from tests.support import kinds
from tests.support.scheduling import GPU, inventory, node, pod

KARPENTER = {"karpenter.sh/nodepool": "gpu"}
TAINTED = {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}
ANTI = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}}


def service(name, gpus, on, **more):
    return pod(f"{name}-1", gpus, on, owner=("Deployment", name), **more)


def waiting(nodes, pods, idle=()):
    found = PendingQueue(inventory(nodes, pods)).explain(f"default/Pod/{name}" for name in idle)
    return {job.name: job for job in found}


@pytest.mark.parametrize(
    ("host", "job", "blocked_by"),
    [
        (node("a", 4), pod("job", 8), Reason(Obstacle.TOO_FEW_GPUS)),
        (node("a", 4, cpu="8"), pod("job", 1, cpu="16"), Reason(Obstacle.TOO_LITTLE, resource="CPU")),
        (node("a", 4, cpu="8"), pod("job", 1, cpu="7500m"), Reason(Obstacle.TOO_LITTLE_FREE, resource="CPU")),
        (
            node("a", 4, memory="8Gi"),
            pod("job", 1, memory="7.5Gi"),
            Reason(Obstacle.TOO_LITTLE_FREE, resource="memory"),
        ),
        (node("a", 4, pods=1), pod("job", 1), Reason(Obstacle.TOO_LITTLE_FREE, resource="room for pods")),
        (node("a", 4), pod("job", 4), Reason(Obstacle.TOO_FEW_GPUS_FREE)),
        (node("a", 4, **TAINTED), pod("job", 1), Reason(Obstacle.TAINTED, key="dedicated")),
        (node("a", 4, unschedulable=True), pod("job", 1), Reason(Obstacle.CORDONED)),
        (node("a", 4), pod("job", 1, nodeSelector={"zone": "b"}), Reason(Obstacle.NODE_SELECTOR)),
        (
            node("a", 7, resource="nvidia.com/mig-1g.10gb"),
            pod("job", 1),
            Reason(Obstacle.NO_SUCH_RESOURCE, resource=GPU),
        ),
    ],
)
def test_the_constraint_that_blocks_a_job_is_named(host, job, blocked_by):
    holder = pod("holder", 1 if "nvidia.com/gpu" in host["status"]["allocatable"] else 0, "a")
    assert waiting([host], [holder, job])["job"].blocked_by.facts == {"obstacle": blocked_by, "nodes": 1}


def test_a_job_that_would_fit_is_blocked_by_its_queue_or_by_what_is_not_modelled():
    gated = pod("gated", 1, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    jobs = waiting([node("a", 4)], [gated, pod("fussy", 1, affinity=ANTI)])
    assert jobs["gated"].blocked_by == Reason(Blocker.HELD, holder="Kueue")
    assert jobs["fussy"].blocked_by.kind is Blocker.PERHAPS_UNMODELLED
    assert kinds(jobs["fussy"].not_modelled) == [Unmodelled.POD_AFFINITY]


def test_free_gpus_on_many_nodes_are_called_fragmentation_and_the_cheapest_pod_is_moved():
    nodes = [node(name, 4) for name in "abc"]
    pods = [
        pod("old-1", 2, "a", owner=("Job", "old"), hours=30),
        pod("young-1", 2, "b", owner=("Job", "young"), hours=2),
        pod("bare", 2, "c"),
        pod("job", 4),
    ]
    job = waiting(nodes, pods)["job"]

    assert job.blocked_by == Reason(Blocker.FRAGMENTATION, free=6, most=2)
    assert [(move.pod, move.from_node, move.lost_gpu_hours) for move in job.plan.move] == [("young-1", "b", 4)]
    assert job.plan.move[0].to_node != "b"
    assert job.plan.lost_gpu_hours == 4


def test_releasing_what_is_idle_comes_before_moving_and_takes_no_more_than_is_needed():
    nodes = [node("a", 8), node("b", 4), node("c", 2)]
    idle = [pod("one", 1, "a"), pod("two", 1, "a"), pod("four", 4, "a"), pod("busy", 2, "a")]
    plan = waiting(nodes, [*idle, service("web", 1, "b"), pod("job", 4)], ["one", "two", "four"])["job"].plan
    assert (plan.release, plan.move) == (("default/four",), ())


def test_a_release_and_a_move_are_combined_where_neither_is_enough():
    pods = [pod("idle", 2, "a"), service("web", 2, "a"), pod("job", 4)]
    plan = waiting([node("a", 4), node("b", 2)], pods, ["idle"])["job"].plan
    assert (plan.release, [move.to_node for move in plan.move], plan.lost_gpu_hours) == (("default/idle",), ["b"], 0)


@pytest.mark.parametrize(
    "in_the_way",
    [
        [pod("bare", 2, "a")],
        [service("web", 2, "a", annotations={"gpu-waste/keep": "true"})],
        [service("web", 2, "a", annotations={"karpenter.sh/do-not-disrupt": "true"})],
        [service("web", 2, "a", nodeSelector={"zone": "a"})],
        [service("web", 2, "a", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])],
        [service("web", 3, "a")],
        [pod(f"rank-{n}", 1, "a", owner=("Job", "gang")) for n in range(2)],
    ],
    ids=["bare", "kept", "pinned", "selector", "volume", "too large", "gang"],
)
def test_a_pod_that_could_not_come_back_elsewhere_is_never_moved(in_the_way):
    nodes = [node("a", 4, labels={"zone": "a"}), node("b", 2)]
    assert waiting(nodes, [*in_the_way, pod("job", 4)])["job"].plan is None


def test_a_standby_is_not_released_and_no_job_is_told_to_release_itself():
    standby = service("standby", 1, "a")
    standby["metadata"]["labels"] = {"role": "standby"}
    pods = [standby, service("app", 1, "a"), pod("app-2", 1, owner=("Deployment", "app"))]
    cluster = inventory([node("a", 2)], pods)
    assert [job.plan for job in PendingQueue(cluster).explain(cluster.workloads)] == [None]


def test_two_pods_are_not_moved_to_the_same_free_gpu():
    pods = [service("one", 1, "a"), service("two", 1, "a"), pod("job", 2)]
    assert waiting([node("a", 2), node("b", 1)], pods)["job"].plan is None
    assert len(waiting([node("a", 2), node("b", 1), node("c", 1)], pods)["job"].plan.move) == 2


def test_a_gang_needs_room_for_every_pod():
    gang = [pod(f"rank-{n}", 2, owner=("Job", "gang")) for n in range(3)]
    nodes, holders = [node(name, 2) for name in "abc"], [pod("one", 1, "a"), pod("two", 1, "b")]

    job = waiting(nodes, [*holders, *gang], ["one", "two"])["gang"]
    assert (job.blocked_by.kind, job.blocked_by.facts["fitting"]) == (Blocker.ONLY_SOME_PODS_FIT, 1)
    assert sorted(job.plan.release) == ["default/one", "default/two"]
    assert waiting(nodes, [*holders, *gang], ["one"])["gang"].plan is None


def said_by_a_scan(nodes, pods, idle_gpus):
    """Of the pod `job`, when so many GPUs of the pod `idle` on the node `a` do nothing."""
    subject = {"namespace": "default", "name": "idle", "object_kind": "Pod", "node_pool": None, "team": None}
    figures = {"gpus": idle_gpus, "idle_gpus_by_node": {"a": idle_gpus}, "price": UNKNOWN_MODEL}
    waste = Finding(kind="idle", evidence=Evidence(summary=""), **subject, **figures)
    (pending,) = find_pending(inventory(nodes, pods), [waste], Settings())
    return pending.evidence.summary.facts["fit"]


FITS = Reason(Pending.FITS, would="would", idle=2)
NOWHERE = Reason(Pending.NO_IDLE_GPU)
TOO_LITTLE = Reason(Pending.TOO_FEW, idle=2)


@pytest.mark.parametrize(
    ("host", "job", "said"),
    [
        (node("a", 2), pod("job", 2), FITS),
        (node("a", 2), pod("job", 2, overhead={"ephemeral-storage": "0"}), FITS),
        (node("a", 2, cpu="1", pods=1), pod("job", 2), FITS),
        (node("a", 2, **TAINTED), pod("job", 2), NOWHERE),
        (node("a", 2, **TAINTED), pod("job", 2, tolerations=[{"key": "dedicated", "operator": "Exists"}]), FITS),
        (node("a", 2, unschedulable=True), pod("job", 2), NOWHERE),
        (node("a", 2), pod("job", 2, nodeSelector={"zone": "b"}), NOWHERE),
        (node("a", 2, cpu="8"), pod("job", 2, cpu="16"), TOO_LITTLE),
        (node("a", 2), pod("job", 3), TOO_LITTLE),
        (node("a", 3), pod("job", 3), Reason(Pending.FITS_WITH_FREE_GPUS, would="would", idle=2)),
        (node("a", 2), pod("job", 2, affinity=ANTI), Reason(Pending.FITS, would="may", idle=2)),
    ],
)
def test_a_scan_says_that_a_job_fits_in_idle_gpus_only_where_fit_would_release_them(host, job, said):
    pods = [pod("idle", 2, "a"), job]
    assert said_by_a_scan([host], pods, 2) == said
    assert bool(waiting([host], pods, ["idle"])["job"].plan) == (said not in (NOWHERE, TOO_LITTLE))


def test_spare_gpus_come_without_their_pods_cpu():
    nodes, holder = [node("a", 3, cpu="8")], pod("idle", 3, "a", cpu="6")
    assert said_by_a_scan(nodes, [holder, pod("job", 2, cpu="2")], 2) == FITS
    assert said_by_a_scan(nodes, [holder, pod("job", 2, cpu="4")], 2) == TOO_LITTLE


def started(nodes, pods):
    cluster = inventory(nodes, pods)
    idle = [w for w in cluster.workloads.values() if w.name.startswith("idle")]
    return PendingQueue(cluster).started_by(
        [(p.node, p.request.amounts) for w in idle for p in w.pods], [w.key for w in idle]
    )


def test_freeing_starts_the_job_that_the_scheduler_would_take_first():
    full = [pod("idle-1", 1, "a"), pod("idle-2", 1, "a")]
    jobs = [pod("huge", 4, hours=9), pod("old", 2, hours=5), pod("young", 1, hours=1)]
    start = started([node("a", 2)], [*full, *jobs])
    assert (start.job, start.waited_hours, start.unless) == ("default/old", 5, ())
    assert started([node("a", 2)], [*full, *jobs, pod("urgent", 1, hours=2, priority=9)]).job == "default/urgent"


@pytest.mark.parametrize(
    "jobs",
    [
        [pod("spread", 2)],
        [pod("hungry", 1, cpu="64")],
        [pod("elsewhere", 1, nodeSelector={"zone": "z"})],
        [pod("queued", 1, schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])],
        [pod("fussy", 1, affinity=ANTI)],
        [pod(f"rank-{n}", 1, owner=("Job", "gang")) for n in range(3)],
        [*(pod(f"rank-{n}", 1, owner=("Job", "gang"), hours=9) for n in range(3)), pod("behind", 1)],
    ],
    ids=lambda jobs: jobs[-1]["metadata"]["name"],
)
def test_no_start_is_claimed_where_it_might_not_happen(jobs):
    full = [pod(f"{what}-{on}", 1, on) for on in "ab" for what in ("idle", "busy")]
    assert started([node("a", 2), node("b", 2)], [*full, *jobs]) is None


@pytest.mark.parametrize(
    ("jobs", "enough"),
    [([pod("job", 2)], 2), ([pod("job", 8)], 8), ([pod(f"rank-{n}", 5, owner=("Job", "gang")) for n in range(2)], 10)],
    ids=["two", "a node", "two nodes"],
)
def test_it_says_how_few_of_the_idle_would_do(jobs, enough):
    idle = [pod(f"idle-{n}", 1, "abc"[n // 8]) for n in range(19)]
    cluster = inventory([node("a", 8, cpu="64"), node("b", 8, cpu="64"), node("c", 3)], [*idle, *jobs])
    freed = {w.key: [(p.node, p.request.amounts) for p in w.pods] for w in cluster.workloads.values() if w.pods}
    queue = PendingQueue(cluster)
    job = queue.started_by([one for pods in freed.values() for one in pods], freed)
    assert queue.enough_to_start(job, freed) == enough


def test_a_job_that_would_fit_already_is_not_started_by_freeing_more():
    assert started([node("a", 4)], [pod("idle", 1, "a"), pod("job", 1)]) is None


def growth(limits, pods=(), labels=KARPENTER, **settings):
    nodes = [node(name, 8, cpu="96", labels=labels) for name in "ab"]
    pool = fit(inventory(nodes, pods, limits, **settings), Settings(cpu="24"), GPU, 2, ()).sizes[0].pools[0]
    return pool.slots, pool.autoscaled, pool.growth_slots


def test_an_autoscaled_pool_shows_its_room_to_grow_beside_its_slots():
    limits = {"gpu": parse_pool_limit({"spec": {"limits": {"nvidia.com/gpu": 64, "cpu": "500"}}})}
    assert growth(limits) == (8, True, 12)  # CPU allows three more nodes
    assert growth(limits, [pod("agent", 0, "a", owner=("DaemonSet", "agent"))]) == (7, True, 9)
    assert growth({"gpu": PoolLimit(source="its NodePool")}) == (8, True, None)
    assert growth({}, labels={"cloud.google.com/gke-nodepool": "gpu"}, pool_max_nodes={"gpu": 3}) == (8, True, 4)
    assert growth({}, labels={"cloud.google.com/gke-nodepool": "gpu"}) == (8, False, 0)
