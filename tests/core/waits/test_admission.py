"""The webhook's verdicts, on simulated nodes."""

from dataclasses import replace

import pytest

from core.model.cluster.scheduling import PoolLimit
from core.model.fleet.waits import Calibration, Forecast
from core.sources.allocators import USUAL_GPU_RESOURCE
from core.sources.objects.scheduling import parse_pod_request
from core.waits.admission.policy import AdmissionPolicy, AdmissionReason
from core.waits.admission.review import submission_of
from gpuwaste.settings import Settings
from tests.support.admission import owned, review, workload
from tests.support.scheduling import GPU, container, inventory, node, pod

PRIORITIES = {"": 0, "high": 1000, "spare": -5}
QUEUED = {"kueue.x-k8s.io/queue-name": "batch"}
TAINT = {"key": "reserved", "effect": "NoSchedule"}
MIG = "nvidia.com/mig-1g.10gb"


def machine(name="a", gpus=8, pool="own", labels=None, **more):
    return node(name, gpus, labels={"pool": pool, "nvidia.com/gpu.product": "A100"} | (labels or {}), **more)


def verdict(item, nodes=None, taken=0, pods=(), old=None, limits=None, forecaster=lambda *_: None, **settings):
    """By default the cluster is one node of eight GPUs, of which `taken` are."""
    settings["pool_label"] = "pool"
    pods = [*pods, *[pod("holder", taken, "a")] * bool(taken)]
    cluster = inventory([machine()] if nodes is None else nodes, pods, limits, **settings)
    if not (demand := submission_of(review(item, old), parse_pod_request, PRIORITIES, USUAL_GPU_RESOURCE)):
        return None
    demand = replace(demand, pool=next((t.values[0] for t in demand.request.rules.selector if t.key == "pool"), None))
    return AdmissionPolicy(cluster, Settings(**settings)).verdict(demand, forecaster)


def reason(*arguments, **more):
    found = verdict(*arguments, **more)
    return found and found.reason


def foretelling(probability):
    figures = {"threshold_seconds": 120, "median_seconds": 1800, "p90_seconds": 7200, "as_of": 0}
    return lambda *_: Forecast(probability=probability, basis="model", calibration=Calibration(), **figures)


@pytest.mark.parametrize("kind", ["Pod", "Job", "Deployment", "StatefulSet"])
def test_what_fits_hears_nothing_and_what_does_not_is_told_what_is_free(kind):
    assert verdict(workload(kind, 2), taken=6) is None
    found = verdict(workload(kind, 4), taken=6, pods=[pod("waits", 8)])
    assert found.warnings == [
        "gpuwaste: No room for a pod of 4 GPUs now (too few GPUs free): 2 GPUs free, 1 workload waiting."
    ]
    assert (found.is_denied, found.free_gpus, found.queue_length) == (False, 2, 1)


def test_every_pod_that_runs_at_once_needs_room():
    assert "only 2 of 3 pods of 4 GPUs" in verdict(workload("Deployment", 4, own={"replicas": 3})).warnings[0]
    assert reason(workload("Job", 4, own={"parallelism": 3})) is AdmissionReason.NO_ROOM
    assert reason(workload("Job", 4, own={"parallelism": 3, "completions": 2})) is None
    assert reason(workload("Job", 4, own={"parallelism": 1, "completions": 9})) is None


def test_only_those_that_wait_for_the_same_nodes_are_its_queue():
    nodes, waiting = [machine(), machine("b", 1, "small")], [pod("waits", 1, nodeSelector={"pool": "small"})]
    found = verdict(workload("Pod", 4), nodes, 7, waiting)
    assert (found.queue_length, found.free_gpus) == (0, 1)


@pytest.mark.parametrize(
    ("item", "why"),
    [
        (workload("Job", 9), "a pod of 9 GPUs: too few GPUs in all (1 node)"),
        (workload("CronJob", 9), "too few GPUs in all"),
        (workload("Pod", 0, initContainers=[container(9, name="a")]), "too few GPUs in all"),
        (workload("Pod", containers=[container(1, memory="1Ti")]), "too little memory in all"),
        (workload("Pod", containers=[container(1, resource=MIG)]), f"no {MIG}"),
        (workload("Pod", nodeSelector={"zone": "z"}), "outside its node selector"),
    ],
)
def test_what_no_node_can_ever_fit_is_told_why_and_is_not_denied(item, why):
    found = verdict(item, taken=8, enforce=True)
    assert (found.reason, found.is_denied) == (AdmissionReason.NEVER_FITS, False)
    assert found.warnings[0].startswith("gpuwaste: No node can ever fit")
    assert why in found.warnings[0]


def test_a_cordoned_node_comes_back_and_a_reserved_one_does_not():
    assert "now (cordoned): 0 GPUs free" in verdict(workload("Pod"), [machine(unschedulable=True)]).warnings[0]
    assert reason(workload("Pod"), [machine(taints=[TAINT])]) is AdmissionReason.NEVER_FITS


def test_tolerations_that_are_added_later_are_not_missed():
    tainted = [machine(taints=[TAINT | {"key": GPU}])]
    assert (reason(workload("Job"), tainted), reason(workload("Pod"), tainted)) == (None, AdmissionReason.NEVER_FITS)
    assert reason(workload("Job", labels=QUEUED), [machine(taints=[TAINT])]) is None


GROWING = [
    {"nodes": [machine(labels={"karpenter.sh/nodepool": "own"})]},
    {"nodes": [machine(labels={"eks.amazonaws.com/nodegroup": "own"})]},
    {"nodes": [machine(labels={"cloud.google.com/gke-nodepool": "own"})]},
    {"nodes": [machine(labels={"kubernetes.azure.com/agentpool": "own"})]},
    {"nodes": [machine(labels={"node.kubernetes.io/instance-type": "p4d.24xlarge"})]},
    {"pool_max_nodes": {"own": 1}},
    {"pool_max_nodes": {"at-zero": 4}},
    {"limits": {"at-zero": PoolLimit(source="its NodePool")}},
]


@pytest.mark.parametrize("cluster", GROWING)
def test_where_a_node_may_yet_come_nothing_is_denied_or_called_hopeless(cluster):
    found = verdict(workload("Pod"), taken=8, enforce=True, **cluster)
    assert (found.reason, found.warnings[-1]) == (
        AdmissionReason.NO_ROOM,
        "gpuwaste: An autoscaler may add a node for it.",
    )
    found = verdict(workload("Pod", 16), **cluster)
    assert (found.reason, "ever" in found.denial) == (AdmissionReason.NO_NODE_YET, False)


def test_a_pool_that_is_scaled_to_zero_may_leave_no_trace():
    assert "none has GPUs" in verdict(workload("Pod"), []).warnings[0]
    assert (
        reason(workload("Pod"), [])
        is reason(workload("Pod", nodeSelector={"pool": "h100"}))
        is AdmissionReason.NO_NODE_YET
    )


def test_growth_that_is_of_no_use_to_it_does_not_count():
    no_gpus = {"cpu": PoolLimit(source="its NodePool", amounts={"nvidia.com/gpu": 0})}
    assert reason(workload("Pod"), taken=8, limits=no_gpus, enforce=True) is AdmissionReason.CROWDED
    pinned, elsewhere = {"nodeSelector": {"pool": "own"}}, {"pool_max_nodes": {"at-zero": 4}}
    assert reason(workload("Pod", **pinned), taken=8, enforce=True, **elsewhere) is AdmissionReason.CROWDED
    assert reason(workload("Pod", 9, **pinned), **elsewhere) is AdmissionReason.NEVER_FITS


def test_a_clouds_pool_can_be_declared_fixed_unless_it_is_seen_to_be_autoscaled():
    found = [reason(workload("Pod"), taken=8, enforce=True, fixed_pools=["own"], **one) for one in GROWING[:2]]
    assert found == [AdmissionReason.NO_ROOM, AdmissionReason.CROWDED]
    on_premises = [machine(labels={"node.kubernetes.io/instance-type": "k3s"})]
    assert reason(workload("Pod"), on_premises, 8, enforce=True) is AdmissionReason.CROWDED


def test_only_with_enforce_is_low_priority_work_denied_and_only_above_the_threshold():
    big = [machine(gpus=20)]
    assert verdict(workload("Job"), big, 18, enforce=True).denial.startswith(
        "90% of the GPUs in own are taken, and above 85% work of priority 0 or less is denied. Try again later"
    )
    assert reason(workload("Job"), big, 18) is None
    assert reason(workload("Job"), big, 17, enforce=True) is None
    assert reason(workload("Job"), big, 17, enforce=True, enforce_above_load=0.8) is AdmissionReason.CROWDED


def test_it_is_denied_only_if_every_pool_that_it_could_use_is_crowded():
    nodes = [machine(), machine("b", 2, "small")]
    assert reason(workload("Pod", 2), nodes, 8, enforce=True) is None
    assert reason(workload("Pod", 4), nodes, 8, enforce=True) is AdmissionReason.CROWDED


@pytest.mark.parametrize(
    "item",
    [
        workload("Job", priorityClassName="high"),
        workload("Job", priorityClassName="made-a-moment-ago"),
        workload("Pod", priority=1),
        workload("Job", labels=QUEUED, own={"suspend": True}),
        workload("Deployment", labels=QUEUED),
        workload("Pod", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]),
        workload("Pod", schedulingGates=[{"name": "example.com/quota"}]),
    ],
)
def test_what_is_not_known_to_be_low_priority_or_is_queued_is_only_warned(item):
    assert reason(item, taken=8, enforce=True) is AdmissionReason.NO_ROOM


def test_what_counts_as_low_is_a_setting():
    settings = {"taken": 8, "enforce": True, "enforce_up_to_priority": -1}
    assert reason(workload("Job"), **settings) is AdmissionReason.NO_ROOM
    assert reason(workload("Job", priorityClassName="spare"), **settings) is AdmissionReason.CROWDED


@pytest.mark.parametrize(
    "item",
    [
        workload("Pod", 0),
        workload("Pod", nodeName="a"),
        workload("CronJob"),
        workload("Job", own={"suspend": True}),
        workload("Deployment", own={"replicas": 0}),
        owned(workload("Pod"), "ReplicaSet"),
        owned(workload("Job"), "JobSet"),
    ],
)
def test_what_asks_the_scheduler_for_nothing_new_hears_nothing(item):
    assert verdict(item, taken=8, enforce=True) is None


def test_a_cron_jobs_run_is_new_work():
    assert reason(owned(workload("Job"), "CronJob"), taken=8, enforce=True) is AdmissionReason.CROWDED


def test_an_update_is_never_denied_and_is_warned_only_of_what_it_adds():
    def serving(gpus, replicas):
        return workload("StatefulSet", gpus, own={"replicas": replicas})

    running = [pod(f"train-{n}", 2, "a", owner=("StatefulSet", "train")) for n in range(2)]
    cluster = AdmissionPolicy(inventory([machine()], [*running, pod("other", 3, "a")]), Settings(enforce=True))

    def after(gpus, replicas):
        asked = review(serving(gpus, replicas), serving(2, 2)) | {"namespace": "default"}
        demand = submission_of(asked, parse_pod_request, PRIORITIES, USUAL_GPU_RESOURCE)
        found = demand and cluster.verdict(demand, lambda *_: None)
        return found and found.reason

    assert [after(2, 2), after(2, 1), after(1, 5)] == [None] * 3
    assert [after(2, 3), after(3, 2), after(9, 2)] == [
        AdmissionReason.NO_ROOM,
        AdmissionReason.NO_ROOM,
        AdmissionReason.NEVER_FITS,
    ]


def test_the_forecast_is_asked_for_the_whole_job_in_whole_cards():
    asked = []
    sliced = [machine(gpus=16, labels={"nvidia.com/gpu.replicas": "4"})]
    for nodes in (sliced, [machine(), machine("b", pool="other")]):
        verdict(workload("Job", 2, own={"parallelism": 3}), nodes, forecaster=lambda *question: asked.append(question))
    assert asked == [(1.5, "A100", "own"), (6, "A100", None)]


def test_a_warning_and_a_denial_end_with_the_predicted_wait():
    foretold = "Predicted wait: 80% chance of over 2 min; median 30 min, 90th percentile 2 h."
    assert verdict(workload("Job"), taken=8, forecaster=foretelling(0.8)).warnings[1] == f"gpuwaste: {foretold}"
    assert verdict(workload("Job"), taken=8, forecaster=foretelling(0.8), enforce=True).denial.endswith(foretold)
    assert len(verdict(workload("Job"), taken=8, forecaster=foretelling(None)).warnings) == 1


def test_behind_kueue_work_that_has_room_is_warned_if_it_is_likely_to_wait():
    assert reason(workload("Job", labels=QUEUED), forecaster=foretelling(0.8)) is AdmissionReason.QUEUED
    assert reason(workload("Job", labels=QUEUED), forecaster=foretelling(0.2)) is None
    assert reason(workload("Job"), forecaster=foretelling(0.8)) is None


def test_a_warning_is_one_line_that_kubernetes_will_not_cut():
    nodes = [machine(f"n{n}", taints=[TAINT | {"key": f"\x1b\n{'k' * 200}{n}"}]) for n in range(3)]
    (warning,) = verdict(workload("Pod"), nodes).warnings
    assert (len(warning), warning.isprintable()) == (256, True)
