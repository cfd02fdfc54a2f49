"""Other people's repositories, as they keep them. Their origins and licences are in SOURCES.md beside them."""

import pytest

from core.actions.release_empty_nodes import ReleaseDecline
from core.actions.shrink_gpu_request import ShrinkDecline
from core.artifacts.formats import is_readable
from core.artifacts.plan import PlanCaution
from core.artifacts.search.choose import NotFound
from core.repos.local import LocalCheckout
from sandbox.cluster import Node, Pod, busy, notebook, quiet
from tests.support import replica, shared_data
from tests.support.edits import (
    CULL,
    MIG,
    QUEUE,
    RELEASE,
    SHRINK,
    SLICE,
    ZERO,
    Bench,
    kustomize,
    scan_of,
    small,
    waiting,
)

pytestmark = pytest.mark.slow

SLICED = "NodePool spec.template.metadata.labels.nvidia.com/device-plugin.config"
QUEUED = "metadata.labels.kueue.x-k8s.io/queue-name"
HALF_HOUR = {"timeout": 1800}


def files(name):
    contents = LocalCheckout(shared_data(f"gitops/{name}")).read(is_readable).contents
    return {path: data.decode() for path, data in contents.items()}


def with_a_pool(name):
    return files(name) | {"pool.yaml": files(KARPENTER)["blueprints/node-overlay/gpu-nodepool.yaml"]}


KARPENTER, GKE = "aws-samples-karpenter-blueprints", "GoogleCloudPlatform-kubernetes-engine-samples"
EKS, REDHAT = "aws-samples-awsome-distributed-training", "redhat-cop-gitops-catalog"


@pytest.fixture(scope="module")
def scans():
    shared_data("gitops")
    served = [("ReplicaSet", "f-5d9c7b6f4"), ("Deployment", "f"), ("InferenceService", "flowers-sample-gpu")]
    pods = [
        *(notebook(hub, "left", [quiet()], "big") for hub in ("gpu-demo", "nasa-cryo", "workshop")),
        Pod("kf", "lab-0", [quiet()], "big", [("StatefulSet", "lab"), ("Notebook", "lab")]),
        *(replica("ai", name, [quiet()], "big") for name in ("ollama", "ollama-2", "ollama-1", "workload-gpu-slices")),
        replica("idle", "vllm-gemma-deployment", [quiet()] * 2, "big"),
        Pod("ai", "f-5d9c7b6f4-x7k2p", [quiet()], "big", served),
        *waiting("default", "Job", "jax-hello-world", gpus=1, pods=32),
        *waiting("fsdp", "PyTorchJob", "llama3-2-1b-fsdp"),
        *(pod for pool in ("gpu-slices", "g4dn", "g5") for pod in small(pool, 0.03)),
    ]
    pools = ("gpu-slices", "g4dn", "g5")
    spare = [busy(), *[quiet(0)] * 3]
    later = [
        replica("ai", "vllm-gemma-deployment", spare, "big"),
        Pod("fsdp", "llama-0", spare, "big", [("PyTorchJob", "llama3-2-1b-fsdp")]),
    ]
    return (
        scan_of([Node("big", "a100", 12), *(Node(pool, pool, 6) for pool in pools)], pods),
        scan_of([Node("big", "a100", 8), *(Node(pool, pool) for pool in (*pools, "gpu-static"))], later),
    )


@pytest.fixture
def bench(scans, validate):
    return Bench(scans[0], validate)


@pytest.fixture
def emptier(scans, validate):
    """The same pools with nothing on them, and workloads that use one GPU of four."""
    return Bench(scans[1], validate)


def test_2i2c_a_hubs_own_file_gets_the_timeout_and_not_the_one_that_hubs_share(bench):
    made = bench(
        CULL,
        "gpu-demo/hub",
        files("2i2c-org-infrastructure"),
        {"gpu-demo/*": "config/clusters/cloudbank/gpu-demo.values.yaml"},
        sizes={"timeout": 600},
    )
    assert made.diff == {"config/clusters/cloudbank/gpu-demo.values.yaml": ["+cull:", "+timeout: 600"]}
    assert made.changed() == {"jupyterhub.cull.timeout": 600}


def test_2i2c_two_wrappers_deep_and_never_looser_than_the_charts_default(bench):
    assert bench(CULL, "nasa-cryo/hub", files("2i2c-org-infrastructure")).refusal.facts["hours"] == 1
    made = bench(
        CULL,
        "nasa-cryo/hub",
        files("2i2c-org-infrastructure"),
        {"nasa-cryo/*": "config/clusters/nasa-cryo"},
        sizes=HALF_HOUR,
    )
    assert made.changed() == {"basehub.jupyterhub.cull.timeout": 1800}


def test_datahub_a_lower_timeout_mentions_the_comment(bench):
    assert bench(CULL, "workshop/hub", files("berkeley-dsep-infra-datahub")).refusal.facts["hours"] == 0.5
    made = bench(
        CULL,
        "workshop/hub",
        files("berkeley-dsep-infra-datahub"),
        {"workshop/*": "deployments/workshop"},
        sizes={"timeout": 900},
    )
    assert made.changed() == {"jupyterhub.cull.timeout": 900}
    assert PlanCaution.STALE_COMMENT in made.cautions


MANAGER = "applications/jupyter/notebook-controller/upstream/manager"
# Upstream gives the Deployment its selector in a folder that is not among these files.
SELECTOR = "\ncommonLabels: {app: notebook-controller}\n"


def test_kubeflow_both_settings_change_and_the_controller_rolls(bench):
    manifests = files("kubeflow-manifests")
    manifests[f"{MANAGER}/kustomization.yaml"] += SELECTOR
    made = bench(CULL, "notebook-controller", manifests)
    assert list(made.diff) == [f"{MANAGER}/params.env"]
    changed = made.changed(*kustomize(MANAGER))
    assert {key: value for key, value in changed.items() if not key.endswith(".name")} == {
        "ConfigMap data.ENABLE_CULLING": "true",
        "ConfigMap data.CULL_IDLE_TIME": "240",
    }
    assert any(key.startswith("Deployment") for key in changed)


def test_kubeflow_vendored_is_merged_into_from_the_overlay(bench):
    overlay = {"prod/kustomization.yaml": f"resources: [../{MANAGER}]{SELECTOR}"}
    made = bench(CULL, "notebook-controller", files("kubeflow-manifests") | overlay)
    assert list(made.diff) == list(overlay)
    assert made.changed(*kustomize("prod"))["ConfigMap data.CULL_IDLE_TIME"] == "240"


def test_openshift_ai_keeps_its_quotes(bench):
    assert bench(CULL, "notebook-controller", files(REDHAT)).refusal.facts["hours"] == 4
    made = bench(CULL, "notebook-controller", files(REDHAT), sizes={"timeout": 7200})
    assert list(made.diff.values()) == [["-CULL_IDLE_TIME: '240'", "+CULL_IDLE_TIME: '120'"]]
    assert made.changed() == {"ConfigMap data.CULL_IDLE_TIME": "120"}


INSTANCE = "gpu-operator-certified/instance"
STUB = {f"{INSTANCE}/components/monitoring-dashboard/kustomization.yaml": "kind: Component\nresources: []\n"}


def test_redhat_with_three_overlays_is_not_guessed_at_and_with_a_hint_only_that_one_changes(bench):
    catalog, overlay = with_a_pool(REDHAT) | STUB, f"{INSTANCE}/overlays/default"
    assert bench(SLICE, "gpu-slices", catalog).refusal.kind is NotFound.SEVERAL_FILES
    made = bench(SLICE, "gpu-slices", catalog, {"gpu-operator": overlay})
    assert list(made.diff) == ["pool.yaml", f"{overlay}/kustomization.yaml"]
    assert made.changed(*kustomize(overlay)).keys() == {
        "ClusterPolicy spec.devicePlugin.config.name",
        "ConfigMap data.time-sliced-6",
    }


def test_redhat_with_the_base_alone_gets_a_key_and_a_name_and_no_default(bench):
    base = {path: text for path, text in with_a_pool(REDHAT).items() if "/overlays/" not in path} | STUB
    made = bench(SLICE, "gpu-slices", base)
    assert made.diff.keys() == {
        "pool.yaml",
        f"{INSTANCE}/base/cluster-policy.yaml",
        f"{INSTANCE}/base/device-plugin-config.yaml",
    }
    assert made.changed().keys() == {
        SLICED,
        "ClusterPolicy spec.devicePlugin.config.name",
        "ConfigMap data.time-sliced-6",
    }


def test_redhat_mig_needs_only_the_pools_label(bench):
    made = bench(MIG, "gpu-slices", with_a_pool(REDHAT), {"gpu-operator": f"{INSTANCE}/overlays/default"})
    assert made.changed() == {"NodePool spec.template.metadata.labels.nvidia.com/mig.config": "all-1g.10gb"}


def test_devx_a_block_goes_inside_the_applications_block(bench):
    made = bench(SLICE, "gpu-slices", with_a_pool("CloudGeometry-cg-devx-core"))
    changed = made.changed()
    assert changed.keys() == {SLICED, "Application spec.source.helm.values"}
    assert "<GITOPS_REPOSITORY_NAME>-admin" in changed["Application spec.source.helm.values"]
    (edit,) = (edit for edit in made.proposal.edits if edit.path != "pool.yaml")
    assert (edit.line, edit.removed, edit.added[0]) == (23, (), "        devicePlugin:")


@pytest.mark.parametrize(("name", "file"), [("ollama", "helmrelease.yaml"), ("ollama-2", "helmrelease-2.yaml")])
def test_dapper_each_release_is_stopped_in_its_own_file(bench, name, file):
    made = bench(ZERO, f"ai/{name}", files("dapperdivers-dapper-cluster"), {"ai/*": "kubernetes/apps/ai"})
    assert made.diff == {f"kubernetes/apps/ai/ollama/app/{file}": ["-replicas: 1", "+replicas: 0"]}
    assert list(made.changed(*kustomize("kubernetes/apps/ai/ollama/app")).values()) == [0]


def test_dapper_a_file_that_is_commented_out_is_not_the_source(bench):
    assert bench(ZERO, "ai/ollama-1", files("dapperdivers-dapper-cluster")).refusal.kind is NotFound.NOWHERE


def test_vllm_scales_on_one_line_and_is_not_shrunk(bench, emptier):
    made = bench(ZERO, "idle/vllm-gemma-deployment", files(GKE), {"idle/*": "ai-ml"})
    assert ([edit.line for edit in made.proposal.edits], made.changed()) == ([21], {"Deployment spec.replicas": 0})
    assert emptier(SHRINK, "ai/vllm-gemma-deployment", files(GKE)).refusal.kind is ShrinkDecline.COUNT_IS_REPEATED


def test_jax_is_found_under_its_patched_name_and_its_quota_fits_all_its_pods(bench):
    made = bench(QUEUE, "default/gpu", files(GKE))
    folder = "ai-ml/gke-a100-jax/kubernetes"
    assert made.diff[f"{folder}/job.yaml"] == ["+labels:", "+kueue.x-k8s.io/queue-name: gpu"]
    changed = made.changed(*kustomize(folder))
    assert [key for key in changed if key.startswith(("Job", "Service"))] == [f"Job {QUEUED}"]
    assert changed["ClusterQueue spec.resourceGroups.0.flavors.0.resources.0.nominalQuota"] == 32


def test_karpenter_a_static_pool_is_lowered_and_one_that_consolidates_is_left(emptier):
    assert emptier(RELEASE, "gpu-static", files(KARPENTER)).changed() == {"NodePool spec.replicas": 0}
    assert emptier(RELEASE, "gpu-slices", files(KARPENTER)).refusal.kind is ReleaseDecline.KEPT_BY_A_POD


def test_karpenter_workload(bench):
    made = bench(ZERO, "ai/workload-gpu-slices", files(KARPENTER), {"ai/*": "blueprints"})
    assert ([edit.line for edit in made.proposal.edits], made.changed()) == ([14], {"Deployment spec.replicas": 0})


@pytest.mark.parametrize("group", ["g4dn", "g5"])
def test_eksctl_has_no_minimum_to_fix_and_takes_a_label(bench, emptier, group):
    bench, emptier = (one.on_nodes(group, {"eks.amazonaws.com/nodegroup": group}) for one in (bench, emptier))
    assert emptier(RELEASE, group, files(EKS)).refusal.kind is ReleaseDecline.MINIMUM_IS_LOW
    changed = bench(SLICE, group, files(EKS) | files("CloudGeometry-cg-devx-core")).changed()
    assert [key for key in changed if key.startswith("ClusterConfig")] == [
        "ClusterConfig managedNodeGroups.1.labels.nvidia.com/device-plugin.config"
    ]


def test_fsdp_takes_the_label_at_the_top_and_is_not_shrunk(bench, emptier):
    filled = {
        path: text.replace("$NUM_NODES", "2").replace("$GPU_PER_NODE", "1").replace("$EFA_PER_NODE", "1")
        for path, text in files(EKS).items()
    }
    vouched = {"fsdp/*": "3.test_cases"}
    assert bench(QUEUE, "fsdp/gpu", files(EKS), vouched).diff == bench(QUEUE, "fsdp/gpu", filled, vouched).diff
    changed = bench(QUEUE, "fsdp/gpu", filled, vouched).changed()
    assert [key for key in changed if key.startswith("PyTorchJob")] == [f"PyTorchJob {QUEUED}"]
    (finding,) = (finding for finding in emptier.scan_result.findings if finding.namespace == "fsdp")
    assert SHRINK in finding.refused_actions


def test_kserve_gets_a_minimum_only_where_knative_is_seen_to_run_it(bench):
    target, sample = "ai/flowers-sample-gpu", files("kserve-kserve")
    vouched = {target: "docs"}
    assert bench(ZERO, target, sample, vouched, wakes_on_request=True).changed() == {
        "InferenceService spec.predictor.minReplicas": 0
    }
    assert bench(ZERO, target, sample, vouched).changed() == {
        "InferenceService metadata.annotations.serving.kserve.io/stop": "true"
    }
