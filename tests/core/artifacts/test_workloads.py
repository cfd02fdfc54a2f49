"""Scaling to zero at whatever decides the replicas, and shrinking a request."""

import pytest

from tests.support.edits import SHRINK, ZERO, deployment, document, kustomize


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
    assert "no ScaledObject" in bench(ZERO, "ml/idle", {"a.yaml": deployment()}, scaled_by_keda=True).refusal
    assert "an active trigger" in bench(ZERO, "ml/idle", {"s.yaml": scaled_object("cron")}, scaled_by_keda=True).refusal


def test_under_an_hpa_the_replicas_are_added_and_the_hpa_stays(bench):
    spec = {"minReplicas": 1, "maxReplicas": 4, "scaleTargetRef": {"kind": "Deployment", "name": "idle"}}
    hpa = document("autoscaling/v2", "HorizontalPodAutoscaler", "idle", "ml", spec=spec)
    made = bench(
        ZERO, "ml/idle", {"a.yaml": deployment().replace("  replicas: 2\n", "") + f"---\n{hpa}"}, scaled_by_hpa=True
    )
    assert made.changed() == {"Deployment spec.replicas": 0}
    assert "autoscaler does nothing at zero" in made.risks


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
    assert "A request wakes it" in bench(ZERO, "ml/model", files(1), wakes_on_request=True).risks
    assert "requests may be keeping it up" in bench(ZERO, "ml/model", files(0), wakes_on_request=True).refusal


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
        (wide("args: [--tensor-parallel-size=4]"), "an argument may repeat"),
        (wide('args: [--nproc_per_node, "4"]'), "an argument may repeat"),
        (wide("command: [sh, -c, 'serve -tp 4 --port 80']"), "an argument may repeat"),
        (wide('env: [{name: WORLD_SIZE, value: "4"}]'), "WORLD_SIZE may repeat"),
        (wide('env: [{name: CUDA_VISIBLE_DEVICES, value: "0,1,2,3"}]'), "CUDA_VISIBLE_DEVICES may repeat"),
        (wide(request="$GPUS", limit="$GPUS"), "not a plain number"),
        (wide(request="8", limit="8"), "asks for 8 GPUs, while its pods have 4"),
    ],
)
def test_a_count_that_is_repeated_or_not_the_running_one_is_declined(bench, text, reason):
    assert reason in bench(SHRINK, "ml/wide", {"a.yaml": text}).refusal
