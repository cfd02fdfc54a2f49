"""Scaling to zero at whatever decides the replicas, and shrinking a request."""

import pytest

from core.actions.changes import BadValue
from core.actions.scale_to_zero.counts import ZeroCaution, ZeroDecline
from core.actions.shrink_gpu_request import ShrinkDecline
from core.artifacts.search.choose import NotFound
from core.model.base import replace
from tests.support.edits import SHRINK, ZERO, amd_request, deployment, document, kustomize


def scaled_object(trigger, **spec):
    triggers = [{"type": trigger, "metadata": {"value": "1"}}]
    spec |= {"scaleTargetRef": {"name": "idle"}, "triggers": triggers}
    return document("keda.sh/v1alpha1", "ScaledObject", "scaler", "ml", spec=spec)


PAUSED = {"ScaledObject metadata.annotations.autoscaling.keda.sh/paused-replicas": "0"}


@pytest.mark.parametrize("seen_in_the_cluster", [True, False])
@pytest.mark.parametrize(
    ("scaler", "changed"),
    [
        (scaled_object("prometheus", minReplicaCount=1), {"ScaledObject spec.minReplicaCount": 0}),
        (scaled_object("cpu", minReplicaCount=1), PAUSED),
    ],
)
def test_under_keda_the_scaled_object_changes(bench, scaler, changed, seen_in_the_cluster):
    files = {"a.yaml": deployment(), "s.yaml": scaler}
    assert bench(ZERO, "ml/idle", files, scaled_by_keda=seen_in_the_cluster).changed() == changed


def test_replicas_that_keda_would_put_back_are_not_set(bench):
    assert bench(ZERO, "ml/idle", {"a.yaml": deployment()}, scaled_by_keda=True).refusal.kind is NotFound.NOWHERE
    assert (
        bench(ZERO, "ml/idle", {"s.yaml": scaled_object("cron")}, scaled_by_keda=True).refusal.kind
        is ZeroDecline.KEDA_ALREADY_MAY
    )


def test_under_an_hpa_the_replicas_are_added_and_the_hpa_stays(bench):
    spec = {"minReplicas": 1, "maxReplicas": 4, "scaleTargetRef": {"kind": "Deployment", "name": "idle"}}
    hpa = document("autoscaling/v2", "HorizontalPodAutoscaler", "idle", "ml", spec=spec)
    made = bench(
        ZERO, "ml/idle", {"a.yaml": deployment().replace("  replicas: 2\n", "") + f"---\n{hpa}"}, scaled_by_hpa=True
    )
    assert made.changed() == {"Deployment spec.replicas": 0}
    assert ZeroCaution.HPA_RESTS in made.cautions


@pytest.mark.parametrize(
    ("mode", "changed"),
    [
        ("Knative", {"InferenceService spec.predictor.minReplicas": 0}),
        ("RawDeployment", {"InferenceService metadata.annotations.serving.kserve.io/stop": "true"}),
    ],
)
@pytest.mark.slow
def test_kserve_is_stopped_in_the_way_that_its_mode_honours(bench, mode, changed):
    metadata = {"annotations": {"serving.kserve.io/deploymentMode": mode}}
    spec = {"predictor": {"minReplicas": 1, "model": {"modelFormat": {"name": "pytorch"}}}}
    service = document("serving.kserve.io/v1beta1", "InferenceService", "model", "ml", metadata=metadata, spec=spec)
    assert bench(ZERO, "ml/model", {"a.yaml": service}).changed() == changed


def served(minimum):
    spec = {"predictor": {"minReplicas": minimum}}
    return {"a.yaml": document("serving.kserve.io/v1beta1", "InferenceService", "model", "ml", spec=spec)}


def charted(minimum):
    spec = {"chart": {"spec": {"chart": "server"}}, "values": {"minReplicas": minimum}}
    return {"a.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "model", "ml", spec=spec)}


@pytest.mark.parametrize("files", [served, charted])
def test_under_knative_it_is_requests_that_wake_it_or_keep_it_up(bench, files):
    assert ZeroCaution.REQUEST_WAKES in bench(ZERO, "ml/model", files(1), wakes_on_request=True).cautions
    assert bench(ZERO, "ml/model", files(0), wakes_on_request=True).refusal.kind is ZeroDecline.KNATIVE_ALREADY_MAY


def wide(extra="", namespace="ml", request='"4"', limit="4"):
    text = deployment("wide", namespace).replace("gpu: 1", f"gpu: {limit}")
    return text.replace('cpu: "2"', f"nvidia.com/gpu: {request}") + (extra and f"          {extra}\n")


SHRUNK = {
    f"Deployment spec.template.spec.containers.0.resources.{side}.nvidia.com/gpu" for side in ("requests", "limits")
}


@pytest.mark.parametrize(
    "text", [wide(), wide("args: [--port=8004, --model=llama-4]"), wide(request="&n 4", limit="*n")]
)
def test_request_and_limit_shrink_together(bench, text):
    changed = bench(SHRINK, "ml/wide", {"a.yaml": text}).changed()
    assert {key: int(value) for key, value in changed.items()} == dict.fromkeys(SHRUNK, 1)


def test_a_shared_base_is_shrunk_by_a_patch_in_the_overlay(bench):
    files = {"base/a.yaml": wide(namespace=None, request="4"), "base/kustomization.yaml": "resources: [a.yaml]\n"}
    files |= {f"{name}/kustomization.yaml": f"namespace: {name}\nresources: [../base]\n" for name in ("ml", "other")}
    made = bench(SHRINK, "ml/wide", files)
    assert (made.changed(*kustomize("ml")), made.changed(*kustomize("other"))) == (dict.fromkeys(SHRUNK, 1), {})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (wide("args: [--tensor-parallel-size=4]"), ShrinkDecline.COUNT_IS_REPEATED),
        (wide('args: [--nproc_per_node, "4"]'), ShrinkDecline.COUNT_IS_REPEATED),
        (wide("command: [sh, -c, 'serve -tp 4 --port 80']"), ShrinkDecline.COUNT_IS_REPEATED),
        (wide('env: [{name: WORLD_SIZE, value: "4"}]'), ShrinkDecline.COUNT_IS_REPEATED),
        (wide('env: [{name: CUDA_VISIBLE_DEVICES, value: "0,1,2,3"}]'), ShrinkDecline.COUNT_IS_REPEATED),
        (wide(request="$GPUS", limit="$GPUS"), BadValue.NOT_A_NUMBER),
        (wide(request="8", limit="8"), ShrinkDecline.OTHER_COUNT),
    ],
)
def test_a_count_that_is_repeated_or_not_the_running_one_is_declined(bench, text, reason):
    assert bench(SHRINK, "ml/wide", {"a.yaml": text}).refusal.kind is reason


def test_the_gpu_resource_is_the_one_that_the_pods_ask_for(bench):
    pods = [
        replace(pod, request=amd_request(4)) for pod in bench.scan_result.inventory.workloads["ml/Deployment/wide"].pods
    ]
    made = bench(SHRINK, "ml/wide", {"a.yaml": wide(request="4").replace("nvidia.com", "amd.com")}, pods=pods)
    assert made.changed() == {key.replace("nvidia.com", "amd.com"): 1 for key in SHRUNK}
