"""A file that is not followed counts as a user of all that it names, and only a proved file can be chosen."""

import pytest

from core.artifacts.deployers.kustomize.deployer import KustomizeNote
from core.artifacts.formats import is_readable
from core.artifacts.mentions import Unproved
from core.artifacts.search.choose import NotFound
from core.artifacts.search.proof import Doubt, Proof
from tests.core.artifacts.test_proof import APP, BARE, DEV, SCALED
from tests.core.artifacts.test_terraform import block
from tests.support.edits import ZERO, argo, chart, deployment, document, dump, flux

APPS = {"apps/Chart.yaml": "name: apps\n"}
GENERATED = "{{- range .Values.apps }}\n" + argo("NAME", "NAME", path="PATH") + "{{- end }}\n"
GENERATED = GENERATED.replace("NAME", "{{ .name }}")
INSTALLED = chart() | {"a.yaml": argo("idle", path="chart")}
SET = {"generators": [{"list": {"elements": [{"a": "b"}]}}], "template": {"spec": {"source": {"path": "app"}}}}


@pytest.mark.parametrize(
    "other",
    [
        {"set.yaml": "kind: ApplicationSet\nspec:\n  source:\n    path: app\n  destination: {namespace: prod\n"},
        {"set.yaml": document("argoproj.io/v1alpha1", "ApplicationSet", "s", spec=SET)},
        APPS | {"apps/templates/a.yaml": GENERATED.replace("PATH", "app")},
        APPS | {"apps/templates/a.yaml": GENERATED, "apps/values.yaml": "apps: [{name: prod, path: app}]\n"},
        {"tf/main.tf": block('resource "kubectl_manifest" "p"', "yaml_body = <<-Y", argo("p", path="app"), "Y")},
        {"tf/main.tf": block('data "kustomization_build" "p"', 'path = "${path.module}/../app"')},
    ],
)
def test_a_base_that_an_unfollowed_file_names_gets_its_edit_in_the_overlay(bench, other):
    assert list(bench(ZERO, "ml/idle", DEV | other).diff) == ["dev/kustomization.yaml"]


def test_a_manifest_that_terraform_applies_too_gets_its_edit_in_a_kustomization(bench):
    documents = block('data "kubectl_path_documents" "p"', 'pattern = "${path.module}/../app/a*.yaml"')
    assert list(bench(ZERO, "ml/idle", DEV | {"tf/main.tf": documents}).diff) == ["app/kustomization.yaml"]


def test_the_chart_that_makes_the_live_application_is_no_second_user_unless_it_makes_two(bench):
    live = bench.running(argo("idle", path="x"))
    entry = "- {name: idle, namespace: ml, path: x}\n"
    files = APPS | {"apps/templates/a.yaml": GENERATED, "apps/values.yaml": f"apps:\n{entry}", "x/a.yaml": BARE}
    assert live(ZERO, "ml/idle", files).diff == {"x/a.yaml": SCALED}
    assert live(ZERO, "ml/idle", files | {"apps/prod.yaml": f"apps:\n{entry}"}).refusal.kind is Unproved.MAY_USE


@pytest.mark.parametrize(
    "other",
    [
        {"u/Chart.yaml": "name: u\ndependencies: [{name: server, repository: 'file://../chart'}]\n"},
        {"Chart.yaml": "name: u\ndependencies: [{name: server, repository: 'file://chart'}]\n"},
        {"chart/values-prod.yaml": "image: p\n"},
        {"helmfile.yaml": "releases:\n- chart: ./chart\n  values: [\n"},
        {"release.yaml": "kind: HelmRelease\nspec: {chart: {spec: {chart: ./chart}}}\nx: [\n"},
    ],
)
def test_a_chart_that_others_may_install_keeps_its_defaults(bench, other):
    assert list(bench(ZERO, "ml/idle", INSTALLED).diff) == ["chart/values.yaml"]
    assert list(bench(ZERO, "ml/idle", INSTALLED | other).diff) == ["a.yaml"]


@pytest.mark.parametrize(
    "other",
    [
        {"prod/helmfile.yaml": "releases: [{values: [../v.yaml]}]".encode("utf-16")},
        {"prod/main.tf": block('resource "helm_release" "r"', 'values = [file("../v.yaml")]') + "x {{"},
    ],
)
def test_values_that_an_unreadable_file_names_are_left_alone(bench, other):
    release = {"name": "idle", "namespace": "ml", "chart": "a/b", "values": ["../v.yaml"]}
    files = {"v.yaml": "replicaCount: 2\n", "dev/helmfile.yaml": dump({"releases": [release]})}
    assert list(bench(ZERO, "ml/idle", files).diff) == ["v.yaml"]
    refusal = bench(ZERO, "ml/idle", files | other).refusal
    assert (refusal.kind, [refusal.facts["user"]]) == (Unproved.MAY_USE, list(other))


@pytest.mark.parametrize("parent", ["", "clusters/"])
def test_an_annotation_cannot_choose_another_clusters_file(bench, parent):
    files = {f"{parent}{cluster}/a.yaml": deployment() for cluster in ("eu", "us")}
    made = bench(ZERO, "ml/idle", files, cluster="eu", origin={"source": f"{parent}us"})
    assert (made.refusal.kind, made.doubt) == (NotFound.ANNOTATION_OVERRULED, Doubt.OTHER_CLUSTER)


def test_another_stages_application_is_not_the_source_and_its_overlay_counts_as_a_rival(bench):
    application = argo("a", path="dev", more={"destination": {"name": "prod-eu", "namespace": "ml"}})
    assert bench(ZERO, "ml/idle", DEV | {"c.yaml": application}, cluster="staging").doubt is Doubt.OTHER_DESTINATION
    overlay = "namespace: ml\nresources: [../../app]\n"
    files = APP | {f"overlays/{stage}/kustomization.yaml": overlay for stage in ("dev", "prod")}
    assert bench(ZERO, "ml/idle", files, cluster="dev").proposal.proofs[0].kind is Proof.CHOSEN_DEFINITION


@pytest.mark.parametrize("name", ["a.YAML", "a.YML"])
def test_a_suffix_in_capitals_is_read_where_the_file_is_listed_and_not_where_a_folder_is_applied(bench, name):
    assert is_readable(name)
    files = {f"x/{name}": deployment()}
    listed = files | {"x/kustomization.yaml": f"resources: [{name}]\n"}
    for deployer in (argo("a", path="x"), flux("a", "x")):
        assert bench(ZERO, "ml/idle", listed | {"c.yaml": deployer}).diff == {f"x/{name}": SCALED}
        assert bench(ZERO, "ml/idle", files | {"c.yaml": deployer}).refusal.kind is KustomizeNote.PASSED_OVER
