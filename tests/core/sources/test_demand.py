"""Each model server's own metrics give the same demand for the same load."""

import numpy as np
import pytest

from core.miner.history_needed import history_needed
from core.model.cluster.demand import DEMAND_STEP
from gpuwaste.wiring import App
from sandbox.cluster import Cluster, Node
from tests.support import loaded, serving

pytestmark = pytest.mark.slow

HOURS = 30
# The first pod runs this many requests, and each of the three others half as many.
MOST = 8


def microseconds_spent(requests):
    return lambda hours_ago: (HOURS - hours_ago) * 3600e6 * requests


def metrics_of(server, running):
    """A pod's series as (metric, labels, values), with one request waiting."""
    if server == "tgi":
        return [("tgi_batch_current_size", {}, running), ("tgi_queue_size", {}, 1)]
    if server == "triton":
        model = {"model": "example", "version": "1"}
        spent = ("nv_inference_compute_infer_duration_us", model, microseconds_spent(running))
        return [spent, ("nv_inference_pending_request_count", model, 1)]
    if server == "sglang":  # each tensor-parallel rank repeats the load
        ranks = [{"model_name": "example", "tp_rank": rank} for rank in "01"]
        loads = {"sglang:num_running_reqs": running, "sglang:num_queue_reqs": 1}
        return [(metric, rank, load) for rank in ranks for metric, load in loads.items()]
    engines = [{"model_name": "example", "engine": engine} for engine in "01"]  # each has its share of the load
    loads = {"vllm:num_requests_running": running / 2, "vllm:num_requests_waiting": 0.5}
    return [(metric, engine, load) for engine in engines for metric, load in loads.items()]


def snapshot_of(store):
    scanner = App(store.settings()).scanner
    reader = scanner.source.open(store.end)
    return reader.snapshot(history_needed(reader.inventory, scanner.miner), None, lambda *_: None)


@pytest.mark.parametrize("server", ["sglang", "tgi", "triton", "vllm"])
def test_demand_is_the_requests_running_and_waiting_over_the_most_that_one_replica_ran(server):
    pods = serving.service("chat", requests=None)
    with loaded(Cluster([Node("chat", "chat", len(pods), "H100")], pods, hours=HOURS)) as store:
        for pod in pods:
            for metric, labels, values in metrics_of(server, MOST if pod is pods[0] else MOST / 2):
                store.add_series(metric, {"namespace": "chat", "pod": pod.name, **labels}, values, HOURS)
        (demand,) = snapshot_of(store).demand.values()

    assert demand.server.lower() == server
    assert demand.signals[0].capacity == pytest.approx(MOST)
    assert np.nanmedian(demand.replicas_needed) == pytest.approx((8 + 3 * 4 + 4) / MOST)
    assert (np.nanmedian(demand.replicas), np.nanmedian(demand.queued)) == (4, 1)


def from_hours_ago(hours, value):
    return lambda hours_ago: np.where(hours_ago < hours, value, 0.0)


# By namespace, each of the four pods' values of the metrics that it has besides four requests running.
CACHE = "vllm:kv_cache_usage_perc"
WAITING = "vllm:num_requests_waiting"
SERVICES = {
    "roomy": {CACHE: [from_hours_ago(2, 0.3), 0.1, 0.1, 0.1]},
    "full": {CACHE: [1, 0.1, 0.1, 0.1]},
    "unused": {CACHE: [0, 0, 0, 0]},
    "one-each": {WAITING: [from_hours_ago(2, waiting) for waiting in (1, 0, 0, 3)]},
    "fewer": {WAITING: [3, 0, 0, 0]},
    "lately": {WAITING: [0, 0, 0, 0]},
}


@pytest.fixture(scope="module")
def snapshot():
    pods = {namespace: serving.service(namespace, requests=None) for namespace in SERVICES}
    nodes = [Node(namespace, namespace, serving.REPLICAS, "H100") for namespace in SERVICES]
    with loaded(Cluster(nodes, [pod for own in pods.values() for pod in own], hours=HOURS)) as store:
        for namespace, metrics in SERVICES.items():
            for position, pod in enumerate(pods[namespace]):
                labels = {"namespace": namespace, "pod": pod.name, "model_name": "example"}
                store.add_series("vllm:num_requests_running", labels, 4, HOURS)
                for metric, values in metrics.items():
                    store.add_series(metric, labels, values[position], 10 if namespace == "lately" else HOURS)
        return snapshot_of(store)


def of(namespace, by_key):
    (value,) = (value for key, value in by_key.items() if key.startswith(f"{namespace}/"))
    return value


@pytest.mark.parametrize(("namespace", "capacities"), [("roomy", [4, 0.3]), ("full", [4, 0.9]), ("unused", [4])])
def test_a_caches_capacity_is_the_most_that_one_replica_used_short_of_preempting(snapshot, namespace, capacities):
    assert [signal.capacity for signal in of(namespace, snapshot.demand).signals] == capacities


@pytest.mark.parametrize(("namespace", "queued"), [("one-each", 1), ("fewer", 0)])
def test_a_queue_is_one_waiting_request_for_each_replica_in_the_history_and_in_the_last_hour(
    snapshot, namespace, queued
):
    assert of(namespace, snapshot.demand).queued[-1] == queued
    assert of(namespace, snapshot.queued_lately) == queued


def test_demand_is_unknown_while_the_queue_went_unreported(snapshot):
    needed = of("lately", snapshot.demand).replicas_needed
    assert (~np.isnan(needed)).sum() * DEMAND_STEP / 3600 == pytest.approx(10, abs=0.25)
