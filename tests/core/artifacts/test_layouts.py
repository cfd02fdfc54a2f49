"""Layouts in which the nearest value is another cluster's or workload's, or is overruled."""

import pytest
import yaml

from core.actions.scale_to_zero.counts import ZeroDecline
from core.actions.shrink_gpu_request import ShrinkDecline
from core.artifacts.deployers.argo_cd import ArgoNote
from core.artifacts.deployers.kustomize.overlays import OverlayDecline
from core.artifacts.search.choose import NotFound
from core.artifacts.write import WriteDecline
from sandbox import servers
from sandbox.cluster import Cluster, Node, Pod, quiet
from sandbox.research_files import pool_manifest
from tests.support import gpuwaste, loaded, replica
from tests.support.edits import SHRINK, ZERO, argo, chart, deployment, document, dump, flux, kustomize

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
BASE = {"base/a.yaml": deployment(), "base/kustomization.yaml": "resources: [a.yaml]\n"}
LOOSE = {path.replace("chart/", "idle/"): text for path, text in chart().items()}
LOOSE["idle/values.yaml"] = dump({"replicaCount": 1} | GPU)
APPLIED = chart() | {"a.yaml": argo("idle", path="chart")}
OVERRULED = WriteDecline.UNFOLLOWED


def fanned_out(**source):
    template = {"spec": {"source": {"repoURL": "https://github.com/acme/gitops.git"} | source}}
    return {"set.yaml": document("argoproj.io/v1alpha1", "ApplicationSet", "all", spec={"template": template})}


def release(name, values, **more):
    spec = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "app"}, "values": values} | more
    return {"r.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "ml", spec=spec)}


PARAMETER = {"helm": {"parameters": [{"name": "replicaCount", "value": "2"}]}}
RENDERER = {"kustomize": {"patches": [{"patch": "- {op: replace, path: /spec/replicas, value: 2}"}]}}
IGNORED = {"ignoreDifferences": [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]}
CANARY = {"ml/kustomization.yaml": "resources: [../base, canary]\n"}
CANARY["ml/canary/kustomization.yaml"] = "resources: [../../base]\nnameSuffix: -canary\n"
EXCLUDED = argo("all", path="apps", directory={"recurse": True, "exclude": "old/*"})


@pytest.mark.parametrize(
    ("files", "known", "reason"),
    [
        ({"apps/a.yaml": deployment()} | fanned_out(path="apps"), {}, ArgoNote.FANS_OUT),
        (LOOSE, {"origin": {"deployer": "made", "folders": ["acme/gitops:idle"]}}, NotFound.UNPROVED),
        (APPLIED | {"chart/.argocd-source-idle.yaml": dump(PARAMETER)}, {}, OVERRULED),
        (chart() | {"a.yaml": argo("idle", more=IGNORED, path="chart")}, {}, OVERRULED),
        (release("idle", {"replicaCount": 1}, postRenderers=[RENDERER]), {}, OVERRULED),
        (release("idle", {"replicaCount": 1}), {"scaled_by_hpa": True}, ZeroDecline.AUTOSCALING_IS_ON),
        (
            APPLIED | {"chart/templates/e.yaml": deployment("api", None, "{{ .Values.replicaCount }}")},
            {},
            ZeroDecline.KEY_IS_SHARED,
        ),
        (BASE | CANARY, {}, OverlayDecline.NAMESAKES),
        ({"clusters/prod/a.yaml": deployment(), "clusters/test/b.yaml": deployment("b")}, {}, NotFound.UNPROVED),
        (BASE, {"origin": {"deployer": "apps", "folders": ["acme/other:base"]}}, NotFound.HINT_IS_ELSEWHERE),
        ({"apps/old/a.yaml": deployment(), "a.yaml": EXCLUDED}, {}, NotFound.NOWHERE),
    ],
)
def test_an_edit_that_would_reach_others_or_be_overruled_is_declined(bench, files, known, reason):
    assert bench(ZERO, "ml/idle", files, **known).refusal.kind is reason


@pytest.mark.parametrize(
    ("name", "values", "field"),
    [
        ("rag-embedder", {"replicaCount": 3, "embedder": {"replicaCount": 1} | GPU}, "embedder.replicaCount"),
        (
            "rag-llama-deployment-vllm",
            {"engine": {"models": [{"name": name, "replicaCount": 1} for name in ("gemma", "llama")]}},
            "engine.models.1.replicaCount",
        ),
    ],
)
def test_in_a_chart_with_several_workloads_only_this_ones_count_changes(bench, name, values, field):
    made = bench(ZERO, "ml/idle", release("rag", values), name=name, origin={"release": "rag"})
    assert made.changed() == {f"HelmRelease spec.values.{field}": 0}


def test_another_components_gpus_are_not_shrunk(bench):
    files = release("rag", {"llm": {"resources": {"limits": {"nvidia.com/gpu": 4}}}, "embedder": {"replicas": 1}})
    assert (
        bench(SHRINK, "ml/wide", files, name="rag-embedder", origin={"release": "rag"}).refusal.kind
        is ShrinkDecline.NOT_IN_ONE_PLACE
    )


def test_a_namesake_of_another_kind_keeps_its_replicas(bench):
    files = BASE | {"base/a.yaml": f"{deployment()}---\n{deployment(kind='StatefulSet')}"}
    made = bench(ZERO, "ml/idle", files | {"ml/kustomization.yaml": "resources: [../base]\n"})
    assert made.changed(*kustomize("ml")) == {"Deployment spec.replicas": 0}


def test_a_sample_gives_way_to_the_real_thing(bench):
    assert list(bench(ZERO, "ml/idle", {"docs/a.yaml": deployment(), "apps/a.yaml": deployment()}).diff) == [
        "apps/a.yaml"
    ]


@pytest.mark.slow
def test_what_the_live_cluster_says_decides_between_environments_and_spares_pinned_nodes(tmp_path):
    pods = [*(replica("ml", name, [quiet()], "big") for name in ("fluxed", "argued")), Pod("ml", "web", [], "lodged")]
    pools = ("pinned", "lodged", "empty")
    files = {"pools.yaml": "---\n".join(map(pool_manifest, pools))}
    for stage in ("staging", "production"):
        files |= {f"flux/{stage}/a.yaml": deployment("fluxed"), f"argo/{stage}/a.yaml": deployment("argued")}
        files |= {
            f"clusters/{stage}/a.yaml": f"{flux('apps', f'./flux/{stage}')}---\n{argo('a', path=f'argo/{stage}')}"
        }
    servers.write_files(tmp_path, files)
    source = document(
        "source.toolkit.fluxcd.io/v1", "GitRepository", "git", "flux-system", spec={"url": "ssh://git@h/acme/gitops"}
    )
    tracked = {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
    marks = [
        (deployment("fluxed"), {"labels": tracked}),
        (deployment("argued"), {"annotations": {"argocd.argoproj.io/tracking-id": "a:apps/Deployment:ml/argued"}}),
        (document("v1", "Node", "pinned"), {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}),
    ]
    with loaded(Cluster([Node("big", "a100", 2), *(Node(pool, pool) for pool in pools)], pods, interval=240)) as store:
        for name in ("argocd", "flux-system"):
            store.api.create(yaml.safe_load(document("v1", "Namespace", name)))
        for one in yaml.safe_load_all(f"{files['clusters/staging/a.yaml']}---\n{source}"):
            store.api.define(*one["apiVersion"].split("/"), one["kind"])
            store.api.create(one)
        for text, metadata in marks:
            store.api.patch(yaml.safe_load(text), {"metadata": metadata})
        patch = gpuwaste("plan", *store.flags, f"--checkout={tmp_path}", GPUWASTE_CLUSTER="production").stdout
    edited = sorted(line[6:] for line in patch.splitlines() if line.startswith("+++"))
    assert edited == ["argo/staging/a.yaml", "flux/staging/a.yaml", "pools.yaml"]
    assert patch.count("\n+    consolidateAfter") == 1
