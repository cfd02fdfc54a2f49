"""A source that is wrong or endlessly slow, and does not say so, is an error and never an empty cluster."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import pytest
from structlog.testing import capture_logs

from core.model.errors import UnavailableError
from core.sources.checks.store import check_store
from core.sources.objects.api_server import ApiServer
from core.sources.objects.from_state_metrics import read_objects
from core.sources.settings import SourceSettings
from core.sources.store.clock import StoreClock
from core.sources.store.prometheus import Prometheus
from gpuwaste.wiring import App
from sandbox.cluster import Exporter, Node, Pod
from sandbox.loopback import json_response, serving
from tests.support import loaded, one_idle_one_busy
from tests.support.gateway import gateway

HEAD = b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n"


@pytest.fixture(scope="module")
def store():
    with loaded(one_idle_one_busy(hours=6)) as store:
        yield store


def api_at(url, folder):
    (path := folder / "kubeconfig").write_text(
        f"{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], users: [],"
        f" clusters: [{{name: a, cluster: {{server: '{url}'}}}}]}}"
    )
    return ApiServer(path)


def listing_no_pods(monkeypatch):
    listed = ApiServer.list
    monkeypatch.setattr(
        ApiServer, "list", lambda api, path, **more: iter(()) if path.endswith("/pods") else listed(api, path, **more)
    )


def test_an_api_that_lists_none_of_the_pods_that_the_gpus_name_is_an_error(store, monkeypatch):
    listing_no_pods(monkeypatch)
    with pytest.raises(UnavailableError, match=r"lists no pod with a GPU, but Prometheus names 2 pods \(ml/busy"):
        store.scan()


@pytest.mark.slow
def test_so_it_is_if_only_kube_state_metrics_names_them(monkeypatch):
    with loaded(one_idle_one_busy(hours=6, exporter=Exporter(holder=None))) as store:
        listing_no_pods(monkeypatch)
        with pytest.raises(UnavailableError, match="names 2 pods"):
            store.scan()


@pytest.mark.parametrize("path", ["/api/v1/pods", "/apis/policy/v1/poddisruptionbudgets"])
@pytest.mark.parametrize("status", [200, 404])
def test_a_list_that_every_cluster_has_is_never_taken_for_empty(tmp_path, path, status):
    with serving(lambda _: json_response({"kind": "Status", "status": "Failure"}, status)) as url:
        api = api_at(url, tmp_path)
        with pytest.raises(UnavailableError, match=f"answered {status}"):
            list(api.list(path))
        if status == 404:
            assert list(api.list("/apis/keda.sh/v1alpha1/scaledobjects")) == []


@contextmanager
def trickling(at_once):
    """Sends `at_once`, and then a byte now and then. Gives its address, and an event for when the client hangs up."""
    hung_up, stopping = threading.Event(), threading.Event()

    def attend():
        with listener.accept()[0] as client, suppress(OSError):
            client.sendall(at_once)
            while not stopping.wait(0.01):
                client.sendall(b" ")
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=attend, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", hung_up
        finally:
            stopping.set()


@pytest.mark.parametrize("at_once", [HEAD, HEAD[:-4]], ids=["body", "headers"])
@pytest.mark.parametrize("server", ["Prometheus", "The Kubernetes API"])
def test_an_answer_that_trickles_is_logged_and_given_up(monkeypatch, tmp_path, server, at_once):
    monkeypatch.setattr("core.sources.store.prometheus.QUERY_SECONDS", 0.3)
    monkeypatch.setattr("core.sources.objects.api_server.PAGE_SECONDS", 0.3)
    monkeypatch.setattr("core.sources.store.deadline.REPORT_EVERY_SECONDS", 0.02)
    with trickling(at_once) as (url, hung_up), capture_logs() as logged:
        is_store = server == "Prometheus"
        ask = Prometheus(SourceSettings(prometheus=url)).now if is_store else api_at(url, tmp_path).preferred_versions
        with pytest.raises(UnavailableError, match=f"{server} at .* did not finish an answer"):
            ask()
        assert at_once != HEAD or hung_up.wait(30)
    assert {line["event"] for line in logged} == {"still waiting"}


def test_a_scan_that_has_had_its_time_asks_nothing_more(store, monkeypatch):
    monkeypatch.setattr("core.service.scan.scanner.SCAN_SECONDS", 0)
    with pytest.raises(UnavailableError, match="was given up"):
        store.scan()


def ahead_by(store, seconds):
    def alter(request, reply):
        if request.query.get("query") == "vector(time())":
            value = reply["data"]["result"][0]["value"]
            value[1] = str(float(value[1]) + seconds)
        return reply

    return gateway(store.url, alter=alter)


@pytest.mark.parametrize(("ahead", "minutes", "said"), [(600, 10, "behind"), (-600, -10, "ahead of"), (-30, 0, None)])
def test_the_time_is_the_stores_and_doctor_reports_skew(store, ahead, minutes, said):
    with ahead_by(store, ahead) as (url, _):
        settings = SourceSettings(prometheus=url)
        clock = StoreClock(Prometheus(settings))
        clock.set()
        checks = list(check_store(Prometheus(settings), settings, store.end, 3600))
        of_a_command = App(store.settings(prometheus=url)).at
    for now in (clock(), of_a_command):
        assert round((now - datetime.now(UTC)).total_seconds() / 60) == minutes
    assert [check.seen.partition("seconds ")[2] for check in checks if "clock" in check.seen] == (
        [f"{said} the store's"] if said else []
    )


def test_the_clock_stays_right_when_the_machines_jumps(store, monkeypatch):
    clock = StoreClock(Prometheus(SourceSettings(prometheus=store.url)))
    clock.set()
    right = time.time()
    monkeypatch.setattr("core.sources.store.clock.time.time", lambda: right - 600)
    assert clock().timestamp() == pytest.approx(right, abs=60)


def test_without_the_api_the_pods_of_nodes_with_no_gpu_are_not_read():
    """The store refuses any query that touches as many samples as there are such pods."""
    cluster = one_idle_one_busy(hours=1)
    cluster.nodes.append(Node("cpu-1", "cpu", 0))
    cluster.pods += [Pod("ml", f"web-{n}", [], "cpu-1") for n in range(300)]
    with loaded(cluster, False, "--query.max-samples=200") as store:
        settings = SourceSettings(prometheus=store.url)
        objects = read_objects(Prometheus(settings), settings, store.end)
    assert (len(objects.pods), objects.nodes["gpu-1"].requested["pods"]) == (2, 2)
