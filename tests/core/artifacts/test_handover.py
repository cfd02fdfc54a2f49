"""Where an autoscaler is to own the count, nothing that deploys the workload puts Git's count back."""

import pytest
import yaml

from core.actions.scale_to_zero.counts import ZeroCaution
from core.artifacts.deployers.flux import FluxNote
from core.artifacts.handover import HandOverCaution
from tests.support.edits import ZERO, argo, deployment, document, dump, flux

SPEC = {"scaleTargetRef": {"name": "idle"}, "minReplicaCount": 1, "triggers": [{"type": "cron", "metadata": {}}]}
SCALER = {"app/s.yaml": document("keda.sh/v1alpha1", "ScaledObject", "scaler", "ml", spec=SPEC)}
APP = SCALER | {"app/a.yaml": deployment()}
RULE = {"paths": ["/spec/replicas"], "target": {"kind": "Deployment", "name": "idle"}}


def spec_after(made, path):
    return yaml.safe_load(made.after[path])["spec"]


def test_argo_cd_ignores_the_count_when_it_syncs_too_and_keeps_its_other_rules(bench):
    other = {"kind": "Service", "jsonPointers": ["/spec/clusterIP"]}
    more = {"ignoreDifferences": [other], "syncPolicy": {"automated": {"selfHeal": True}}}
    made = bench(ZERO, "ml/idle", APP | {"c.yaml": argo("app", more=more, path="app")}, scaled_by_keda=True)
    spec = spec_after(made, "c.yaml")
    own = {"group": "apps", "kind": "Deployment", "name": "idle", "namespace": "ml", "jsonPointers": ["/spec/replicas"]}
    assert spec["ignoreDifferences"] == [other, own]
    assert spec["syncPolicy"] == {"automated": {"selfHeal": True}, "syncOptions": ["RespectIgnoreDifferences=true"]}
    assert made.diff.keys() == {"app/s.yaml", "c.yaml"}


def test_an_overlay_of_a_helm_release_never_replaces_the_rules_that_it_inherits(bench):
    drift = {"mode": "enabled", "ignore": [{"paths": ["/spec/clusterIP"]}]}
    spec = {"chartRef": {"name": "app"}, "values": {"replicaCount": 2}, "driftDetection": drift}
    release = ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "idle")
    files = SCALER | {
        "base/r.yaml": document(*release, spec=spec),
        "base/kustomization.yaml": dump({"resources": ["r.yaml"]}),
    }
    for name in ("ml", "staging"):
        overlay = {"namespace": name, "resources": ["../base"], "patches": [{"path": "patch.yaml"}]}
        files[f"{name}/kustomization.yaml"] = dump(overlay)
        files[f"{name}/patch.yaml"] = document(*release, spec={"interval": "1h"})
    made = bench(ZERO, "ml/idle", files, scaled_by_keda=True)
    assert list(made.diff) == ["app/s.yaml"]
    assert HandOverCaution.HELM_UPGRADES in made.cautions


def test_flux_ignores_the_count_and_a_later_edit_of_it_is_declined(bench):
    made = bench(ZERO, "ml/idle", APP | {"c.yaml": flux("app", "app")}, scaled_by_keda=True)
    assert spec_after(made, "c.yaml")["ignore"] == [RULE]
    assert bench(ZERO, "ml/idle", made.after | {"app/s.yaml": ""}).refusal.kind is FluxNote.IGNORES


@pytest.mark.parametrize(("mode", "rules"), [("enabled", [RULE]), ("warn", None)])
def test_a_helm_release_ignores_the_count_only_where_it_corrects_drift(bench, mode, rules):
    spec = {"chartRef": {"name": "app"}, "values": {"replicaCount": 1}, "driftDetection": {"mode": mode}}
    release = document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "idle", "ml", spec=spec)
    made = bench(ZERO, "ml/idle", SCALER | {"r.yaml": release}, scaled_by_keda=True)
    assert spec_after(made, "r.yaml")["driftDetection"].get("ignore") == rules
    assert HandOverCaution.HELM_UPGRADES in made.cautions


def test_a_scaled_object_among_a_releases_extra_objects_is_let_go_to_zero(bench):
    values = {"extraObjects": [yaml.safe_load(SCALER["app/s.yaml"])]}
    spec = {"chart": {"spec": {"chart": "vllm-stack", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}}}
    release = document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "idle", "ml", spec=spec | {"values": values})
    made = bench(ZERO, "ml/idle", {"r.yaml": release}, scaled_by_keda=True)
    assert made.diff == {"r.yaml": ["-minReplicaCount: 1", "+minReplicaCount: 0"]}


OLD_FLUX = {"c.yaml": flux("app", "app"), "gotk.yaml": "image: fluxcd/kustomize-controller:v1.4.0"}


@pytest.mark.parametrize(
    ("files", "caution"),
    [(APP, HandOverCaution.BY_HAND), (APP | OLD_FLUX, HandOverCaution.BY_HAND), (SCALER, ZeroCaution.COUNT_UNSEEN)],
)
def test_where_no_rule_can_be_written_the_pull_request_says_what_to_do(bench, files, caution):
    made = bench(ZERO, "ml/idle", files, scaled_by_keda=True)
    assert list(made.diff) == ["app/s.yaml"]
    assert caution in made.cautions


def test_a_manifest_with_no_count_needs_no_rule(bench):
    files = APP | {"app/a.yaml": deployment().replace("  replicas: 2\n", ""), "c.yaml": argo("app", path="app")}
    assert list(bench(ZERO, "ml/idle", files, scaled_by_keda=True).diff) == ["app/s.yaml"]
