"""A GPU is free only since it was last requested and last worked, whichever was later."""

import pytest

from sandbox.cluster import Cluster, Exporter, Node, Pod, StateMetrics, busy, faulty, quiet, until
from tests.support import Loaded, loaded, replica

pytestmark = pytest.mark.slow


def job(name, activity, **more):
    return Pod("ml", f"{name}-x7k2p", [activity], name, [("Job", name)], **more)


def relabel(labels):
    name, pod = labels["__name__"], labels.get("exported_pod") or labels.get("pod", "")
    if pod.startswith("init"):
        return labels | {"__name__": name.replace("pod_container", "pod_init_container")}
    if pod.startswith("unasked"):  # it takes a GPU without requesting one, so nothing ties it to the GPU
        labels = {key: value for key, value in labels.items() if not key.startswith("exported_")}
        return labels | {"__name__": name.replace("kube_", "unrelated_")}
    return labels


@pytest.fixture(scope="module")
def free_hours():
    pods = [
        job("unasked-compute", until(10, busy(), then=quiet(0))),
        job("unasked-video", faulty(quiet(), "enc", 60)),
        job("brief", busy(), age=6.06, ended=6.02, phase="Succeeded"),
        job("init", quiet(), ended=20),
        job("garbage", quiet(), ended=100),
        replica("ml", "sliced", [quiet()], "sliced", ended=30),
        replica("ml", "anchor", [busy()], "anchor"),
    ]
    nodes = [Node(pod.node, pod.node, replicas=4 if pod.node == "sliced" else 1) for pod in pods]
    with loaded(Cluster(nodes, pods, state=StateMetrics(allowlist=True), relabel=relabel), with_api=False) as store:
        (card,) = store.query('group by (UUID,Hostname) (DCGM_FI_DEV_GPU_UTIL{Hostname="sliced"})')
        store.add_series("DCGM_FI_DEV_GPU_UTIL", card["metric"], 0)  # the card's total, which names no pod
        (card,) = store.query('group by (UUID,Hostname) (DCGM_FI_DEV_GPU_UTIL{Hostname="garbage"})')
        store.add_series("DCGM_FI_DEV_GPU_UTIL", card["metric"], lambda ago: 1980.0 * (abs(ago - 50) < 1))
        yield {finding.name: round(finding.wasted_gpu_hours) for finding in store.scan().findings}


@pytest.mark.parametrize(
    ("node", "hours"),
    [("unasked-compute", 10), ("unasked-video", None), ("brief", 6), ("init", 20), ("garbage", 100), ("sliced", 30)],
)
def test_it_is_free_since_its_last_use(free_hours, node, hours):
    assert free_hours.get(node) == hours


def test_work_that_only_the_multiprocessors_show_keeps_a_gpu_from_being_free(prometheus):
    nodes = [Node(name, name) for name in ("anchor", "working", "empty")]
    exporter = Exporter(signals=("util", "engine", "sm"))
    cluster = Cluster(nodes, [replica("ml", "anchor", [busy()], "anchor")], exporter=exporter, hours=30, interval=240)
    store = Loaded.into(cluster, prometheus)
    (card,) = store.query('group by (UUID,Hostname) (DCGM_FI_PROF_SM_ACTIVE{Hostname="working"})')
    store.add_series("DCGM_FI_PROF_SM_ACTIVE", card["metric"], 0.8, hours=30)
    assert [(finding.kind, finding.name) for finding in store.scan().findings] == [("unallocated", "empty")]
