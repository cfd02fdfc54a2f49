"""Google's and Azure's stores give the same answers as plain Prometheus, and Thanos is read raw."""

from functools import cache

import pytest

from core.miner.mine import HistoryNote
from core.model.base import DAY, HOUR, WEEK
from core.model.checks import Status
from core.model.errors import GpuWasteError
from core.sources.checks.store import check_store
from core.sources.store.prometheus import Prometheus
from sandbox.cluster import Cluster, Namespace, Node, Pod, StateMetrics, busy, quiet
from tests.support import Loaded, by_label, gpuwaste, kinds, loaded, replica, serving
from tests.support.hosted import azure, exact_names_only, google, hosted, refusal, thanos

pytestmark = pytest.mark.slow

INDEX = ("series", "labels", "label/pod/values")


def cluster(**more):
    """Its pods, its node and its namespace that have gone all went over twelve hours ago."""
    jobs = [
        Pod("gone", f"fit-{n}-x7k2p", [busy()], "batch", [("Job", f"fit-{n}")], age=20 + 3 * n, ended=18 + 3 * n)
        for n in range(12)
    ]
    pods = [
        replica("ml", "idle", [quiet()], "serving"),
        replica("ml", "moved", [busy()], "removed", rollout="7c8d9f5b6", ended=30),
        replica("ml", "moved", [quiet()], "serving", age=30),
        *jobs,
    ]
    nodes = [Node("serving", "serving", 2), Node("batch", "batch"), Node("removed", "old", ended=30)]
    return Cluster(nodes, pods, [Namespace("ml", "vision")], state=StateMetrics(allowlist=True), interval=240, **more)


@pytest.fixture(scope="module")
def store():
    with loaded(cluster(), with_api=False) as store:
        store.add_series("once", {"pod": "long-ago", "rare": "yes"}, lambda ago: ago)
        yield store


@pytest.fixture(scope="module")
def printed(store):
    @cache
    def printed(command, url):
        flags = [] if command == "doctor" else ["--format=json"]
        done = gpuwaste(command, *store.flags, f"--prometheus={url}", *flags, COLUMNS="1000")
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout.replace(url, "URL")

    return printed


@pytest.mark.parametrize("rule", [google, azure])
@pytest.mark.parametrize(
    ("command", "shows"), [("scan", "moved"), ("showback", "gone"), ("queue", "batch"), ("doctor", "history")]
)
def test_a_command_prints_the_same_through_a_hosted_store(store, printed, rule, command, shows):
    with hosted(store.url, rule) as (url, _):
        through_gateway = printed(command, url)
    assert shows in through_gateway
    assert through_gateway == printed(command, store.url)


@pytest.fixture(scope="module")
def store_with_a_model_server():
    nodes = [Node("chat", "chat", serving.REPLICAS, "H100")]
    with loaded(Cluster(nodes, serving.service("chat"), keda=True, interval=240, hours=170)) as store:
        yield store


@pytest.mark.parametrize("rule", [exact_names_only, google, azure])
def test_a_model_server_gets_the_same_replay_through_a_hosted_store(store_with_a_model_server, rule):
    store = store_with_a_model_server
    with hosted(store.url, rule) as (url, _):
        (replay,) = store.scan_result(prometheus=url).replays.values()
    assert (replay.server, replay.chosen.policy.minimum) == ("vLLM", 1)
    assert [replay] == list(store.scan_result().replays.values())


@pytest.mark.parametrize("rule", [google, azure])
def test_a_refusal_is_remembered(store, rule):
    with hosted(store.url, rule) as (url, log):
        client = Prometheus(store.settings(prometheus=url))
        for _ in range(3):
            assert client.label_values("pod", ["once"], store.end - WEEK, store.end) == {"long-ago"}
    assert len([status for _, status in log if status != 200]) == 1


def test_azures_twelve_hours_do_not_cut_the_first_question_short(store):
    with hosted(store.url, azure) as (url, _):
        client = Prometheus(store.settings(prometheus=url))
        rows = client.series('kube_pod_owner{namespace="gone"}', store.end - WEEK, store.end)
    assert len(rows) == 12


def test_plain_prometheus_is_asked_through_its_index_alone(store):
    with hosted(store.url, lambda *_: None) as (url, log):
        ask_all_three(Prometheus(store.settings(prometheus=url)), store.end - WEEK, store.end)
    assert [endpoint for endpoint, _ in log] == ["series", *INDEX]


def ask_all_three(client, start, end):
    assert client.series("once", start, end) == [{"__name__": "once", "pod": "long-ago", "rare": "yes"}]
    assert client.label_names(["once"], start, end) == {"__name__", "pod", "rare"}
    assert client.label_values("pod", ["once"], start, end) == {"long-ago"}


@pytest.mark.parametrize("provider", ["google", "azure"])
def test_a_known_store_is_never_asked_through_its_index(store, provider, monkeypatch):
    monkeypatch.setattr("core.sources.store.prometheus.provider_of", lambda _: provider)
    with hosted(store.url, azure) as (url, log):
        ask_all_three(Prometheus(store.settings(prometheus=url)), store.end - WEEK, store.end)
    assert set(log) == {("query", 200)}


def test_more_than_azures_32_days_is_read_in_parts(store):
    with hosted(store.url, azure) as (url, _):
        client = Prometheus(store.settings(prometheus=url))
        ask_all_three(client, store.end - 90 * DAY, store.end)
        parts = client.range("vector(1)", store.end - 90 * DAY, store.end, DAY)
    assert [at for _, points in parts for at, _ in points] == list(range(store.end - 90 * DAY, store.end + 1, DAY))


def test_labels_that_take_too_many_samples_are_read_in_parts(store):
    def rule(endpoint, asked):
        if endpoint == "query" and int(asked["query"][0].split("[")[1].split("s")[0]) > DAY:
            return refusal(422, "query processing would load too many samples")
        return azure(endpoint, asked)

    with hosted(store.url, rule) as (url, _):
        client = Prometheus(store.settings(prometheus=url))
        assert len(client.series('kube_pod_owner{namespace="gone"}', store.end - WEEK, store.end)) == 12


def test_being_shut_out_for_a_while_does_not_give_the_index_up(store):
    replies = [refusal(403, "denied")] * 2
    with hosted(store.url, lambda *_: replies.pop() if replies else None) as (url, log):
        client = Prometheus(store.settings(prometheus=url))
        with pytest.raises(GpuWasteError, match="403"):
            client.series("once", store.end - WEEK, store.end)
        assert client.series("once", store.end - WEEK, store.end)
    assert log[-1] == ("series", 200)


def test_earlier_pods_are_found_where_owners_kinds_are_in_lower_case(store, prometheus):
    def lowered(labels):
        is_gone = labels["__name__"] == "kube_pod_owner" and "7c8d9f5b6" in labels["pod"]
        return labels | {"owner_kind": labels["owner_kind"].lower()} if is_gone else labels

    lower_case = Loaded.into(cluster(relabel=lowered), prometheus, end=store.end)
    key = by_label(store.scan_result().inventory.workloads.values())["ml/moved"].key
    usage = lower_case.scan_result().usage[key]
    assert usage.history_hours > 100
    assert usage.longest_run_hours == store.scan_result().usage[key].longest_run_hours > 0


def test_thanos_is_read_raw_and_the_report_says_how_far_back_that_goes(store):
    assert HistoryNote.TOO_SHORT not in kinds(store.scan().notes)
    with hosted(store.url, thanos(raw_since=store.end - 48 * HOUR)) as (url, _):
        report = store.scan(prometheus=url)
    (note,) = (note for note in report.notes if note.kind is HistoryNote.TOO_SHORT)
    assert note.facts["hours"] == pytest.approx(48, abs=2)


def test_doctor_tells_short_raw_retention_from_short_retention(store):
    def retention(url):
        settings = store.settings(prometheus=url)
        *_, check = check_store(Prometheus(settings), settings, store.end, 30 * DAY)
        assert check.status is Status.GAP
        return check.mend

    with hosted(store.url, thanos(raw_since=store.end - 48 * HOUR)) as (url, _):
        assert retention(url) == "--retention.resolution-raw=30d"
    assert retention(store.url).endswith("retention: 30d")
