"""The bill, through a real Prometheus."""

from datetime import UTC, datetime

import pytest

from core.fleet.bill import BillNote
from core.fleet.showback import showback
from core.service.showback.billing import BillReader
from gpuwaste.settings import Secrets
from gpuwaste.wiring import App
from sandbox.cluster import (
    Cluster,
    Exporter,
    Namespace,
    Node,
    Pod,
    StateMetrics,
    between,
    busy,
    every,
    faulty,
    notebook,
    quiet,
    until,
)
from sandbox.cluster.activity import spinning
from tests.support import PRICE, loaded, replica

pytestmark = pytest.mark.slow

FULL = busy(1)


def bill(store, by="team", window="48h", redis_url=None, hours_ago=0, **settings):
    scanner = App(store.settings(window=window, **settings), Secrets(redis_url=redis_url)).scanner
    reader = scanner.open(datetime.fromtimestamp(store.end - hours_ago * 3600, UTC))
    return showback(BillReader(scanner, reader, scanner.scan_with(reader), {}).window(), by)


def rows(answer):
    return {row.name: row for row in answer.rows}


def job(namespace, gpus, node, name="run", **more):
    return Pod(namespace, f"{name}-x7k2p", gpus, node, [("Job", name)], **more)


def alone(namespace, activity, node="many", **more):
    return Pod(namespace, "pod", [activity], node, **more)


@pytest.fixture(scope="module")
def store():
    """A namespace for each situation."""
    pods = [
        alone("working", FULL),
        alone("half", busy(0.5)),
        alone("stuck-signal", faulty(FULL, "engine", 0)),
        alone("garbage", faulty(faulty(FULL, "util", 4294967295, (20, 19.9)), "engine", 1e14, (20, 19.9))),
        alone("abandoned", until(30, FULL)),
        alone("abandoned-then-deleted", until(30, FULL), age=40, ended=10),
        replica("nightly", "nightly", [every(24, 2, 10, FULL)], "many"),
        replica("rolled-out", "app", [every(24, 2, 20, FULL)], "many", ended=10),
        replica("rolled-out", "app", [between(2, 0, FULL)], "many", "b4n8q", "7c8d9f5b6", age=10),
        job("hung", [until(10, FULL)], "many"),
        job("spinning", [until(10, FULL, then=spinning())], "many"),
        job("hung-then-killed", [until(30, FULL)], "many", age=40, ended=20),
        job("finished", [FULL] * 2, "many", age=40, ended=30, phase="Succeeded"),
        job("brief", [FULL], "many", age=20.2, ended=20.15),
        replica("oversized", "app", [FULL, quiet()], "many"),
        replica("standby", "app", [FULL], "many"),
        replica("standby", "app", [quiet()], "many", "b4n8q"),
        alone("kept", quiet(), annotations={"gpu-waste/keep": "true"}),
        alone("blind", FULL, "flaky"),
        job("scaled-away", [FULL] * 2, "gone", age=30, ended=20),
        alone("sliced", FULL, "sliced"),
        alone("mig", FULL, "mig"),
        notebook("hub", "one", [FULL], "many", labels={"team": "speech"}, age=20, ended=10),
        alone("limited", FULL),
        alone("waiting", FULL, None),
    ]
    nodes = [
        Node("many", "main", 24),
        Node("flaky", "main", blind=(20, 10)),
        Node("gone", "burst", 4, "H100", age=32, ended=18),
        Node("sliced", "shared", 1, "L4", replicas=4),
        Node("mig", "shared", mig="mixed"),
    ]
    namespaces = [Namespace("working", "vision"), Namespace("half", "vision"), Namespace("limited", gpu_quota=4)]
    exporter = Exporter((*Exporter.signals, "dram", "power"))
    with loaded(Cluster(nodes, pods, namespaces, exporter, StateMetrics(allowlist=True), hours=100), False) as store:
        yield store


@pytest.fixture(scope="module")
def by_namespace(store):
    return bill(store, "namespace")


@pytest.mark.parametrize(
    ("name", "allocated", "active", "inactive"),
    [
        ("working", 48, 48, {}),
        ("half", 48, 24, {"between_bursts": 24}),
        ("stuck-signal", 48, 48, {}),
        ("garbage", 48, 48, {}),
        ("abandoned", 48, 18, {"abandoned": 30}),
        ("abandoned-then-deleted", 30, 10, {"abandoned": 19.6, "between_bursts": 0.4}),
        ("nightly", 48, 4, {"between_bursts": 44}),
        ("rolled-out", 48, 6, {"between_bursts": 42}),
        ("hung", 48, 38, {"stalled": 10}),
        ("spinning", 48, 38, {"stalled": 10}),
        ("hung-then-killed", 20, 10, {"stalled": 9.6, "between_bursts": 0.4}),
        ("finished", 20, 20, {}),
        ("brief", 0.05, 0.05, {}),
        ("oversized", 96, 48, {"abandoned": 48}),
        ("standby", 96, 48, {"abandoned": 48}),
        ("kept", 48, 0, {"kept": 48}),
        ("blind", 48, 38, {"unknown": 10}),
        ("scaled-away", 20, 20, {}),
        ("sliced", 12, 12, {}),
        ("mig", 48 / 7, 48 / 7, {}),
    ],
)
def test_each_hour_goes_where_it_belongs(by_namespace, name, allocated, active, inactive):
    row = rows(by_namespace)[name]
    assert row.allocated_gpu_hours == pytest.approx(allocated, abs=0.02)
    assert row.active_gpu_hours == pytest.approx(active, rel=0.01, abs=0.04)
    assert {cause: hours for cause, hours in row.inactive_gpu_hours if hours > 0.15} == pytest.approx(
        inactive, abs=0.25
    )


def test_a_node_that_has_gone_is_billed_for_its_time_in_its_own_pool(store):
    burst = rows(bill(store, "pool", gpu_price=None))["burst"]
    assert (burst.available_gpu_hours, burst.allocated_gpu_hours) == (56, 20)
    assert burst.cost_usd == pytest.approx(56 * 6.88)


@pytest.mark.parametrize("by", ["team", "namespace", "pool", "model"])
def test_the_rows_and_the_days_each_add_up_to_the_whole_bill(store, by):
    answer = bill(store, by)
    assert (answer.available_gpu_hours, answer.cost_usd) == (27 * 48 + 56, (27 * 48 + 56) * PRICE)
    for parts in (answer.rows, answer.days):
        assert sum(part.cost_usd for part in parts) == pytest.approx(answer.cost_usd, abs=0.05)
        hours = sum(part.allocated_gpu_hours + part.unallocated_gpu_hours for part in parts)
        assert hours == pytest.approx(answer.available_gpu_hours, abs=0.05)
    inactive = sum(hours for _, hours in answer.inactive_gpu_hours)
    assert inactive + answer.active_gpu_hours == pytest.approx(answer.allocated_gpu_hours, abs=0.05)


def test_a_team_has_its_namespaces_and_its_ended_notebooks_on_a_shared_hub(store):
    teams = rows(bill(store))
    assert (teams["vision"].allocated_gpu_hours, teams["speech"].allocated_gpu_hours) == (96, 10)
    assert not teams.keys() & {"hub", "waiting"}


def test_a_quota_is_suggested_at_the_peak_where_there_is_none(by_namespace):
    quotas = {quota.namespace: quota.peak for quota in by_namespace.quotas}
    assert quotas["finished"] == {"nvidia.com/gpu": 2}
    assert quotas["rolled-out"] == {"nvidia.com/gpu": 1}
    assert quotas["mig"] == {"nvidia.com/mig-1g.10gb": 1}
    assert "limited" not in quotas


def test_the_cache_changes_no_figure(store, redis_url, by_namespace):
    bill(store, redis_url=redis_url, hours_ago=3)
    assert bill(store, "namespace", redis_url=redis_url) == by_namespace


def test_days_before_the_metrics_begin_are_named_and_not_counted(store):
    answer = bill(store, window="8d")
    assert answer.available_gpu_hours == pytest.approx(27 * 100 + 56, abs=1)
    assert len(answer.missing_days) >= 3
    assert f"Missing, and not counted: {answer.missing_days[0]} to {answer.missing_days[-1]}." in answer.caveats


def without(*names):
    return lambda labels: {key: value for key, value in labels.items() if key not in names}


NO_REQUESTS = (
    "kube_pod_container_resource_requests",
    "kube_node_status_allocatable",
    "kube_pod_info",
    "kube_pod_owner",
)
INSTALLATIONS = {
    "honorLabels": {"exporter": Exporter(holder="pod")},
    "no holder": {"exporter": Exporter(holder=None)},
    "two scrapers, renamed midway": {"exporter": Exporter(copies=2, renamed_since=7)},
    "no profiling, every 15 s": {"exporter": Exporter(signals=("util",)), "interval": 15},
    "every 4 min": {"interval": 240},
    "no requests": {"state": StateMetrics(drop=NO_REQUESTS)},
}


@pytest.mark.parametrize("installation", INSTALLATIONS)
def test_every_kind_of_installation_gives_the_same_bill(installation):
    pods = [
        alone("ml", busy(0.5), "a"),
        job("ended", [FULL], "a", age=10, ended=4, phase="Succeeded"),
        job("ended", [FULL], "gone", "other", age=10, ended=6),
    ]
    nodes = [Node("a", "main", 4), Node("gone", "main", 2, age=10, ended=5)]
    with loaded(Cluster(nodes, pods, hours=13, **INSTALLATIONS[installation]), installation == "no requests") as store:
        answer = bill(store, window="12h")
    assert answer.available_gpu_hours == pytest.approx(58, abs=0.1)
    assert {row.name: row.allocated_gpu_hours for row in answer.rows[:2]} == pytest.approx(
        {"ml": 12, "ended": 10}, abs=0.1
    )
    assert answer.active_gpu_hours == pytest.approx(16, abs=0.15)
    assert answer.inactive_gpu_hours.unknown == pytest.approx(0, abs=0.1)


def test_a_card_that_came_to_be_time_sliced_was_a_whole_card_before():
    with loaded(
        Cluster([Node("a", "main", 2, replicas=4, age=6)], [alone("after", FULL, "a", age=6)], hours=6), False
    ) as store:
        for metric, more, amount in (
            ("kube_node_status_allocatable", {}, 2),
            ("kube_pod_container_resource_requests", {"namespace": "before", "pod": "pod"}, 1),
        ):
            labels = {"node": "a", "resource": "nvidia_com_gpu", "job": "earlier", **more}
            store.add_series(metric, labels, lambda ago, amount=amount: amount * (ago > 6), hours=13)
        answer = bill(store, window="12h")
    assert rows(answer)["before"].allocated_gpu_hours == pytest.approx(6, abs=0.5)
    assert rows(answer)["after"].allocated_gpu_hours == pytest.approx(1.5, abs=0.1)


def test_what_the_api_has_forgotten_is_billed_as_it_was(redis_url):
    pods = [notebook("hub", "one", [FULL], "a", labels={"team": "speech"}), alone("brief", FULL, "b")]
    pods.append(Pod("web", "no-gpu", [], "a"))  # an API that lists no pod at all is not believed
    nodes = [Node("a", "main"), Node("b", "cheap", labels={"karpenter.sh/capacity-type": "spot"})]
    with loaded(Cluster(nodes, pods, [Namespace("brief", "vision")], hours=13)) as store:

        def bills(**more):
            return [bill(store, by, "12h", gpu_price=None, **more) for by in ("team", "pool")]

        before = bills(redis_url=redis_url)
        for path in ("nodes/b", f"namespaces/hub/pods/{pods[0].name}", "namespaces/brief/pods/pod", "namespaces/brief"):
            store.api._call("DELETE", f"/api/v1/{path}?gracePeriodSeconds=0")
        gone = {"metadata": {"name": "brief"}, "spec": {"finalizers": []}}
        store.api._call("PUT", "/api/v1/namespaces/brief/finalize", gone)
        assert [one.rows for one in bills(redis_url=redis_url)] == [one.rows for one in before]

        teams, pools = bills()
    assert (rows(teams).keys(), rows(pools).keys()) == ({"hub", "brief"}, {"main", "A100 80GB"})
    assert pools.notes[0].kind is BillNote.GUESSED
