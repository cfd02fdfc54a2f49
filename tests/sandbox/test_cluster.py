"""The simulated cluster, as a real Prometheus sees it."""

import math
from collections.abc import Iterator

import pytest

from sandbox import servers
from sandbox.cluster import (
    Cluster,
    Exporter,
    Namespace,
    Node,
    Pod,
    StateMetrics,
    busy,
    every,
    faulty,
    notebook,
    quiet,
    until,
)

ENGINE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
WEB = [("ReplicaSet", "web-5d9c7b6f4"), ("Deployment", "web")]


@pytest.fixture
def url() -> Iterator[str]:
    with servers.prometheus() as url:
        yield url


def query(url: str, promql: str, by: str, at: float | None = None) -> dict[str, float]:
    with servers.local_session() as session:
        reply = session.get(f"{url}/api/v1/query", params={"query": promql, "time": at}).json()
    rows = reply["data"]["result"]
    found = {row["metric"].get(by, ""): float(row["value"][1]) for row in rows}
    assert len(found) == len(rows), f"several series share a value of {by}"
    return found


def test_sixteen_days_of_history_follow_the_described_rhythm(url):
    pod = Pod("ml", "nightly", [every(24, 2, 5, busy(1))], "n", age=500)
    end = Cluster([Node("n", "p")], [pod], hours=16 * 24).load(url)

    hours_worked = query(url, f"sum_over_time({ENGINE}[16d]) / 60", "exported_pod", end)
    assert hours_worked == {"nightly": pytest.approx(16 * 2, abs=0.3)}
    assert query(url, f"max_over_time({ENGINE}[299m])", "exported_pod", end) == {"nightly": 0}


def test_a_deleted_pod_vanishes_at_once_and_a_succeeded_one_keeps_its_requests(url):
    pods = [
        Pod("ml", "deleted", [busy()], "n", ended=0.02),
        Pod("ml", "finished", [busy()], "n", ended=0.02, phase="Succeeded"),
    ]
    Cluster([Node("n", "p", cards=2)], pods, hours=1).load(url)

    assert query(url, 'kube_pod_container_resource_requests{unit="integer"}', "pod") == {"finished": 1}
    assert query(url, "kube_pod_status_phase == 1", "phase") == {"Succeeded": 1}
    assert query(url, f"count by (exported_pod) ({ENGINE})", "exported_pod") == {"": 2}


def test_a_later_pod_may_reuse_a_name_and_a_card(url):
    pods = [Pod("ml", "db-0", [quiet()], "n", age=2), Pod("ml", "db-0", [busy(1)], "n", age=9, ended=2)]
    end = Cluster([Node("n", "p")], pods, hours=4).load(url)

    assert query(url, ENGINE, "exported_pod", end - 3 * 3600) == {"db-0": 1}
    assert query(url, ENGINE, "exported_pod", end) == {"db-0": 0}
    assert len(query(url, "max_over_time(kube_pod_info[4h])", "uid")) == 2


def test_pods_alive_together_cannot_share_a_card(url):
    pods = [Pod("ml", "first", [busy()], "n", ended=1), Pod("ml", "second", [busy()], "n", age=2)]
    with pytest.raises(ValueError, match="second needs 1 GPUs; n has 0 free"):
        Cluster([Node("n", "p")], pods).load(url)


def test_a_time_sliced_card_reports_its_total_under_one_name(url):
    pods = [Pod("ml", "resting", [quiet(1000)], "n"), Pod("ml", "working", [busy(1, 2000)], "n", age=50)]
    Cluster([Node("n", "p", replicas=4)], pods, hours=1).load(url)

    assert query(url, ENGINE, "exported_pod") == {"resting": 1}
    assert query(url, "DCGM_FI_DEV_FB_USED", "exported_pod") == {"resting": 3000}
    assert query(url, 'kube_node_status_allocatable{unit="integer"}', "resource") == {"nvidia_com_gpu": 4}


def test_mig_slices_have_profiling_but_no_utilization(url):
    Cluster([Node("n", "p", mig="mixed")], [Pod("ml", "small", [busy()], "n")], hours=1).load(url)

    assert len(query(url, ENGINE, "GPU_I_ID")) == 7
    assert query(url, "DCGM_FI_DEV_GPU_UTIL", "gpu") == {}
    assert query(url, 'kube_pod_container_resource_requests{unit="integer"}', "resource") == {
        "nvidia_com_mig_1g_10gb": 1
    }


@pytest.mark.parametrize("holder", ["exported_pod", "pod", "pod_name"])
def test_the_holder_is_named_in_the_chosen_label(url, holder):
    pods = [Pod("ml", "train", [busy(1)], "n")]
    Cluster([Node("n", "p")], pods, exporter=Exporter(holder=holder), hours=1).load(url)

    assert query(url, ENGINE, holder) == {"train": 1}


def test_an_upgrade_changes_names_and_units_in_every_copy(url):
    exporter = Exporter(renamed_since=1, copies=2)
    end = Cluster([Node("n", "p")], [Pod("ml", "a", [busy(1)], "n")], exporter=exporter, hours=3).load(url)

    utilization = 'sum by (__name__) ({__name__=~"DCGM_FI_DEV_GPU_UTIL.*"})'
    assert query(url, utilization, "__name__", end - 7200) == {"DCGM_FI_DEV_GPU_UTIL": 200}
    assert query(url, utilization, "__name__", end) == {"DCGM_FI_DEV_GPU_UTIL_RATIO": 2}


def test_faults_and_blind_spells_reach_prometheus_unchanged(url):
    broken = faulty(faulty(until(1, busy(1)), "util", 1980, when=(0.5, 0)), "tensor", math.nan)
    end = Cluster([Node("n", "p", blind=(3, 2))], [Pod("ml", "a", [broken], "n")], hours=4).load(url)

    seen = [query(url, "DCGM_FI_DEV_GPU_UTIL", "gpu", end - ago * 3600) for ago in (3.5, 2.99, 0.7, 0)]
    assert seen == [{"0": 100}, {}, {"0": 0}, {"0": 1980}]
    assert math.isnan(query(url, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "gpu")["0"])


def test_a_scrape_shows_the_description_as_it_is_now(url):
    leaving, waking = Pod("ml", "leaving", [quiet()], "n"), Pod("ml", "waking", [quiet()], "n")
    cluster = Cluster([Node("n", "p", cards=2)], [leaving, waking], hours=1)
    cluster.load(url)

    cluster.pods.remove(leaving)
    waking.gpus = [busy(1)]
    cluster.scrape(url)

    assert query(url, ENGINE, "exported_pod") == {"": 0, "waking": 1}
    assert query(url, ENGINE, "gpu") == {"0": 0, "1": 1}


@pytest.mark.parametrize("allowlist", [False, True])
def test_labels_and_annotations_are_exported_only_when_allowed(url, allowlist):
    pods = [
        Pod("ml", "web-1", [quiet()], "n", WEB, owner_annotations={"gpu-waste/keep": "true"}),
        notebook("hub", "User.One@example.com", [quiet()], "n"),
    ]
    nodes = [Node("n", "p", cards=2, labels={"eks.amazonaws.com/capacityType": "SPOT"})]
    state = StateMetrics(allowlist=allowlist, drop=["kube_pod_start_time"])
    Cluster(nodes, pods, [Namespace("ml", team="vision")], state=state, hours=1).load(url)

    for selector in [
        'kube_deployment_annotations{deployment="web", annotation_gpu_waste_keep="true"}',
        'kube_node_labels{label_eks_amazonaws_com_capacity_type="SPOT", label_karpenter_sh_nodepool="p"}',
        'kube_namespace_labels{namespace="ml", label_team="vision"}',
        'kube_pod_annotations{annotation_hub_jupyter_org_username="User.One@example.com"}',
    ]:
        assert bool(query(url, selector, "job")) == allowlist, selector
    assert query(url, "kube_replicaset_owner", "owner_name") == {"web": 1}
    assert query(url, "kube_pod_start_time", "pod") == {}
