"""Approve's narrow scan makes the same remedy as a whole one, and reads nothing that the change does not reach."""

from datetime import UTC, datetime

import pytest

from core.decision.remedies import group_into_remedies, remedy_again
from core.service.scan.recheck import focus_of, scan_what_it_reaches
from gpuwaste.wiring import App
from sandbox.cluster import Cluster, Node, Pod, between, busy, notebook, quiet, until
from tests.support import loaded, replica
from tests.support.edits import small

pytestmark = pytest.mark.slow


def kubeflow(namespace, activity, node):
    return Pod(namespace, "lab-0", [activity], node, [("StatefulSet", "lab"), ("Notebook", "lab")])


@pytest.fixture(scope="module")
def store():
    pods = [
        replica("ml", "idle", [quiet()], "shared"),
        replica("woken", "app", [until(0.2, quiet(), then=busy())], "shared"),
        notebook("hub", "left", [quiet()], "shared"),
        notebook("hub", "working", [between(6, 0, busy())], "far"),
        kubeflow("one", quiet(), "shared"),
        kubeflow("two", between(9, 0, busy()), "far"),
        replica("elsewhere", "app", [busy()], "other"),
        *small("small", 0.03),
    ]
    nodes = [Node("shared", "a100", 4), Node("far", "a100", 2), Node("other", "a100"), Node("spare", "spare")]
    with loaded(Cluster([*nodes, Node("small", "small", 6, "L4")], pods, interval=240)) as store:
        yield store


@pytest.fixture(scope="module")
def scanner(store):
    return App(store.settings()).scanner


def remedies(scanner, at):
    result = scanner.scan(at)
    return {remedy.target.label: remedy for remedy in group_into_remedies(result.findings, result)}


@pytest.fixture(scope="module")
def now(store):
    return datetime.fromtimestamp(store.end, UTC)


@pytest.fixture(scope="module")
def whole(scanner, now):
    return remedies(scanner, now)


@pytest.mark.parametrize(
    ("target", "nodes"),
    [
        ("ml/idle", {"shared"}),
        ("hub/hub", {"shared", "far"}),
        ("notebook-controller", {"shared", "far"}),
        ("small", {"small"}),
        ("spare", {"spare"}),
    ],
)
def test_it_comes_to_the_same_remedy_from_only_the_nodes_that_it_reaches(scanner, whole, now, target, nodes):
    result = scan_what_it_reaches(scanner, whole[target], now)
    assert remedy_again(whole[target], result, ()) == whole[target]
    assert result.inventory.nodes.keys() == nodes


def test_kubeflows_culler_outlasts_a_run_in_a_namespace_with_no_finding(scanner, whole, now):
    remedy = whole["notebook-controller"]
    assert focus_of(remedy).namespaces == {"one"}
    assert remedy_again(remedy, scan_what_it_reaches(scanner, remedy, now), ()).advice.sizes["timeout"] >= 9 * 3600


def test_work_since_the_card_was_posted_is_seen(store, scanner, now):
    earlier = remedies(scanner, datetime.fromtimestamp(store.end - 3600, UTC))["woken/app"]
    assert earlier.action == "scale_to_zero"
    assert remedy_again(earlier, scan_what_it_reaches(scanner, earlier, now), ()) is None
