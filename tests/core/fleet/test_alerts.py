"""Each alert beside what looks like it and is not, through a real Prometheus."""

from datetime import UTC, datetime

import pytest

from core.fleet.abuse import Abuse
from core.fleet.health import Health
from core.model.reasons import Reason
from core.service.alerts.check import Unchecked, check_alerts
from gpuwaste.wiring import App
from sandbox.cluster import (
    Cluster,
    Exporter,
    Node,
    Pod,
    StateMetrics,
    between,
    busy,
    every,
    faulty,
    leaking,
    notebook,
    quiet,
    until,
)
from tests.support import PRICE, loaded, replica

pytestmark = pytest.mark.slow

SIGNALS = (*Exporter.signals, "temp", "power")
HOT, TRAINING = busy(0.98), {"workload-type": "training"}
KEEP = {"gpu-waste/keep": "true"}
NEARLY_ALL = 79000


def job(node, gpus=(HOT,), kind="Job", name=None, namespace="ml", **more):
    return Pod(namespace, f"{name or node}-x7k2p", gpus, node, [(kind, name or node)], **more)


def healthy():
    """Nodes and pods. Each situation has a node of its own name."""
    pods = [
        notebook("ml", "one", [HOT], "notebook"),
        job("labelled", labels=TRAINING),
        job("operated", [HOT, HOT], "PyTorchJob"),
        replica("ml", "vllm", [busy(0.98, NEARLY_ALL)], "server", image="docker.io/vllm/vllm-openai:v0.9"),
        job("kserve", kind="InferenceService"),
        job("bursts", [every(1, 0.3, 0.1, HOT)]),
        job("moderate", [busy(0.8)]),
        job("stuck-signal", [faulty(faulty(busy(0.8), "engine", 0), "power", 390)]),
        job("resting", [quiet()]),
        job("garbage", [faulty(faulty(faulty(quiet(), "util", 4294967295), "temp", 2147483632), "power", 1.4e14)]),
        job("loading", [between(12, 0, busy(0.5, NEARLY_ALL), quiet(0))], age=12.05),
        job("loading-late", [between(6, 0, busy(0.5, NEARLY_ALL), quiet(0))]),
        job("half-full", [leaking(20, 50000, busy(0.5, 30000))]),
        job("warm", [faulty(busy(0.8), "temp", 85)]),
        job("sliced", labels=TRAINING),
        job("sliced", [quiet()], name="its-neighbour"),
        job("mig", labels=TRAINING),
        job("validated", [quiet(0)], namespace="gpu-operator", age=6.05, ended=5.95),
        *(job("churn", name=f"run-{n}", age=n + 0.4, ended=n + 0.01, phase="Succeeded") for n in range(24)),
    ]
    special = {"sliced": {"replicas": 4}, "mig": {"mig": "mixed"}}
    return [Node(name, "main", 2, **special.get(name, {})) for name in sorted({pod.node for pod in pods})], pods


def troubled():
    pods = [
        job("miner", [HOT, HOT], age=10, image="example.com/tools/xmrig:vllm", service_account="ci"),
        job("kept-miner", annotations=KEEP, owner_annotations=KEEP),
        job("named-training", name="training", labels={"job-name": "training"}),
        job("stuck-miner", [faulty(HOT, "engine", 0)]),
        job("new-miner", [between(0.52, 0, HOT)]),
        job("outsider", [busy(0.3)], namespace="web", annotations=KEEP, age=0.05),
        job("idle-outsider", [quiet()], namespace="web"),
        job("leak", [leaking(20, NEARLY_ALL, busy(0.5))]),
        job("hot", [faulty(busy(0.8), "temp", 91, (0.02, 0)), faulty(busy(0.8), "temp", 87)]),
        job("hidden-load", [faulty(quiet(), "power", 310, (0.2, 0))]),
        job("overdrawn", [faulty(busy(0.8), "power", 480, (1, 0))]),
        job("squatted", [busy(0.5)]),
    ]
    squatters = {"squatted": {1: between(3, 0, busy(0.6), quiet(0))}}
    return [Node(pod.node, "main", 2, squatters=squatters.get(pod.node, {})) for pod in pods], pods


EXPECTED = {
    *(("unexplained_load", node) for node in ("miner", "kept-miner", "named-training", "stuck-miner", "new-miner")),
    ("outside_namespaces", "outsider"),
    ("outside_namespaces", "idle-outsider"),
    ("unrequested", "squatted"),
    ("memory", "leak"),
    ("temperature", "hot"),
    ("power", "hidden-load"),
    ("power", "overdrawn"),
}
INSTALLATIONS = {
    "the operator's, with the API": (Exporter(SIGNALS), 30, True),
    "honorLabels, two scrapers and new names": (Exporter(SIGNALS, "pod", 2, renamed_since=10), 60, False),
    "no holder labels": (Exporter(SIGNALS, None), 60, False),
}


@pytest.fixture(scope="module", params=INSTALLATIONS)
def store(request):
    exporter, interval, with_api = INSTALLATIONS[request.param]
    nodes, pods = (first + second for first, second in zip(healthy(), troubled(), strict=True))
    cluster = Cluster(nodes, pods, [], exporter, StateMetrics(allowlist=True), hours=26, interval=interval)
    with loaded(cluster, with_api) as store:
        yield store


def alerts(store, minutes_ago=0, **settings):
    settings = store.settings(**{"allowed_namespaces": ["m*"]} | settings)
    at = datetime.fromtimestamp(store.end - minutes_ago * 60, UTC)
    return {(a.kind, a.node): a for a in check_alerts(App(settings).source, settings, settings, at).alerts}


def test_each_trouble_raises_its_one_alert_and_nothing_else_raises_any(store):
    assert alerts(store).keys() == EXPECTED


def test_an_alert_shows_the_pod_image_service_account_and_cost_so_far(store):
    found = alerts(store)
    miner, squatter = found["unexplained_load", "miner"], found["unrequested", "squatted"]
    assert (miner.label, miner.image, miner.service_account) == ("ml/miner-x7k2p", "example.com/tools/xmrig:vllm", "ci")
    assert miner.cost_usd == pytest.approx(2 * 10 * PRICE, abs=0.05)
    assert (squatter.pod, squatter.gpus, squatter.cost_usd) == (None, 1, pytest.approx(3 * PRICE, abs=0.4))
    hottest = Reason(Health.TOO_HOT, celsius=91, allowed=85)
    hot = found["temperature", "hot"]
    first = hot.summary.facts["first"]
    assert (first.facts["summary"], hot.cost_usd, hot.since) == (hottest, 0, None)
    assert len({first.facts["gpu"], *hot.summary.facts["others"]}) == 2


def test_settings_name_what_else_may_run_flat_out_and_where(store):
    own = {"model_server_images": ["example.com/tools/*"], "training_labels": {"job-name": "train*"}}
    gone = {("unexplained_load", "miner"), ("unexplained_load", "named-training")}
    gone |= {key for key in EXPECTED if key[0] == "outside_namespaces"}
    assert alerts(store, allowed_namespaces=[], **own).keys() == EXPECTED - gone


def test_a_healthy_clusters_day_raises_none(store):
    """The API shows only the present, so the past is checked through kube-state-metrics."""
    nodes = {node.name for node in healthy()[0]}
    minutes = [*range(0, 24 * 60, 193), 5 * 60 + 40, 5 * 60 + 58, 6 * 60, 11 * 60 + 28, 11 * 60 + 50]
    assert [key for ago in minutes for key in alerts(store, ago, kubeconfig="none") if key[1] in nodes] == []


def test_on_a_shared_card_there_is_one_alert_or_a_word_that_there_can_be_none():
    pods = [replica("ml", name, [quiet()], "a") for name in ("one", "two")]
    pods += [job("a", name="miner"), notebook("ml", "one", [quiet()], "b"), job("b", name="hidden")]
    nodes = [Node(name, "main", replicas=4) for name in "ab"]
    with loaded(Cluster(nodes, pods, state=StateMetrics(allowlist=True), hours=1), False) as store:
        checkup = check_alerts(
            App(store.settings()).source, store.settings(), store.settings(), datetime.fromtimestamp(store.end, UTC)
        )
    (alert,) = checkup.alerts
    assert (alert.pod, alert.notes[1]) == (
        "miner-x7k2p",
        Reason(Abuse.ALSO_UNEXPLAINED, workloads=["ml/one", "ml/two"]),
    )
    assert Reason(Unchecked.NEIGHBOURS_LOAD, workloads=["ml/hidden"]) in checkup.notes


def test_cards_that_always_draw_more_than_their_model_usually_does_are_not_unusual():
    pods = [job("a", [faulty(busy(0.8), "power", 300), faulty(quiet(), "power", 65)])]
    with loaded(Cluster([Node("a", "main", 2, "L4")], pods, exporter=Exporter(SIGNALS), hours=4), False) as store:
        assert alerts(store) == {}
        for series in store.query("DCGM_FI_DEV_POWER_USAGE"):
            labels = {key: value for key, value in series["metric"].items() if key != "__name__"}
            store.add_series("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", labels, 72, hours=1)
        assert alerts(store)["power", "a"].gpus == 2


def test_a_pod_that_is_given_gpus_without_asking_is_named_as_a_suspect():
    env = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    sneak = Pod("web", "sneak", [], "a", spec={"containers": [{"name": "main", "image": "example.com/x", "env": env}]})
    nodes = [Node("a", "main", 2, squatters={0: HOT})]
    with loaded(Cluster(nodes, [sneak, Pod("web", "plain", [], "a")], hours=1)) as store:
        (alert,) = alerts(store).values()
    assert (alert.label, alert.image, alert.service_account) == ("web/sneak", "example.com/x", "default")
    assert alert.notes[0].kind is Abuse.ONE_SUSPECT


def test_a_pod_that_the_api_has_just_seen_end_leaves_no_alert():
    pods = [job("a", [until(0, HOT)], labels=TRAINING), Pod("web", "plain", [], "a")]
    with loaded(Cluster([Node("a", "main")], pods, hours=1)) as store:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "ml", "name": pods[0].name}}
        store.api.patch(pod, {"status": {"phase": "Succeeded"}})
        assert alerts(store) == {}
