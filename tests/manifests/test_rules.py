"""The chart's rules in a real Prometheus' rule manager, over simulated clusters that differ in how they are scraped.

The clusters share one Prometheus and all their names, so a rule that mixed them up would fail too.
"""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import pytest

from core.model.fleet.alerts import AlertKind
from core.service.alerts.check import check_alerts
from gpuwaste.wiring import App
from sandbox import rules, servers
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
from sandbox.cluster.dcgm import gpu_uuid
from tests.support import Loaded, eventually
from tests.support.chart import NEEDED, only, render

pytestmark = pytest.mark.slow

MINUTE, HOURS = 1 / 60, 2
SIGNALS = ("util", "engine", "enc", "used", "free", "temp", "power")
# By the `cluster` label, which the first has none of.
SCRAPES = {
    "": (15, Exporter(SIGNALS, "exported_pod")),
    "doubled": (120, Exporter(SIGNALS, "pod", copies=2)),
    "upgraded": (60, Exporter(SIGNALS, "pod_name", renamed_since=20 * MINUTE)),
}
VALUES = {"enabled": True, "allowedNamespaces": ["ml", "bill-*", "jupyterhub"]}
SETTINGS = {"training_labels": {"acme.io/jobType": "fit", "run": "*"}, "model_server_images": ["acme.io/serving/*"]}
FULL, HALF = busy(0.97), busy(0.5)
A100_MIB = 81408


def pod(name, activity=HALF, namespace="ml", **more):
    """On a node of the same name."""
    return Pod(namespace, name, activity if isinstance(activity, list) else [activity], name, **more)


def held(share):
    return busy(0.5, round(share * A100_MIB))


def drawing(watts, activity=HALF, minutes=60):
    return faulty(activity, "power", watts, (minutes * MINUTE, 0))


UNEXPLAINED = [
    pod("miner", FULL),
    pod("plain-job", FULL, owners=[("Job", "plain")]),
    pod("cron-job", FULL, owners=[("Job", "cron-1"), ("CronJob", "cron")]),
    pod("kept", FULL, annotations={"gpu-waste/keep": "true"}),
    pod("stuck-profiling", faulty(FULL, "engine", 0)),
    pod("jupyter-by-name", FULL),
    pod("looks-like-exporter", FULL),
    pod("vllm-in-the-tag", FULL, image="example.com/miner:vllm"),
    pod("vllm-far-up", FULL, image="example.com/vllm/a/miner:1"),
    pod("other-label", FULL, labels={"workload": "inference", "acme.io/jobType": "other"}),
    pod("one-of-two", [FULL, quiet()]),
    pod("busy-slice", FULL),
]
EXPLAINED = [
    notebook("jupyterhub", "ada", [FULL], "jupyter-ada"),
    pod("kubeflow", FULL, owners=[("StatefulSet", "nb"), ("Notebook", "nb")]),
    pod("kserve", FULL, labels={"serving.kserve.io/inferenceservice": "a"}),
    pod("volcano", FULL, owners=[("Job", "v")], labels={"volcano.sh/job-name": "v"}),
    pod("labelled", FULL, labels={"workload-type": "training"}),
    pod("own-label", FULL, labels={"acme.io/jobType": "fit"}),
    pod("own-key", FULL, labels={"run": "7"}),
    pod("own-server", FULL, image="acme.io/serving/ranker:2"),
    pod("pytorch", FULL, owners=[("PyTorchJob", "p")]),
    pod("ray", FULL, owners=[("RayCluster", "r"), ("RayService", "r")]),
    pod("jobset", FULL, owners=[("Job", "set-0"), ("JobSet", "set")]),
    pod("driver", FULL, owners=[("SparkApplication", "s")]),
    pod("executor", FULL, owners=[("Pod", "driver")]),
    pod("vllm", FULL, image="registry.example.com:5000/vllm/openai:v1@sha256:0a"),
    pod("triton", FULL, image="nvcr.io/nvidia/tritonserver:25.01-py3"),
    pod("nim", FULL, image="nvcr.io/nim/meta/llama:1"),
    pod("tf-serving", FULL, image="tensorflow/serving:latest-gpu"),
]
OTHERS = [
    pod("full-25-minutes", until(25 * MINUTE, HALF, FULL)),
    pod("full-and-young", FULL, age=25 * MINUTE),
    pod("full-with-a-pause", between(15 * MINUTE, 12 * MINUTE, quiet(), FULL)),
    pod("full-but-unseen", FULL),
    pod("at-85", busy(0.85)),
    pod("garbage-util", faulty(faulty(HALF, "util", 4294967295), "engine", 140737488355328)),
    pod("stray-works", namespace="web", age=4 * MINUTE),
    pod("stray-holds", quiet(), "web", age=15 * MINUTE),
    pod("stray-like-allowed", namespace="ml-2"),
    pod("stray-just-came", quiet(), "web", age=4 * MINUTE),
    pod("stray-done", namespace="web", ended=0.5, phase="Succeeded"),
    Pod("web", "stray-waits"),
    pod("leak", leaking(2, round(0.97 * A100_MIB), held(0.6))),
    pod("slow-leak", leaking(2, round(0.964 * A100_MIB), held(0.96))),
    pod("creep", leaking(2, round(0.961 * A100_MIB), held(0.96))),
    pod("steady", held(0.96)),
    pod("leak-to-half", leaking(2, A100_MIB // 2, held(0.2))),
    pod("just-loaded", until(20 * MINUTE, held(0.01), held(0.96))),
    pod("young-leak", leaking(1, round(0.97 * A100_MIB), held(0.6)), age=40 * MINUTE),
    pod("garbage-memory", faulty(held(0.6), "used", 9223372036854775792, (0.2, 0))),
    pod("hot", faulty(HALF, "temp", 86)),
    pod("hot-slices", [faulty(HALF, "temp", 90)] * 2),
    pod("warm", faulty(HALF, "temp", 85)),
    pod("cooled", faulty(HALF, "temp", 95, (1, 0.1))),
    pod("garbage-temp", faulty(HALF, "temp", 2147483632)),
    pod("over-limit", drawing(445)),
    pod("over-own-limit", drawing(300)),
    pod("under-own-limit", drawing(500)),
    pod("draws-at-rest", drawing(250, quiet()), age=0.5),
    pod("near-limit", drawing(435)),
    pod("brief-surge", drawing(480, minutes=6)),
    pod("t4-at-rest", drawing(50, quiet()), age=0.5),
    pod("l4-at-rest", drawing(60, quiet()), age=0.5),
    pod("garbage-power", drawing(140737488355328)),
    pod("quiet", quiet()),
    pod("light", busy(0.02)),
    pod("quiet-slice", quiet()),
    pod("quiet-amid-garbage", faulty(quiet(), "util", 1980, (0.5, 0.4))),
    pod("at-8", busy(0.08)),
    pod("quiet-50-minutes", until(50 * MINUTE, HALF)),
    pod("quiet-and-young", quiet(), age=50 * MINUTE),
    pod("quiet-but-unseen", quiet()),
    pod("bursts", every(0.5, 4 * MINUTE, 0.2)),
    pod("transcodes", faulty(quiet(), "enc", 40)),
    pod("just-ended", ended=6 * MINUTE),
    pod("long-ended", ended=0.5),
    pod("shared"),
    pod("bill-whole", [HALF] * 2, "bill-whole", age=1),
    pod("bill-done", HALF, "bill-done", age=1.5, ended=1, phase="Succeeded"),
    pod("bill-mixed", [HALF] * 3, "bill-mixed", age=1),
    pod("bill-single", [HALF] * 2, "bill-single", age=1),
    pod("bill-shared", HALF, "bill-shared", age=1),
    pod("bill-unseen", HALF, "bill-unseen", age=1),
]
# What differs from a node with as many A100s as its pod has GPUs.
NODES = {
    "busy-slice": {"mig": "mixed"},
    "quiet-slice": {"mig": "single"},
    "hot-slices": {"mig": "mixed", "cards": 1},
    "full-but-unseen": {"blind": (20 * MINUTE, 10 * MINUTE)},
    "quiet-but-unseen": {"blind": (0.7, 0.3)},
    "t4-at-rest": {"model": "T4"},
    "l4-at-rest": {"model": "L4"},
    "just-ended": {"squatters": {0: HALF}},
    "long-ended": {"squatters": {0: HALF}},
    "shared": {"cards": 2, "replicas": 4, "squatters": {1: HALF}},
    "squatted": {"cards": 2, "squatters": {1: HALF}},
    "squatted-slice": {"mig": "mixed", "squatters": {3: HALF}},
    "squatted-briefly": {"squatters": {0: between(2 * MINUTE, 0, HALF)}},
    "squatted-lightly": {"squatters": {0: busy(0.02)}},
    "bill-whole": {"model": "H100"},
    "bill-mixed": {"mig": "mixed", "cards": 1},
    "bill-single": {"mig": "single", "cards": 1},
    "bill-shared": {"replicas": 4, "model": "L4"},
    "bill-unseen": {"blind": (0.5, 0)},
}
LIMITS = {
    "over-own-limit": ("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", 250),
    "under-own-limit": ("DCGM_FI_DEV_POWER_MGMT_LIMIT", 500),
}
FIRING = {
    "GpuOutsideNamespaces": {"stray-works", "stray-holds", "stray-like-allowed"},
    "GpuUnrequested": {"squatted", "squatted-slice", "long-ended"},
    "GpuUnexplainedLoad": {one.name for one in UNEXPLAINED},
    "GpuMemoryRising": {"leak", "slow-leak"},
    "GpuTemperatureHigh": {"hot", "hot-slices"},
    "GpuPowerUnusual": {"over-limit", "over-own-limit", "draws-at-rest", "l4-at-rest"},
    "GpuLowUse": {"quiet", "light", "quiet-slice", "quiet-amid-garbage"},
}


def cluster(name, pods, nodes, relabel=dict, **more):
    described = {one.node: {"cards": len(one.gpus)} for one in pods if one.node}
    every_node = [Node(n, "gpus", **described.get(n, {}) | nodes.get(n, {})) for n in described | nodes]
    return Cluster(every_node, pods, hours=HOURS, relabel=lambda labels: relabel(labels) | {"cluster": name}, **more)


def as_on_aks(labels):
    if "Hostname" not in labels:
        return labels
    return {"__name__": labels["__name__"], "gpu": labels["gpu"], "instance": labels["Hostname"]}


def with_renamed_exporter(labels):
    return labels | {"pod": "gpu-metrics"} if labels.get("container") == "nvidia-dcgm-exporter" else labels


def clusters():
    pods = [*UNEXPLAINED, *EXPLAINED, *OTHERS]
    for name, (interval, exporter) in SCRAPES.items():
        yield cluster(name, pods, NODES, interval=interval, exporter=exporter, state=StateMetrics(allowlist=True))
    few, squatted = [pod("miner", FULL), pod("jupyter-ada", FULL)], {"squatted": NODES["squatted"]}
    yield cluster("nameless", few, squatted, exporter=Exporter(holder=None))
    yield cluster("unlabelled", few, {})
    yield cluster("empty", [Pod("ml", "cpu-only", [], "squatted")], squatted)
    yield cluster("no-requests", few, {}, state=StateMetrics(drop=["kube_pod_container_resource_requests"]))
    yield cluster("aks", few, squatted, as_on_aks)
    agent = Pod("gpu-operator", "gpu-metrics", [], "squatted", [("DaemonSet", "gpu-metrics")])
    yield cluster("renamed", [*few, agent], squatted, with_renamed_exporter, exporter=Exporter(holder="pod"))
    yield cluster("a30", [pod("a")], {"a": {"mig": "mixed"}}, lambda labels: labels | {"modelName": "NVIDIA A30"})
    second = cluster("second-ksm", few, {})
    yield second
    yield replace(second, relabel=lambda labels: labels | {"cluster": "second-ksm", "job": "again"})


@dataclass
class Evaluated:
    store: Loaded
    rules: dict

    def alerts(self, name, cluster):
        return [one for one in self.rules[name]["alerts"] if one["labels"].get("cluster", "") == cluster]

    def firing(self, name, cluster):
        labels = [one["labels"] for one in self.alerts(name, cluster) if one["state"] == "firing"]
        return sorted(one.get("pod") or one["node"] for one in labels)

    def recorded(self, name, cluster, namespace):
        (one,) = self.store.query(f'namespace:gpuwaste_{name}{{cluster="{cluster}", namespace="{namespace}"}}')
        return float(one["value"][1])


@pytest.fixture(scope="module")
def evaluated():
    groups = only(render({"prometheusRule": VALUES, "settings": NEEDED | SETTINGS}), "PrometheusRule")["spec"]["groups"]
    with servers.scratch_folder("rules") as folder, servers.prometheus_in(folder) as url:
        # The rule manager goes by the clock, so each case has three minutes to spare for loading.
        end = int(time.time())
        for one in clusters():
            store = Loaded.into(one, url, end=end)
        for name, (_, exporter) in SCRAPES.items():
            id_label = "uuid" if exporter.holder == "pod_name" else "UUID"
            for node, (metric, watts) in LIMITS.items():
                labels = {"cluster": name, "Hostname": node, "gpu": "0", id_label: gpu_uuid(node, 0)}
                store.add_series(metric, labels, watts, HOURS)
        rules.backfill(url, groups, end, HOURS, 60)
        rules.load(url, folder, [group | {"interval": "2s"} for group in groups])

        def all_evaluated():
            found = [rule for group in rules.ask(url, "rules")["groups"] for rule in group["rules"]]
            return all(rule["health"] != "unknown" for rule in found) and {rule["name"]: rule for rule in found}

        yield Evaluated(store, eventually(all_evaluated))


def test_the_rule_manager_evaluates_every_rule_and_every_alert_has_cases(evaluated):
    assert {name: rule["lastError"] for name, rule in evaluated.rules.items() if rule["health"] != "ok"} == {}
    assert {name for name, rule in evaluated.rules.items() if rule["type"] == "alerting"} == set(FIRING)


@pytest.mark.parametrize("scrape", SCRAPES)
@pytest.mark.parametrize("alert", FIRING)
def test_an_alert_fires_once_for_each_of_its_cases_and_for_no_other(evaluated, alert, scrape):
    assert evaluated.firing(alert, scrape) == sorted(FIRING[alert])
    for one in evaluated.alerts(alert, scrape):
        said = one["annotations"]["description"]
        assert (one["labels"].get("pod") or one["labels"]["node"]) in said
        assert not any(word in said for word in ("error", "  ", "idle"))


RULE_FOR = {
    AlertKind.OUTSIDE_NAMESPACES: "GpuOutsideNamespaces",
    AlertKind.UNREQUESTED: "GpuUnrequested",
    AlertKind.UNEXPLAINED_LOAD: "GpuUnexplainedLoad",
    AlertKind.MEMORY: "GpuMemoryRising",
    AlertKind.TEMPERATURE: "GpuTemperatureHigh",
    AlertKind.POWER: "GpuPowerUnusual",
}


@pytest.mark.parametrize("scrape", SCRAPES)
def test_the_bots_own_alerts_agree_with_the_rules_on_the_same_series(evaluated, scrape):
    own = {"selector": f'cluster="{scrape}"', "allowed_namespaces": VALUES["allowedNamespaces"]}
    settings = evaluated.store.settings(**own, **SETTINGS)
    at = datetime.fromtimestamp(evaluated.store.end, UTC)
    alerts = check_alerts(App(settings).source, settings, settings, at).alerts
    # Each pod of these cases is on a node of its own name.
    of_the_rules = {(kind, node) for kind in AlertKind for node in evaluated.firing(RULE_FOR[kind], scrape)}
    # The one documented difference: the rules do not look for unrequested work on a node that is time-sliced.
    assert {(alert.kind, alert.node) for alert in alerts} == of_the_rules | {(AlertKind.UNREQUESTED, "shared")}


@pytest.mark.parametrize(
    ("name", "unrequested", "unexplained", "gpus"),
    [
        ("nameless", [], [], 2),
        ("aks", [], [], 2),
        ("renamed", ["squatted"], ["miner"], 2),
        ("a30", [], [], 1 / 4),
        ("unlabelled", [], ["miner"], 2),
        ("no-requests", [], ["miner"], 2),
        ("second-ksm", [], ["miner"], 2),
    ],
)
def test_other_installations_are_counted_and_accuse_only_whom_they_can_see(
    evaluated, name, unrequested, unexplained, gpus
):
    assert evaluated.firing("GpuUnrequested", name) == unrequested
    assert evaluated.firing("GpuUnexplainedLoad", name) == unexplained
    assert evaluated.recorded("allocated:gpus", name, "ml") == gpus


def test_a_squatter_is_seen_where_no_pod_has_a_gpu(evaluated):
    assert evaluated.firing("GpuUnrequested", "empty") == ["squatted"]


@pytest.mark.parametrize("scrape", SCRAPES)
@pytest.mark.parametrize(
    ("namespace", "gpu_hours", "active_share", "price"),
    [
        ("bill-whole", 2, 0.5, 6.88),
        ("bill-done", 0.5, 0.5, 3.43),
        ("bill-mixed", 3 / 7, 0.5, 3.43),
        ("bill-single", 2 / 7, 0.5, 3.43),
        ("bill-shared", 1 / 4, 0.5, 0.80),
        ("bill-unseen", 1, 0.25, 3.43),
    ],
)
def test_a_namespaces_day_is_what_was_simulated(evaluated, scrape, namespace, gpu_hours, active_share, price):
    """To within a minute in thirty, and the simulated noise. Efficiency leaves out what was not seen."""
    allocated = evaluated.recorded("allocated_gpu_hours:sum1d", scrape, namespace)
    assert allocated == pytest.approx(gpu_hours, rel=0.04)
    assert evaluated.recorded("cost_usd:sum1d", scrape, namespace) == pytest.approx(allocated * price)
    active = evaluated.recorded("active_gpu_hours:sum1d", scrape, namespace)
    assert active == pytest.approx(gpu_hours * active_share, rel=0.1)
    assert evaluated.recorded("efficiency:ratio1d", scrape, namespace) == pytest.approx(0.5, abs=0.04)


def test_with_no_list_every_namespace_is_allowed_and_the_bots_settings_give_a_list_and_a_price(evaluated):
    def results(name, **settings):
        rule = only(render({"prometheusRule": {"enabled": True}, "settings": NEEDED | settings}), "PrometheusRule")
        (expr,) = (r["expr"] for group in rule["spec"]["groups"] for r in group["rules"] if name in r.values())
        return evaluated.store.query(expr)

    def outside(**settings):
        return {one["metric"]["namespace"] for one in results("GpuOutsideNamespaces", **settings)}

    assert outside() == set()
    assert outside(allowed_namespaces="ml*, *-*, jupyterhub") == {"web"}
    assert outside(allowed_namespaces=["m.", "ml-2", "bill-*", "jupyterhub", "web", 'x"} or up{a="\\']) == {"ml"}
    (flat,) = results("model:gpuwaste_price:usd_per_hour", gpu_price=2.5)
    assert flat["value"][1] == "2.5"
    assert flat["metric"].get("model") is None


def test_a_free_gpu_is_not_the_exporters(evaluated):
    named = evaluated.store.query('group by (__name__) ({namespace="gpu-operator", __name__=~".*gpuwaste.*"})')
    assert [one["metric"]["__name__"] for one in named] == ["gpu_pod:gpuwaste_reading:max"]
