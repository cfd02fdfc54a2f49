"""One small simulated cluster at a fixed time, with something for every list that a command prints."""

from datetime import UTC, datetime

import pytest

from sandbox import servers
from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, StateMetrics, busy, faulty, notebook, quiet, until
from tests.support import Loaded, replica

END = int(datetime(2025, 6, 4, 12, 36, tzinfo=UTC).timestamp())


def job(namespace, name, gpus, node, **more):
    return Pod(namespace, f"{name}-x7k2p", gpus, node, [("Job", name)], **more)


def cluster():
    nodes = [
        Node("serving-1", "serving", 4),
        Node("lab-1", "lab"),
        Node("training-1", "training", 4, "H100"),
        Node("batch-1", "batch", 2, "T4"),
        Node("embedding-1", "embedding", 2, "L4"),
        Node("spare-1", "spare", model="T4"),
        Node("blind-1", "blind", blind=(100, 0)),
        Node("split-1", "split", 2),
        Node("split-2", "split", 2),
    ]
    evaluations = [
        job("speech", f"eval-{n}", [busy(0.8)], "batch-1", age=6 + 5 * n, ended=4 + 5 * n, waited=n % 2, pool="batch")
        for n in range(32)
    ]
    pods = [
        replica("vision", "ranker", [quiet()], "serving-1", pool="serving"),
        replica("vision", "ranker", [quiet()], "serving-1", "b4n8q", pool="serving"),
        replica("speech", "standby", [quiet()], "serving-1", owner_annotations={"gpu-waste/keep": "true"}),
        replica("speech", "transcriber", [busy(0.6)], "serving-1"),
        replica("speech", "unseen", [quiet()], "blind-1"),
        replica("vision", "embed-docs", [busy(0.04, 1536)], "embedding-1"),
        replica("vision", "embed-code", [busy(0.04, 1536)], "embedding-1"),
        replica("vision", "left", [busy(0.6)], "split-1"),
        replica("vision", "right", [busy(0.6)], "split-2"),
        notebook("hub", "one@example.com", [quiet()], "lab-1", labels={"team": "vision"}),
        job("speech", "hung", [until(14, busy(0.8))], "training-1"),
        job("vision", "hot", [faulty(busy(0.8), "temp", 90, when=(1, 0))], "training-1"),
        Pod("vision", "warm-cache", [busy(0.99, 5200)] * 2, "training-1"),
        job("vision", "waits-for-waste", [busy()] * 2, None, age=5, pool="serving"),
        job("speech", "waits-for-a-move", [busy()] * 2, None, age=3, pool="split"),
        job("speech", "too-big", [busy()] * 8, None, age=2, pool="training"),
        *evaluations,
    ]
    namespaces = [Namespace("vision", "vision", "team-vision"), Namespace("speech", "speech", "team-speech")]
    exporter = Exporter((*Exporter.signals, "temp"))
    return Cluster(nodes, pods, namespaces, exporter, StateMetrics(allowlist=True), interval=240)


@pytest.fixture(scope="session")
def store():
    with servers.prometheus() as url:
        yield Loaded.into(cluster(), url, end=END)
