"""Each GPU's mean over the last four hours is the same however it is read, and a cached scan reads only the newest."""

from datetime import UTC, datetime

import pytest

from gpuwaste.settings import Secrets
from gpuwaste.wiring import App
from sandbox.cluster import between, busy
from tests.support import Loaded, loaded, one_idle_one_busy
from tests.support.gateway import gateway


def busy_until_two_hours_ago(**more):
    cluster = one_idle_one_busy(hours=8, **more)
    cluster.pods[0].gpus = [between(8, 2, busy(0.8))]
    return cluster


def means(store, hours_ago=0, redis_url=None, **settings):
    scanner = App(store.settings(**settings), Secrets(redis_url=redis_url)).scanner
    reader = scanner.open(datetime.fromtimestamp(store.end - hours_ago * 3600, UTC), cache=scanner.cache())
    return {workload.name: workload.pods[0].recent_mean for workload in reader.inventory.workloads.values()}


def tallies_among(requests):
    return [request.query["query"] for request in requests if request.query.get("query", "").startswith("sum_over")]


@pytest.fixture(scope="module")
def store():
    with loaded(busy_until_two_hours_ago(), with_api=False) as store:
        yield store


def test_the_mean_is_of_four_hours(store):
    assert means(store)["idle"] == pytest.approx(means(store, 2)["idle"] / 2, abs=0.03)
    assert means(store, 2)["idle"] > 0.6


@pytest.mark.parametrize(("hours_ago", "hours_asked"), [(1, 1), (2, 2), (0, 1), (0.5, 4)])
def test_only_the_hours_that_no_earlier_scan_read_are_asked_for(store, redis_url, hours_ago, hours_asked):
    with gateway(store.url) as (url, passed):
        means(store, hours_ago, redis_url, prometheus=url)
        passed.clear()
        assert means(store, 0, redis_url, prometheus=url) == pytest.approx(means(store))
    assert len(tallies_among(passed)) == hours_asked


def test_hours_that_arrive_late_count_once_they_have(prometheus, redis_url):
    cluster = busy_until_two_hours_ago()
    cluster.nodes[0].blind = (3.9, 1.5)
    store = Loaded.into(cluster, prometheus)
    assert means(store, 1, redis_url)["idle"] > 0
    assert means(store, 0, redis_url)["idle"] < 0.1
    busy_until_two_hours_ago(relabel=lambda labels: labels | {"replica": "behind"}).load(prometheus, end=store.end)
    assert means(store, 0, redis_url) == pytest.approx(means(store))
    assert means(store, 0, redis_url)["idle"] > 0.3


@pytest.mark.parametrize("said", ["query would load too many samples", "query timed out"])
def test_a_store_that_refuses_to_answer_for_all_gpus_at_once_is_asked_about_some(store, said):
    def refuse_the_whole_fleet(request, reply):
        is_too_much = tallies_among([request]) and "UUID=~" not in request.query["query"]
        return {"status": "error", "error": said} if is_too_much else reply

    with gateway(store.url, alter=refuse_the_whole_fleet) as (url, passed):
        assert means(store, prometheus=url) == means(store)
    assert len(tallies_among(passed)) == 2
