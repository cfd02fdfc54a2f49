"""What holds for any week whatever: random ones, from fixed seeds, through real Prometheus."""

import random
from dataclasses import replace

import pytest

from sandbox.cluster import Cluster, Exporter, Node, Pod, between, busy, notebook, quiet
from sandbox.cluster.description import StateMetrics
from tests.support import Loaded, by_label, loaded, replica, slow_after

WORKLOADS = 40
HOURS = 100
INTERVAL = 120
NOTHING_DONE = ("idle", "stalled")


def bursts(chance, activity, most):
    for _ in range(chance.randint(0, most)):
        end = chance.uniform(0, HOURS)
        length = chance.choice([0.05, 0.5, 3, 20])
        activity = between(end + length, end, busy(chance.choice([0.02, 0.3, 0.9]), 1000), activity)
    return activity


def random_cluster(seed):
    """Each workload has a node of its own name, which may be sliced, partly free, or unobserved for a while."""
    chance, cluster = random.Random(seed), Cluster(hours=HOURS, interval=INTERVAL)
    for name in (f"w{n}" for n in range(WORKLOADS)):
        gpus = [bursts(chance, quiet(1000), 2) for _ in range(chance.choice([1, 1, 2]))]
        age, until = chance.choice([chance.uniform(1, HOURS), 200]), chance.uniform(0, HOURS)
        cluster.nodes.append(
            Node(
                name,
                name,
                len(gpus) + chance.randint(0, 1),
                mig=chance.choice(["", "", "", "single"]),
                blind=chance.choice([None, (until + chance.uniform(0.3, 40), until)]),
            )
        )
        cluster.pods += chance.choice(
            [
                [notebook(name, "user", gpus, name, age=age)],
                [Pod(name, "job-x7k2p", gpus, name, [("Job", "job")], age=age)],
                [replica(name, "app", gpus, name, age=age)],
                [
                    replica(name, "app", gpus, name, age=age),
                    replica(name, "app", gpus, name, "b4n8q", age=300, ended=age),
                ],
            ]
        )
    return cluster


@pytest.fixture(scope="module", params=slow_after(1, [1, 2]))
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def store(seed):
    with loaded(random_cluster(seed), with_api=False) as store:
        yield store


@pytest.fixture(scope="module")
def report(store):
    report = store.scan()
    assert sum(finding.kind in NOTHING_DONE for finding in report.findings) >= 10
    return report


def scan_of(cluster, like, prometheus):
    cluster.load(prometheus, end=like.end)
    return like.scan(prometheus=prometheus)


def idle_hours(report):
    return {f.label: f.wasted_gpu_hours for f in report.findings if f.kind in NOTHING_DONE and f.idle_gpus_by_node}


def test_adding_work_never_makes_a_workload_more_idle(seed, store, report, prometheus):
    chance, busier = random.Random(-seed), random_cluster(seed)
    for pod in busier.pods:
        pod.gpus = [bursts(chance, activity, 1) for activity in pod.gpus]
    before, after = idle_hours(report), idle_hours(scan_of(busier, store, prometheus))
    assert after != before
    assert {name: hours for name, hours in after.items() if hours > before.get(name, 0)} == {}


@pytest.mark.slow
def test_duplicating_every_series_changes_nothing(seed, store, report, prometheus):
    doubled = replace(random_cluster(seed), exporter=Exporter(copies=2))
    replace(random_cluster(seed), relabel=lambda labels: labels | {"job": "second"}).load(prometheus, end=store.end)
    assert scan_of(doubled, store, prometheus) == report


def test_a_gap_is_never_counted_as_quiet_time(store, report):
    nodes, gaps = {node.name: node for node in store.cluster.nodes}, 0
    for finding in (f for f in report.findings if f.kind in NOTHING_DONE):
        spell = (store.end - finding.evidence.since.timestamp()) / 3600
        start, end = nodes[finding.namespace].blind or (0, 0)
        unseen = max(0, min(start, spell) - end)
        gaps += unseen > 0
        # Coverage is counted in five-minute steps.
        assert finding.evidence.hours <= spell - unseen + 0.1
    assert gaps


def test_wasted_hours_never_exceed_available_hours(store, report):
    for node in store.cluster.nodes:
        findings = [f for f in report.findings if node.name in (f.namespace, f.name)]
        assert sum(finding.gpus for finding in findings) <= node.cards + 0.001
        assert sum(finding.wasted_gpu_hours for finding in findings) <= node.cards * (HOURS + 0.1)
    assert len(by_label(report.findings)) == len(report.findings)


def actions(report):
    return {(finding.key, finding.action) for finding in report.findings if finding.action != "leave_alone"}


@pytest.mark.slow
def test_a_witness_that_disagrees_or_an_unknown_resource_never_makes_an_action_more_drastic(seed, prometheus):
    chance, cluster = random.Random(seed), replace(random_cluster(seed), state=StateMetrics(allowlist=True))
    empty = [Node(f"empty-{n}", f"empty-{n}") for n in range(2)]
    store = Loaded.into(replace(cluster, nodes=cluster.nodes + empty), prometheus)
    before = actions(store.scan(keep_annotation_exported=True))

    holder = {"node": "empty-0", "resource": "acme_io_slots", "container": "c", "namespace": "x", "pod": "holder"}
    store.add_series("kube_pod_container_resource_requests", holder, 1, HOURS)
    spoken_for = set()
    for node in chance.sample(cluster.nodes, WORKLOADS * 3 // 4):
        pods = [{"namespace": node.name, "pod": pod.name} for pod in cluster.pods if pod.node == node.name]
        gpus = store.query(f'group by (UUID) (DCGM_FI_DEV_FB_USED{{Hostname="{node.name}"}})')
        gpus = [row["metric"] for row in gpus]
        unknown = {"node": node.name, "resource": "acme_io_slots", "container": "c", "namespace": "x", "pod": node.name}
        metric, targets, values = chance.choice(
            [
                ("tgi_request_count", pods, lambda ago: (HOURS - ago) * 60),
                ("container_cpu_usage_seconds_total", pods, lambda ago: (HOURS - ago) * 7200),
                ("DCGM_FI_DEV_POWER_USAGE", gpus, 380),
                ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", gpus, 5e9),
                ("kube_pod_container_resource_requests", [unknown], 1),
            ]
        )
        for labels in targets:
            store.add_series(metric, labels, values, HOURS)
        # A slice has no power of its own, and an unknown resource speaks only for the node.
        if targets in (pods, gpus) and not (node.mig and metric == "DCGM_FI_DEV_POWER_USAGE"):
            spoken_for.add(node.name)

    after = actions(store.scan(keep_annotation_exported=True))
    assert after < before
    releases = [{key for key, action in one if action == "release_empty_nodes"} for one in (before, after)]
    assert releases == [{"/Node/empty-0", "/Node/empty-1"}, {"/Node/empty-1"}]
    assert [key for key, _ in after if key.partition("/")[0] in spoken_for] == []
