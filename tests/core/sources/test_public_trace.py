"""Production data, replayed through Prometheus: Alibaba's GenAI serving trace of 2026, with invented labels."""

import csv
import gzip
import time
from collections import defaultdict

import numpy as np
import pytest

from sandbox.cluster import Cluster, Exporter, Node, quiet, remote_write
from sandbox.cluster.series import Series, Timeline
from tests.support import Loaded, replica, shared_data

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trace():
    """Each pod's utilisation by second, shifted to end now."""
    pods = defaultdict(dict)
    with gzip.open(shared_data("traces/alibaba-genai-2026/pod_gpu_duty_cycle_anon.csv.gz"), "rt") as file:
        for row in csv.DictReader(file):
            pods[f"p{row['container_ip'][:12]}"][int(float(row["timestamp_anon"]))] = float(row["value"])
    shift = int(time.time()) - max(map(max, pods.values()))
    return {pod: {second + shift: value for second, value in sorted(samples.items())} for pod, samples in pods.items()}


def replay(trace, url):
    end, start = max(map(max, trace.values())), min(map(min, trace.values()))
    pods = [replica("genai", name, [quiet()], name, age=(end - min(trace[name])) / 3600) for name in trace]
    cluster = Cluster([Node(name, "genai") for name in trace], pods, exporter=Exporter(()), hours=(end - start) / 3600)
    store = Loaded.into(cluster, url, end=end)
    for pod in pods:
        samples = trace[pod.node]
        labels = {"UUID": f"GPU-{pod.node}", "Hostname": pod.node, "namespace": "genai", "pod": pod.name}
        series = Series("DCGM_FI_DEV_GPU_UTIL", labels, np.full(len(samples), True), np.array([*samples.values()]))
        remote_write.write(url, [series], Timeline(np.array([*samples]), end), set())
    return store


def test_no_pod_that_worked_in_its_last_four_hours_is_called_idle(trace, prometheus):
    store, called_idle, judged = replay(trace, prometheus), 0, 0
    for hours_ago in np.arange(0, 18.5, 0.75):
        at, report = store.end - hours_ago * 3600, store.scan(hours_ago)
        judged += len(trace) - len(report.unjudged)
        for finding in (finding for finding in report.findings if finding.kind == "idle"):
            called_idle += 1
            assert not any(value for second, value in trace[finding.name].items() if at - 4 * 3600 < second <= at)
    print(f"{called_idle} idle findings in {judged} judgements")
    assert called_idle > 0
