"""Each model server's own metrics give the same demand for the same load."""

import numpy as np
import pytest

from core.miner.history_needed import history_needed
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


@pytest.mark.parametrize("server", ["sglang", "tgi", "triton", "vllm"])
def test_demand_is_the_requests_running_and_waiting_over_the_most_that_one_replica_ran(server):
    pods = serving.service("chat", requests=None)
    with loaded(Cluster([Node("chat", "chat", len(pods), "H100")], pods, hours=HOURS)) as store:
        for pod in pods:
            for metric, labels, values in metrics_of(server, MOST if pod is pods[0] else MOST / 2):
                store.add_series(metric, {"namespace": "chat", "pod": pod.name, **labels}, values, HOURS)
        scanner = App(store.settings()).scanner
        reader = scanner.source.open(store.end)
        snapshot = reader.snapshot(history_needed(reader.inventory, scanner.miner), None, lambda *_: None)

    (demand,) = snapshot.demand.values()
    assert demand.server.lower() == server
    assert demand.signals[0].capacity == pytest.approx(MOST)
    assert np.nanmedian(demand.replicas_needed) == pytest.approx((8 + 3 * 4 + 4) / MOST)
    assert (np.nanmedian(demand.replicas), np.nanmedian(demand.queued)) == (4, 1)
