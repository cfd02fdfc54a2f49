"""One cluster for the bot's tests. Its history is long enough for a test's clock to move through it."""

import pytest

from sandbox.cluster import Cluster, Namespace, Node, Pod, StateMetrics, between, busy, notebook, quiet, until
from tests.support import loaded, replica
from tests.support.bot import FILES, running_bot
from tests.support.memo import asking_once


@pytest.fixture(scope="session")
def store():
    old = {"age": 500}
    pods = [
        replica("vision", "ranker", [quiet()], "serving", **old),
        replica("vision", "ranker", [quiet()], "serving", "b4n8q", **old),
        replica("speech", "wakes", [between(20, 0, busy())], "serving", **old),
        replica("search", "unlisted", [quiet()], "serving", **old),
        replica("nowhere", "lost", [quiet()], "serving", **old),
        replica("safety", "flaky", [quiet()], "flaky", **old),
        Pod("speech", "train-x7k2p", [until(5, busy())], "training", [("Job", "train")], **old),
        notebook("hub", "one@example.com", [quiet()], "lab", labels={"team": "vision"}, **old),
        notebook("hub", "two", [between(9, 8, busy())], "lab", labels={"team": "speech"}, **old),
    ]
    nodes = [
        Node("serving", "serving", 5),
        Node("flaky", "flaky", blind=(3, 0)),
        Node("training", "training"),
        Node("lab", "lab", 2),
    ]
    namespaces = [Namespace(name, name, f"team-{name}") for name in ("vision", "speech", "safety", "nowhere")]
    namespaces.append(Namespace("search", "vision", "team-search"))
    cluster = Cluster(nodes, pods, namespaces, state=StateMetrics(allowlist=True), hours=400, interval=240)
    with loaded(cluster, False) as store, asking_once(store.url):
        yield store


@pytest.fixture
def bot(store, redis_url):
    channels = ["team-vision", "team-speech", "team-search", "team-safety"]
    with running_bot(store, redis_url, FILES, channels, ["one@example.com", "two@example.com"]) as bot:
        yield bot
