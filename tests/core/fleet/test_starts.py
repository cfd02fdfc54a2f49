"""A card says that a change starts a job only if the change frees the GPUs at once."""

from core.actions.shrink_gpu_request import ShrinkRisk
from gpuwaste.wiring import App
from sandbox.cluster import Cluster, Node, Pod, between, busy, notebook, quiet
from tests.support import kinds, loaded, replica


def test_only_what_frees_gpus_at_once_starts_a_job():
    spare = [busy(), quiet(0), quiet(0)]
    pods = [
        replica("rolling", "app", spare, "rolling"),
        Pod("ordered", "app-0", spare, "ordered", [("StatefulSet", "app")]),
        notebook("overdue", "one", [quiet()], "overdue"),
        notebook("not-yet", "one", [between(66, 6, busy())], "not-yet"),
    ]
    nodes = [Node(pod.node, pod.node, len(pod.gpus)) for pod in pods]
    pods += [Pod("ml", node.name, [busy()], None, age=5, pool=node.pool) for node in nodes]
    with loaded(Cluster(nodes, pods, interval=240)) as store:
        remedies = {
            r.target.namespace: r for r in App(store.settings(threshold=0)).planner.remedies(store.scan_result(), {})
        }

    starts = {
        name: remedies[name].starts and remedies[name].starts.job
        for name in ("rolling", "ordered", "overdue", "not-yet")
    }
    assert starts == {"rolling": None, "ordered": "ml/ordered", "overdue": "ml/overdue", "not-yet": None}
    assert ShrinkRisk.NEEDS_FREE_GPUS in kinds(remedies["rolling"].advice.risks)


def test_a_remedy_says_how_few_of_its_workloads_would_make_room():
    pods = [notebook("hub", f"user{n}", [quiet()], f"n{n // 8}") for n in range(19)]
    pods.append(Pod("ml", "job", [busy(), busy()], None, age=5, pool="lab"))
    nodes = [Node("n0", "lab", 8), Node("n1", "lab", 8), Node("n2", "lab", 3)]
    with loaded(Cluster(nodes, pods, hours=12, interval=240)) as store:
        remedies = App(store.settings(threshold=0)).planner.remedies(store.scan_result(), {})

    (remedy,) = (remedy for remedy in remedies if remedy.starts)
    assert remedy.what_it_starts == "Freeing 2 of these 19 starts a job that has waited 5 h."
