"""An API that hides one namespace's pods, as a filtering proxy does, ends nothing that was approved for them."""

import pytest

from core.sources.inventory import InventoryNote
from core.sources.objects.api_server import ApiServer
from sandbox.cluster import Cluster, Namespace, Node, busy, quiet
from tests.support import kinds, loaded, replica
from tests.support.bot import running_bot
from tests.support.edits import deployment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    pods = [
        replica("ml", "idle", [quiet()], "a"),
        replica("ml", "idle", [quiet()], "a", "b4n8q"),
        replica("other", "busy", [busy()], "b"),
    ]
    nodes = [Node("a", "a100", 2), Node("b", "l4")]
    with loaded(Cluster(nodes, pods, [Namespace("ml", "vision", "team-vision")], interval=240)) as store:
        yield store


def hide_the_pods_of(namespace, monkeypatch):
    listed = ApiServer.list

    def filtered(api, path, **more):
        for item in listed(api, path, **more):
            if not (path.endswith("/pods") and item["metadata"]["namespace"] == namespace):
                yield item

    monkeypatch.setattr(ApiServer, "list", filtered)


def test_the_scan_names_the_namespace_and_calls_no_node_empty(store, monkeypatch):
    assert InventoryNote.UNLISTED not in kinds(store.scan().notes)
    hide_the_pods_of("ml", monkeypatch)
    report = store.scan()
    assert [note.facts["namespaces"] for note in report.notes if note.kind is InventoryNote.UNLISTED] == [["ml"]]
    assert report.findings == ()


def test_an_open_pull_request_stays_open(store, redis_url, monkeypatch):
    with running_bot(store, redis_url, {"a.yaml": deployment()}, ["team-vision"]) as bot:
        bot.scan()
        bot.press("team-vision", "Approve")
        hide_the_pods_of("ml", monkeypatch)
        bot.scan()
        assert [pull["state"] for pull in bot.github.pulls] == ["open"]
