"""The model of the HorizontalPodAutoscaler gives the same counts as a real kube-controller-manager."""

import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

import numpy as np
import pytest

from core.miner.autoscaling import hpa
from sandbox.apiserver import kube_controllers
from sandbox.loopback import json_response, serving
from tests.support import eventually, fresh_apiserver, program

GROUP = "external.metrics.k8s.io"
STEP_SECONDS = 3
WINDOW_STEPS = 2
TARGET = 0.5
MINIMUM, MAXIMUM, FIRST = 2, 8, 6
# It starts inside the first window, rises within the tolerance and past it, passes both bounds, and falls in steps.
DEMAND = [0.4, 0.4, 0.4, 1.08, 1.2, 1.6, 6, 2.4, 1.4, 1.4, 1.4, 1.3, 0.1, 0.1, 0.1]


class MetricsApi:
    value = FIRST * TARGET

    def __call__(self, request):
        head = {"apiVersion": f"{GROUP}/v1beta1"}
        if not request.path.endswith("/load"):
            resource = {"name": "load", "namespaced": True, "kind": "ExternalMetricValueList", "verbs": ["get"]}
            listing = {"kind": "APIResourceList", "groupVersion": head["apiVersion"], "resources": [resource]}
            return json_response(listing, 200 if request.path.endswith("/v1beta1") else 404)
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        item = {"metricName": "load", "metricLabels": {}, "timestamp": now, "value": f"{self.value * 1000:.0f}m"}
        return json_response(head | {"kind": "ExternalMetricValueList", "metadata": {}, "items": [item]})


def objects(port):
    metadata = {"namespace": "default", "name": "app"}
    labels = {"app": "app"}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "example.com/app"}]}}
    service = {"type": "ExternalName", "externalName": "localhost"}
    yield {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}
    yield {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": f"v1beta1.{GROUP}"},
        "spec": {
            "group": GROUP,
            "version": "v1beta1",
            "service": metadata | {"port": port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        },
    }
    spec = {"replicas": FIRST, "selector": {"matchLabels": labels}, "template": template}
    yield {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
    metric = {"metric": {"name": "load"}, "target": {"type": "AverageValue", "averageValue": f"{TARGET * 1000:.0f}m"}}
    behavior = {
        "scaleDown": {"stabilizationWindowSeconds": WINDOW_STEPS * STEP_SECONDS},
        # A step stands for five minutes, in which the usual limit of a doubling in 15 seconds is none.
        "scaleUp": {"policies": [{"type": "Pods", "value": MAXIMUM, "periodSeconds": 1}]},
    }
    yield {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": metadata,
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"},
            "minReplicas": MINIMUM,
            "maxReplicas": MAXIMUM,
            "metrics": [{"type": "External", "external": metric}],
            "behavior": behavior,
        },
    }


def modelled():
    one = [np.array([float(value)]) for value in (MINIMUM, MAXIMUM, TARGET)]
    autoscaler = hpa.Autoscalers(*one, window_steps=np.array([WINDOW_STEPS]), floors=np.zeros((1, 1)))
    nothing = np.zeros(len(DEMAND))
    paid, _ = hpa.run(autoscaler, hpa.Traffic(np.array(DEMAND), nothing, nothing, FIRST, startup_steps=1))
    return paid[:, 0].tolist()


def test_the_series_meets_each_rule_of_the_controller():
    assert modelled() == [6, 6, 2, 2, 3, 3, 8, 8, 8, 5, 3, 3, 3, 3, 2]


@pytest.mark.parametrize("most_shown", [np.inf, 1])
def test_stretches_that_run_side_by_side_give_the_counts_of_one_step_at_a_time(monkeypatch, most_shown):
    wandering = np.abs(np.random.default_rng(0).normal(0, 0.3, 500).cumsum())
    # At half of capacity, this stays on two replicas only for having come from below, through several stretches.
    held_by_tolerance = np.r_[np.full(20, 0.9), np.full(4 * hpa.STRETCH_STEPS, 1.05)]
    demand = np.r_[wandering, held_by_tolerance]
    bounds = np.array([1.0, 1, 3]), np.array([8.0, 20, 20])
    autoscalers = hpa.Autoscalers(*bounds, np.array([0.5, 0.2, 0.8]), np.array([2, 11, 0]), np.zeros((1, 3)))
    nothing = np.zeros(len(demand))
    traffic = hpa.Traffic(demand, nothing, nothing, FIRST, startup_steps=2, most_shown=most_shown)

    paid, ready = hpa.run(autoscalers, traffic)
    monkeypatch.setattr(hpa, "STRETCH_STEPS", len(demand))
    assert np.array_equal((paid, ready), hpa.run(autoscalers, traffic))
    assert paid[-1, 0] == 2


@pytest.mark.slow
def test_the_real_controller_sets_the_same_counts():
    program("kube-controller-manager")
    metrics = MetricsApi()
    with fresh_apiserver() as api, serving(metrics, tls=api.tls_context()) as url:
        for one in objects(urlsplit(url).port):
            api.create(one)
        with kube_controllers(api, "--horizontal-pod-autoscaler-sync-period=200ms"):
            eventually(
                lambda: api.items("/apis/autoscaling/v2/horizontalpodautoscalers")[0]["status"].get("currentMetrics")
            )
            counts = []
            start = time.monotonic()
            for step, demand in enumerate(DEMAND):
                metrics.value = demand
                time.sleep(max(0, start + (step + 0.7) * STEP_SECONDS - time.monotonic()))
                counts.append(api.items("/apis/apps/v1/deployments")[0]["spec"]["replicas"])
                time.sleep(max(0, start + (step + 1) * STEP_SECONDS - time.monotonic()))
    assert counts == modelled()
