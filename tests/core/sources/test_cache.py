"""A cached scan reads less, and says exactly what a fresh one would."""

import pytest

from sandbox import servers
from sandbox.cluster import Node, Pod, StateMetrics, between, busy, quiet
from tests.support import Loaded, loaded, one_idle_one_busy, replica
from tests.support.gateway import gateway
from tests.support.situations import SITUATIONS, cluster_of

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[5, 1])
def store(request):
    """Every fifth situation, and then all."""
    situations = dict(list(SITUATIONS.items())[:: request.param])
    with loaded(cluster_of(situations, state=StateMetrics(allowlist=True)), with_api=False) as store:
        yield store


@pytest.mark.parametrize("hours_ago", [1, 26.4])
def test_a_scan_after_an_earlier_one_gives_the_fresh_report(store, redis_url, hours_ago):
    store.scan(hours_ago, redis_url)
    assert store.scan(0, redis_url) == store.scan()


def test_a_later_scan_in_the_cache_does_not_leak_into_an_earlier_one(store, redis_url):
    store.scan(0, redis_url)
    assert store.scan(40, redis_url) == store.scan(40)


def longest_range_hours(requests):
    """Leaving out the close looks at single hours, and the look for gaps, which reads two GPUs."""
    ranges = [r.query for r in requests if r.path.endswith("query_range") and r.query["step"] != "60s"]
    ranges = [query for query in ranges if not query["query"].startswith("group(")]
    return max(float(query["end"]) - float(query["start"]) for query in ranges) / 3600


def test_the_next_hours_scan_reads_only_the_last_hours_unless_it_is_another_tenants(prometheus, redis_url):
    store = Loaded.into(one_idle_one_busy(), prometheus)
    with gateway(prometheus) as (url, passed):
        store.scan(1, redis_url, prometheus=url)
        for other, cached in (
            ({}, True),
            ({"prometheus_headers": {"X-Scope-OrgID": "b"}}, False),
            ({"selector": 'a=""'}, False),
        ):
            passed.clear()
            store.scan(0, redis_url, prometheus=url, **other)
            assert (longest_range_hours(passed) <= 2) == cached


@pytest.mark.parametrize(
    "missed", [(0.95, 0.85), (0.75, 0.63), (3.5, 3.3)], ids=["in the last hour", "at an hour's end", "hours ago"]
)
def test_work_that_arrives_late_from_another_replica_is_still_seen(prometheus, redis_url, missed):
    cluster = one_idle_one_busy(hours=48)
    cluster.nodes[0].blind = missed
    cluster.nodes.append(Node("gpu-0", "l4"))
    cluster.pods.append(replica("ml", "elsewhere", [busy()], "gpu-0"))
    store = Loaded.into(cluster, prometheus)
    assert [finding.kind for finding in store.scan(0, redis_url).findings] == ["idle"]
    late = one_idle_one_busy(hours=48, relabel=lambda labels: labels | {"prometheus_replica": "behind"})
    late.pods[0].gpus = [between(*missed, busy())]
    late.load(prometheus, end=store.end)
    assert "idle" not in [finding.kind for finding in store.scan(0, redis_url).findings]


def test_the_last_minute_of_work_is_looked_for_only_once(prometheus, redis_url):
    cluster = one_idle_one_busy(hours=48)
    cluster.pods[0].gpus = [between(40, 30.3, busy())]
    store = Loaded.into(cluster, prometheus)
    with gateway(prometheus) as (url, passed):
        store.scan(1, redis_url, prometheus=url)
        assert any(request.query.get("step") == "60s" for request in passed)
        passed.clear()
        [finding] = store.scan(0, redis_url, prometheus=url).findings
        assert not any(request.query.get("step") == "60s" for request in passed)
    assert finding.wasted_gpu_hours == pytest.approx(30.3, abs=0.05)


@pytest.mark.parametrize(("signal", "hours_ago"), [("enc", 0.1), ("enc", 0.9), ("util", 0.1), ("util", 0.9)])
def test_work_that_one_later_signal_shows_since_the_last_scan_is_seen(prometheus, redis_url, signal, hours_ago):
    def briefly_working(probe):
        return quiet()(probe) | {signal: 40.0 * (abs(probe.hours_ago - hours_ago) < 0.05)}

    cluster = one_idle_one_busy(hours=48)
    cluster.pods[0].gpus = [briefly_working]
    store = Loaded.into(cluster, prometheus)
    assert [finding.kind for finding in store.scan(1, redis_url).findings] == ["idle"]
    assert "idle" not in [finding.kind for finding in store.scan(0, redis_url).findings]


def test_a_cache_that_is_down_costs_nothing_but_time(prometheus):
    store = Loaded.into(one_idle_one_busy(), prometheus)
    assert store.scan(0, f"redis://127.0.0.1:{servers.free_port()}") == store.scan()


def losing(store, is_lost):
    """Alters a store's answers so that they lack the points for which `is_lost(query, labels, hours_ago)`."""

    def alter(request, reply):
        if request.path.endswith("query_range") and store.is_short:
            rows = reply["data"]["result"]
            for row in rows:
                query, labels = request.query["query"], row["metric"]
                row["values"] = [
                    one for one in row["values"] if not is_lost(query, labels, (store.end - one[0]) / 3600)
                ]
            reply["data"]["result"] = [row for row in rows if row["values"]]
        return reply

    return gateway(store.url, alter=alter)


@pytest.fixture(scope="module")
def with_a_past():
    """A service that worked before its last rollout, and a GPU that a pod has since left."""
    cluster = one_idle_one_busy(hours=120, state=StateMetrics(allowlist=True))
    cluster.nodes[0].cards = 4
    cluster.pods = [
        replica("ml", "idle", [quiet()], "gpu-1"),
        replica("ml", "rolled", [between(60, 50, busy())], "gpu-1", rollout="7f8b9c6d5", age=110, ended=40),
        replica("ml", "rolled", [quiet()], "gpu-1", age=39),
        Pod("ml", "ran", [busy()], "gpu-1", age=70, ended=30),
    ]
    with loaded(cluster, with_api=False) as store:
        yield store


@pytest.mark.parametrize(
    ("is_lost", "hours_ago"),
    [
        pytest.param(lambda query, labels, hours: hours > 6, 1, id="all but the last hours"),
        pytest.param(lambda query, labels, hours: 45 < hours < 65, 1, id="a day in the middle"),
        pytest.param(lambda query, labels, hours: "UUID" in labels and 10 < hours < 20, 1, id="only some GPUs' hours"),
        pytest.param(lambda query, labels, hours: "exported_pod=~" in query, 1, id="ended pods"),
        pytest.param(
            lambda query, labels, hours: "exported_pod=~" in query and hours > 45,
            37,
            id="some hours of ended pods, 37 h ago",
        ),
    ],
)
def test_a_short_answer_does_not_outlive_the_stores_healing(with_a_past, redis_url, is_lost, hours_ago):
    store = with_a_past
    store.is_short = True
    with losing(store, is_lost) as (url, _):
        assert store.scan(hours_ago, redis_url, prometheus=url) != store.scan(hours_ago)
        store.is_short = False
        assert store.scan(0, redis_url, prometheus=url) == store.scan()
