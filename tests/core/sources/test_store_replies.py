"""What a metrics store, or whatever stands in front of it, may answer besides data."""

from types import SimpleNamespace

import pytest

from core.model.errors import GpuWasteError, UnavailableError
from core.sources.metrics.dialect import Dialect
from core.sources.metrics.last_hour import DeviceReadingsReader
from core.sources.settings import SourceSettings
from core.sources.store.batching import SELECTOR_CHARS, batches
from core.sources.store.prometheus import Prometheus
from core.sources.store.promql import one_of
from sandbox.loopback import Response, json_response, serving


@pytest.fixture
def store(monkeypatch):
    """It answers with its `reply`, and keeps what it was `asked` and how long its client `slept`."""

    class Store:
        reply, asked, slept = None, [], []

        def answer(self, request):
            self.asked.append(request)
            return self.reply(request) if callable(self.reply) else self.reply

        def client(self, **settings):
            return Prometheus(SourceSettings(**{"prometheus": url} | settings))

    store = Store()
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=store.slept.append))
    with serving(store.answer) as url:
        yield store


def result(rows):
    return json_response({"status": "success", "data": {"result": rows}})


@pytest.mark.parametrize(
    ("reply", "error", "said"),
    [
        (Response(status=204), GpuWasteError, "does not answer like Prometheus"),
        (result([{"metric": {}, "value": [0, "many"]}]), GpuWasteError, "does not answer like Prometheus"),
        (json_response(["denied"], 403), GpuWasteError, "answered 403"),
        (Response(b"<html>", 502, "application/json"), UnavailableError, r"answered 502 \(Bad Gateway\)"),
        (Response(b"no org id\x1b\n", 400), GpuWasteError, r"answered 400 \(no org id\)"),
        (
            json_response({"status": "error", "error": "no ingester", "data": {"result": []}}),
            UnavailableError,
            "ingester",
        ),
        (Response(status=408), UnavailableError, "answered 408"),
        (json_response({"error": "rate limit exceeded"}, 429), UnavailableError, "answered 429"),
    ],
)
def test_any_other_reply_is_an_error_of_our_own_that_says_whether_it_may_pass(store, reply, error, said):
    store.reply = reply
    with pytest.raises(error, match=said):
        store.client().instant("up", 0)


def test_null_is_an_empty_answer(store):
    store.reply = result(None)
    assert store.client().instant("up", 0) == store.client().range("up", 0, 60, 60) == []
    store.reply = json_response({"status": "success", "data": None})
    assert store.client().series("up", 0, 60) == []


@pytest.mark.parametrize(
    "refusal",
    [
        json_response({"error": "exceeded maximum resolution of 11,000 points per timeseries"}, 400),
        Response(b"the query exceeded the maximum number of chunks", 422),
    ],
)
def test_a_range_that_is_too_long_is_read_in_parts(store, refusal):
    def reply(request):
        times = range(int(request.query["start"]), int(request.query["end"]) + 1, 60)
        return refusal if len(times) > 2 else result([{"metric": {}, "values": [[at, "1"] for at in times]}])

    store.reply = reply
    assert [at for _, points in store.client().range("up", 0, 240, 60) for at, _ in points] == [0, 60, 120, 180, 240]


def test_being_told_to_come_back_in_hours_does_not_hang_a_scan(store):
    store.reply = Response(status=429, headers={"Retry-After": "7200"})
    with pytest.raises(UnavailableError):
        store.client().instant("up", 0)
    assert 0 < sum(store.slept) < 60


def test_a_token_is_not_replaced_from_netrc(store, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(netrc))
    store.reply = result([])
    store.client(prometheus_token="s3cret").instant("up", 0)
    assert store.asked[0].headers["Authorization"] == "Bearer s3cret"


@pytest.mark.parametrize(("no_proxy", "is_proxied"), [("example.com", True), ("127.0.0.1", False)])
def test_a_proxy_in_the_environment_is_used_unless_the_store_is_excepted(store, monkeypatch, no_proxy, is_proxied):
    store.reply = result([])
    with serving(lambda _: result([{"metric": {}, "value": [0, "1"]}])) as proxy:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", no_proxy)
        assert store.client().instant("up", 0) == ([({}, 1)] if is_proxied else [])


def test_an_authority_file_that_has_gone_is_an_error_of_our_own(store, tmp_path):
    (authority := tmp_path / "ca.pem").touch()
    client = store.client(prometheus=store.client().address.replace("http", "https"), prometheus_ca_file=authority)
    authority.unlink()
    with pytest.raises(GpuWasteError, match=r"ca\.pem"):
        client.instant("up", 0)


def test_names_with_dots_make_no_longer_an_address_than_others(store):
    store.reply = result([])
    nodes = next(batches([f"10.0.{n // 250}.{n % 250}" for n in range(1000)]))
    store.client().instant(one_of("node", nodes), 0)
    assert len(store.asked[0].target) < SELECTOR_CHARS + 200


def test_an_alerts_past_is_found_under_either_spelling_of_a_cards_id(store):
    watts = [{"metric": {}, "value": [0, "70"]}]
    store.reply = lambda request: result(watts if "uuid=~" in request.query["query"] else [])
    dialect = Dialect(frozenset({"DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_DEV_POWER_USAGE"}), frozenset({"UUID", "uuid"}))
    assert DeviceReadingsReader(store.client(), dialect, {}, 0).usual_watts(["GPU-1##"]) == (70, 70)
