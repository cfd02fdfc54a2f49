"""One simulated cluster of model servers, each in a namespace of its name, for the tests of autoscaling."""

import numpy as np

from sandbox.cluster import Cluster, Exporter, Node, Pod, busy
from sandbox.cluster.model_server import daily_traffic
from tests.support import replica

REPLICAS = 4
DAILY = daily_traffic(low=2, high=25)
SERVER = busy(0.97, 73000)
SUFFIXES = ("x7k2p", "b4n8q", "c5m9r", "d6l2s")


def following(traffic, at_peak):
    """An activity in step with some traffic, as a server with no batching has."""

    def read(probe):
        engine = (traffic(probe.hours_ago) / 28 * at_peak).round(4)
        return busy(0.5, 40000)(probe) | {"engine": engine, "util": (engine * 100).round()}

    return read


def service(namespace, requests=DAILY, activity=SERVER, **more):
    return [replica(namespace, "app", [activity], namespace, suffix, requests=requests, **more) for suffix in SUFFIXES]


def owned(namespace, names, owners, **more):
    return [Pod(namespace, name, [SERVER], namespace, owners, **{"requests": DAILY} | more) for name in names]


def running(*command):
    resources = {"limits": {"nvidia.com/gpu": 1}}
    return {"containers": [{"name": "main", "image": "x", "command": list(command), "resources": resources}]}


def morning_rush(hours_ago):
    return np.where(hours_ago % 24 // 1 == 10, 26.0, 3.0)


def brief_burst(hours_ago):
    """Four minutes in one hour, which no hourly mean would show."""
    return np.where(abs(hours_ago - 50.5) < 0.034, 30.0, 1.0)


def autoscaler(namespace, minimum, metric):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}
    spec = {"scaleTargetRef": target, "minReplicas": minimum, "maxReplicas": 6, "metrics": [metric]}
    metadata = {"namespace": namespace, "name": "app"}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}


def scaled_object(namespace, minimum, trigger):
    spec = {"scaleTargetRef": {"name": "app"}, "minReplicaCount": minimum, "maxReplicaCount": 6, "triggers": [trigger]}
    metadata = {"namespace": namespace, "name": "app"}
    return {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata, "spec": spec}


def budget(namespace, available):
    spec = {"minAvailable": available, "selector": {"matchLabels": {"app": "app"}}}
    metadata = {"namespace": namespace, "name": "app"}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}


ON_CPU = {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}}
ON_LOAD = {"type": "Pods", "pods": {"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": 9}}}
ADDRESS = "http://prometheus.monitoring:9090"
OWN_TRIGGER = {"type": "prometheus", "metadata": {"serverAddress": ADDRESS, "query": "sum(own)", "threshold": "5"}}
LIVE = {
    "hpa-on-cpu": autoscaler("hpa-on-cpu", 4, ON_CPU),
    "hpa-on-load": autoscaler("hpa-on-load", 4, ON_LOAD),
    "keda-on-cpu": scaled_object("keda-on-cpu", 4, {"type": "cpu", "metadata": {"value": "80"}}),
    "keda-too-high": scaled_object("keda-too-high", 4, OWN_TRIGGER),
    "keda-tuned": scaled_object("keda-tuned", 1, OWN_TRIGGER),
    "keda-on-a-queue": scaled_object("keda-on-a-queue", 4, {"type": "kafka", "metadata": {}}),
    "budget": budget("budget", 2),
}


def pods():
    kserve = [("ReplicaSet", "app-predictor-5d9c7b6f4"), ("Deployment", "app-predictor"), ("InferenceService", "app")]
    groups = [("StatefulSet", "app"), ("LeaderWorkerSet", "app")]
    ranks = [("StatefulSet", "app")]
    lopsided = service("lopsided", lambda ago: np.ones(len(ago)))
    lopsided[0].requests = brief_burst
    return [
        *(pod for namespace in ("plain", "scraped-twice", *LIVE) for pod in service(namespace)),
        *service("morning", morning_rush),
        *service("bursty", brief_burst),
        *lopsided,
        *service("steady", daily_traffic(24, 26)),
        *service("overloaded", daily_traffic(2, 60)),
        *service("overloaded-now", lambda ago: np.where(ago < 2, 70, DAILY(ago))),
        *service("cut-by-hand", lambda ago: np.where(ago < 24, 26.0, 13.0)),
        *(
            replica(
                "cut-by-hand",
                "app",
                [SERVER],
                "cut-by-hand",
                f"z{n}z2z",
                ended=24,
                requests=lambda ago: np.full(len(ago), 13.0),
            )
            for n in range(4)
        ),
        *service("heavier-now", lambda ago: DAILY(ago) // 4, age=48, rollout="7b8c9d2f4"),
        *service("heavier-now", ended=48),
        *service("surge"),
        replica("surge", "app", [SERVER], "surge", rollout="7b8c9d2f4", age=0.1, requests=DAILY),
        *service("served-workers", spec=running("celery")),
        *owned("shards", ["app-0", "app-1"], ranks),
        *service("young", age=100),
        *service("standby", labels={"role": "standby"}),
        *service("by-activity", None, following(DAILY, 0.7)),
        *service("saturated", None, following(DAILY, 1)),
        *service("workers", None, following(DAILY, 0.7), spec=running("celery", "-A", "tasks")),
        *owned("kserve", [f"app-predictor-5d9c7b6f4-{suffix}" for suffix in SUFFIXES], kserve),
        *owned("kubeai", [f"model-app-7f8a9c-{suffix}" for suffix in SUFFIXES], [("Model", "app")]),
        *owned("groups", [f"app-{n}" for n in range(4)], groups),
        *owned("groups", [f"app-{n}-1" for n in range(4)], groups, requests=None),
        *owned("ranks", ["app-0"], ranks),
        *owned("ranks", ["app-1"], ranks, requests=None),
    ]


def a_model_for_each_shard(labels):
    is_a_shard = labels.get("namespace") == "shards" and "model_name" in labels
    return labels | {"model_name": labels["pod"]} if is_a_shard else labels


def cluster():
    everything = pods()
    namespaces = [pod.namespace for pod in everything]
    nodes = [Node(name, name, namespaces.count(name), "H100") for name in dict.fromkeys(namespaces)]
    exporter = Exporter(("util", "engine", "used", "free"))
    return Cluster(
        nodes, everything, exporter=exporter, keda=True, relabel=a_model_for_each_shard, interval=240, hours=170
    )
