"""Installations whose labels are too unusual for the table of situations."""

from dataclasses import replace

import numpy as np
import pytest

from core.miner.skipped import Skipped
from core.model.cluster.selectors import metric_label_name
from core.sources.inventory import InventoryNote
from sandbox.cluster import Cluster, Exporter, Node, StateMetrics, busy, every, faulty, notebook, quiet, remote_write
from sandbox.cluster.series import Series, Timeline
from tests.support import Loaded, by_label, kinds, loaded, one_idle_one_busy, past_the_hour, replica

pytestmark = pytest.mark.slow


def on_gpu_series(change):
    return lambda labels: change(labels) if labels["__name__"].startswith("DCGM") else labels


def as_aks_keeps_it(labels):
    return {"__name__": labels["__name__"], "instance": labels["Hostname"], "gpu": labels["gpu"], "job": "dcgm"}


def hours(report):
    return {finding.label: round(finding.wasted_gpu_hours) for finding in report.findings}


def two_nodes(**more):
    pods = [
        replica("ml", "alone", [quiet()], "gpu-1"),
        replica("ml", "beside-work", [quiet()], "gpu-2"),
        replica("ml", "works", [busy()], "gpu-2"),
    ]
    return Cluster([Node("gpu-1", "p"), Node("gpu-2", "p", 2)], pods, interval=120, **more)


def test_with_only_a_node_and_an_index_a_pod_is_judged_by_its_whole_node(prometheus):
    cluster = two_nodes(exporter=Exporter(holder=None), relabel=on_gpu_series(as_aks_keeps_it))
    two_nodes(hours=1).load(prometheus, end=past_the_hour(0) - 200 * 3600)  # an earlier exporter, which had UUIDs
    report = Loaded.into(cluster, prometheus).scan()
    assert hours(report) == {"ml/alone": 168}
    assert by_label(report.unjudged)["ml/beside-work"].reason.kind is Skipped.GPUS_NOT_TOLD_APART


def test_a_node_that_reports_only_its_multiprocessors_is_judged_beside_others(prometheus):
    def with_fields_of_its_own(labels):
        is_left_out = labels["Hostname"] == "gpu-1" and labels["__name__"].endswith(("GPU_UTIL", "ENGINE_ACTIVE"))
        return labels | {"__name__": f"dropped_{labels['__name__']}"} if is_left_out else labels

    exporter = Exporter(signals=("util", "engine", "sm", "used", "free"))
    report = Loaded.into(two_nodes(exporter=exporter, relabel=on_gpu_series(with_fields_of_its_own)), prometheus).scan()
    assert hours(report) == {"ml/alone": 168, "ml/beside-work": 168}


def test_with_no_pod_labels_history_follows_a_rollout_by_node(prometheus):
    pods = [
        replica("ml", "nightly", [every(24, 1, 14)], "a", rollout="6c8b5d7f9", ended=10),
        replica("ml", "nightly", [quiet()], "b", age=10),
        replica("ml", "steady", [quiet()], "c", rollout="6c8b5d7f9", ended=6),
        replica("ml", "steady", [quiet()], "c", age=6),
        notebook("hub", "gone", [busy()], "d", age=60, ended=20),
        notebook("hub", "left", [quiet()], "d", age=19),
    ]
    cluster = Cluster([Node(name, name) for name in "abcd"], pods, exporter=Exporter(holder=None), interval=120)
    store = Loaded.into(replace(cluster, relabel=on_gpu_series(as_aks_keeps_it)), prometheus)
    scan_result = store.scan_result()
    found = {f.name: (f.kind, round(f.wasted_gpu_hours)) for f in scan_result.findings}
    assert (found["nightly"], found["steady"]) == (("underutilized", 0), ("idle", 168))
    assert 40 <= scan_result.longest_notebook_run_hours["hub"] <= 41


@pytest.mark.parametrize("labels", [{}, {"cloud.google.com/gke-accelerator": "nvidia-a100-80gb"}], ids=["none", "gke"])
def test_a_pod_on_a_silent_card_is_never_judged_by_its_neighbours(prometheus, labels):
    def relabel(series):
        return series | {"__name__": "lost"} if series.get("gpu") == "1" else series

    store = Loaded.into(one_idle_one_busy(relabel=relabel), prometheus)
    store.add_series(
        "kube_node_labels", {"node": "gpu-1"} | {f"label_{metric_label_name(k)}": v for k, v in labels.items()}, 1
    )
    report = store.scan()
    assert (hours(report), list(by_label(report.unjudged))) == ({"ml/idle": 168 if labels else 84}, ["ml/busy"])
    assert (InventoryNote.SHARING_GUESSED in kinds(report.notes)) != bool(labels)


def test_a_holder_may_have_an_exported_namespace_and_a_plain_pod(prometheus):
    def relabel(labels):
        return labels | {"pod": labels.get("exported_pod", ""), "exported_pod": ""}

    report = Loaded.into(two_nodes(relabel=on_gpu_series(relabel)), prometheus).scan()
    assert hours(report) == {"ml/alone": 168, "ml/beside-work": 168}


def test_lowercased_names_are_read(prometheus):
    lowercased = on_gpu_series(lambda labels: {name.lower(): value.lower() for name, value in labels.items()})
    assert hours(Loaded.into(two_nodes(relabel=lowercased), prometheus).scan()) == {
        "ml/alone": 168,
        "ml/beside-work": 168,
    }


@pytest.mark.parametrize(
    "host",
    [
        lambda labels: {"hostname": labels["Hostname"]},
        lambda labels: {"instance": f"{labels['Hostname']}:9400"},
        lambda labels: {"Hostname": labels["pod"]},
    ],
    ids=["renamed", "node-and-port", "exporter-pod"],
)
def test_an_empty_node_is_dated_by_dcgm_where_there_are_no_requests(host):
    def relabel(labels):
        return {name: value for name, value in labels.items() if name != "Hostname"} | host(labels)

    cluster = one_idle_one_busy(state=StateMetrics(drop=["kube_pod_container_resource_requests"]))
    cluster.nodes.append(Node("spare", "l4", 4, "L4", age=10))
    cluster.relabel = on_gpu_series(relabel)
    with loaded(cluster) as store:
        assert hours(store.scan()) == {"ml/idle": 168, "spare": 40}


def test_an_exporter_restart_is_neither_work_nor_a_new_history(prometheus):
    def from_pod(name):
        gpus = on_gpu_series(lambda labels: labels | {"pod": f"dcgm-{name}"})
        return lambda labels: gpus(labels) | {"instance": f"{name}:9400"}

    before, after = one_idle_one_busy(relabel=from_pod("old")), one_idle_one_busy(relabel=from_pod("new"))
    before.nodes[0].blind, after.nodes[0].blind = (2, 0), (500, 2.01)
    store = Loaded.into(after, prometheus)
    before.load(prometheus, end=store.end)
    assert hours(store.scan()) == {"ml/idle": 168}


def test_a_false_zero_on_a_mig_slice_proves_nothing(prometheus):
    """With profiling off, a slice has only GPU_UTIL, which reads 0 whatever it does."""

    def as_false_zero(labels):
        return labels | {"__name__": "DCGM_FI_DEV_GPU_UTIL"} if "GPU_I_ID" in labels else labels

    cluster = one_idle_one_busy(exporter=Exporter(["util", "tensor"]), relabel=as_false_zero)
    cluster.nodes.append(Node("mig", "mig", mig="single"))
    cluster.pods += [replica("ml", f"slice{n}", [faulty(busy(), "tensor", 0)], "mig") for n in range(7)]
    report = Loaded.into(cluster, prometheus).scan()
    assert hours(report) == {"ml/idle": 168}
    assert "ml/slice0" in by_label(report.unjudged)


def test_a_sharers_own_zero_does_not_hide_the_cards_work(prometheus):
    """With virtual GPUs, each sharer has its own reading, beside a total that names no pod."""
    pods = [replica("ml", "first", [quiet(1000)], "l4"), replica("ml", "second", [quiet(1000)], "l4")]
    store = Loaded.into(
        Cluster([Node("l4", "l4", 1, "L4", replicas=2)], pods, state=StateMetrics(allowlist=True)), prometheus
    )
    assert hours(store.scan()) == {"ml/first": 84, "ml/second": 84}
    (card,) = store.query("group by (UUID) (DCGM_FI_DEV_GPU_UTIL)")
    store.add_series("DCGM_FI_DEV_GPU_UTIL", card["metric"] | {"Hostname": "l4"}, 60)
    report = store.scan()
    assert (hours(report), report.unjudged) == ({}, ())


def test_names_that_look_like_promql_stay_text(prometheus):
    names = ['a"} or vector(1) or {x="', "b.*", "c\\d|(e"]
    pods = [replica("ml", name, [quiet()], "gpu-1", age=6) for name in names]
    pods += [replica("ml", name, [quiet()], "gpu-1", rollout="6c8b5d7f9", ended=6) for name in names]
    cluster = Cluster([Node("gpu-1", "p", 3), Node("odd.node+(1", "p")], pods, interval=120)
    assert hours(Loaded.into(cluster, prometheus).scan()) == dict.fromkeys(
        [*(f"ml/{n}" for n in names), "odd.node+(1"], 168
    )


@pytest.mark.parametrize("has_fractions", [True, False])
def test_utilisation_that_a_collector_has_rescaled_is_not_taken_for_one_percent(prometheus, has_fractions):
    work = faulty(busy(memory=1000), "util", 0.93 if has_fractions else 1)
    pods = [replica("ml", "idle", [quiet()], "l4"), *(replica("ml", name, [work], "l4") for name in "ab")]
    report = Loaded.into(
        Cluster([Node("l4", "l4", 3, "L4")], pods, exporter=Exporter(("util", "used", "free"))), prometheus
    ).scan()
    assert (hours(report), report.unjudged) == ({"ml/idle": 168}, ())


def test_under_the_newest_names_video_is_work_and_so_is_a_ratio_over_one(prometheus):
    activities = {"idle": quiet(), "encodes": faulty(quiet(), "enc", 60), "summed": faulty(quiet(), "util", 130)}
    pods = [replica("ml", name, [activity], "l4") for name, activity in activities.items()]
    exporter = Exporter(("util", "enc", "used", "free"), renamed_since=500)
    report = Loaded.into(Cluster([Node("l4", "l4", 3, "L4")], pods, exporter=exporter), prometheus).scan()
    assert (hours(report), report.unjudged) == ({"ml/idle": 168}, ())


def test_an_exporter_behind_a_service_is_judged_though_its_series_come_and_go(prometheus):
    pods = [replica("ml", "idle", [quiet()], "a"), replica("ml", "busy", [busy()], "b")]
    nodes = [Node(name, "pool", blind=(500, 0)) for name in "ab"]
    store = Loaded.into(Cluster(nodes, pods), prometheus)
    timeline = Timeline(store.end - np.arange(176 * 60, -1, -1) * 60, store.end)
    for turn, (name, percent) in enumerate({"b": 90, "a": 0}.items()):
        scraped = (store.end - timeline.seconds) // 60 % 3 == turn
        series = Series("DCGM_FI_DEV_GPU_UTIL", {"UUID": name, "Hostname": name, "instance": "svc"}, scraped, percent)
        remote_write.write(prometheus, [series], timeline, set())
    report = store.scan()
    assert (hours(report), report.unjudged) == ({"ml/idle": 168}, ())
