"""The one source that this cluster runs is found, or nothing is guessed."""

import pytest
import yaml

from core.actions.changes import BadValue
from core.actions.scale_to_zero.counts import ZeroDecline
from core.artifacts.deployers.argo_cd import ArgoNote
from core.artifacts.deployers.kustomize.overlays import OverlayDecline
from core.artifacts.plan import plan_edits
from core.artifacts.refusals import PlanDecline
from core.artifacts.search.choose import NotFound
from core.artifacts.search.find import Finder
from core.artifacts.search.proof import Doubt
from core.artifacts.write import WriteDecline
from tests.support.edits import ZERO, argo, chart, deployment, document, dump, flux, kustomize, repository_of

SCALED = ["-replicas: 2", "+replicas: 0"]
STOPPED = {"Deployment spec.replicas": 0}
BARE = deployment(namespace=None)
BASE = {"base/a.yaml": BARE, "base/kustomization.yaml": "resources: [a.yaml]\n"}
OTHER = {"other/kustomization.yaml": "namespace: other\nresources: [../base]\n"}
PATCH = document("apps/v1", "Deployment", "idle", spec={"replicas": 2})
JSON_PATCH = "- op: replace\n  path: /spec/replicas\n  value: 2\n"


def test_the_manifest_is_found_by_kind_name_and_namespace(bench):
    others = [deployment(kind="StatefulSet"), deployment("idle-2"), deployment(namespace="other")]
    files = {"all.yml": "---\n".join([*others, deployment(), deployment("db", "ml", 3, "StatefulSet")]), "b.yaml": "["}
    assert bench(ZERO, "ml/idle", files).diff == {"all.yml": SCALED}
    assert bench(ZERO, "ml/db", files).diff == {"all.yml": ["-replicas: 3", "+replicas: 0"]}


@pytest.mark.parametrize(
    ("overlay", "more", "edited"),
    [
        ("", {}, "kustomization.yaml"),
        ("replicas: [{name: idle, count: 2}]", {}, "kustomization.yaml"),
        ("patches: [{path: p.yaml}]", {"p.yaml": PATCH}, "p.yaml"),
        ("patchesStrategicMerge: [./p.yaml]", {"p.yaml": PATCH}, "p.yaml"),
        ("patches: [{path: p.yaml}]\nreplicas: [{name: idle, count: 3}]", {"p.yaml": PATCH}, "kustomization.yaml"),
        ("patches: [{path: p.yaml, target: {name: idle}}]", {"p.yaml": JSON_PATCH}, "p.yaml"),
        ("patches: [{path: p.yaml, target: {kind: Deployment}}]", {"p.yaml": JSON_PATCH}, "kustomization.yaml"),
        (dump({"patches": [{"patch": PATCH}]}), {}, "kustomization.yaml"),
        (dump({"patches": [{"target": {"name": "idle"}, "patch": JSON_PATCH}]}), {}, "kustomization.yaml"),
    ],
)
def test_this_environments_overlay_changes_and_the_other_builds_as_before(bench, overlay, more, edited):
    own = {"kustomization.yaml": f"namespace: ml\nresources:\n- ../base\n{overlay}\n"} | more
    made = bench(ZERO, "ml/idle", BASE | OTHER | {f"ml/{path}": text for path, text in own.items()})
    assert list(made.diff) == [f"ml/{edited}"]
    assert (made.changed(*kustomize("ml")), made.changed(*kustomize("other"))) == (STOPPED, {})


@pytest.mark.parametrize(
    ("name", "operations"),
    [
        ("another", JSON_PATCH),
        ("web-.*", JSON_PATCH),
        ("web|id.*", JSON_PATCH),
        ("idle", "- op: remove\n  path: /spec/replicas\n"),
        ("idle", "- op: test\n  path: /spec/replicas\n  value: 2\n"),
    ],
)
def test_a_patch_for_others_or_that_sets_nothing_is_left_alone(bench, name, operations):
    overlay = dump(
        {"namespace": "ml", "resources": ["../base"], "patches": [{"path": "p.yaml", "target": {"name": name}}]}
    )
    made = bench(ZERO, "ml/idle", BASE | {"ml/kustomization.yaml": overlay, "ml/p.yaml": operations})
    assert (list(made.diff), made.changed(*kustomize("ml"))) == (["ml/kustomization.yaml"], STOPPED)


@pytest.mark.parametrize(("users", "edited"), [(["ml"], "part/p.yaml"), (["ml", "other"], "ml/kustomization.yaml")])
def test_a_components_patch_changes_only_if_no_other_overlay_has_it(bench, users, edited):
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": [{"path": "p.yaml"}]}
    files = BASE | OTHER | {"part/kustomization.yaml": dump(component), "part/p.yaml": PATCH}
    files |= {
        f"{n}/kustomization.yaml": f"namespace: {n}\nresources: [../base]\ncomponents: [../part]\n" for n in users
    }
    made = bench(ZERO, "ml/idle", files)
    assert list(made.diff) == [edited]
    assert (made.changed(*kustomize("ml")), made.changed(*kustomize("other"))) == (STOPPED, {})


def test_a_base_is_left_alone_even_with_one_overlay_and_a_prefix_is_followed(bench):
    overlay = {"ml/kustomization.yaml": "namespace: ml\nnamePrefix: id\nresources: [../base]\n"}
    made = bench(ZERO, "ml/idle", BASE | {"base/a.yaml": deployment("le", None)} | overlay)
    assert (list(made.diff), made.changed(*kustomize("ml"))) == (list(overlay), STOPPED)


@pytest.mark.parametrize(
    ("deployers", "field"),
    [
        ([flux(name, "./base", targetNamespace=name) for name in ("ml", "other")], "Kustomization spec.patches"),
        ([argo(name, name, path="base") for name in ("ml", "other")], "Application spec.source.kustomize.replicas"),
    ],
)
def test_a_folder_that_two_deployers_apply_is_overridden_in_this_ones(bench, deployers, field):
    made = bench(ZERO, "ml/idle", BASE | dict(zip(["c/ml.yaml", "c/other.yaml"], deployers, strict=True)))
    assert list(made.diff) == ["c/ml.yaml"]
    assert {key.partition(".0")[0] for key in made.changed()} == {field}


TWO = {"eu/a.yaml": deployment(), "us/a.yaml": deployment()}


@pytest.mark.parametrize(
    ("more", "hint"),
    [
        ({}, {"sources": {"ml/idle": "us"}}),
        ({}, {"sources": {"ml/*": "Acme/GitOps:./us/a.yaml"}}),
        ({}, {"sources": {"ml/idle": "us"}, "origin": {"source": "eu"}}),
        ({}, {"origin": {"source": "us/"}}),
        ({}, {"origin": {"deployer": "apps", "folders": ["acme/gitops:us"]}}),
        ({}, {"cluster": "us"}),
        ({f"{at}.yaml": argo(at, path=at) for at in ("eu", "us")}, {"origin": {"deployer": "us"}}),
        ({f"{at}.yaml": flux(at, at) for at in ("eu", "us")}, {"origin": {"deployer": "us"}}),
    ],
)
def test_a_hint_chooses_between_two_that_fit(bench, more, hint):
    assert bench(ZERO, "ml/idle", TWO | more, **hint).diff == {"us/a.yaml": SCALED}


@pytest.mark.parametrize("source", ["victim", "../../victim/a.yaml", "evil/repo:mine", "/etc/passwd"])
def test_a_tenants_hint_reaches_no_other_workload_or_repository(bench, source):
    files = {"mine/a.yaml": deployment(), "victim/a.yaml": deployment(namespace="victim")}
    refusal = bench(ZERO, "ml/idle", files, origin={"source": source}).refusal
    assert refusal.kind in (NotFound.HINT_FINDS_NOTHING, NotFound.HINT_IS_ELSEWHERE)


def test_a_file_with_no_namespace_is_not_taken_from_a_namesake_that_works(bench):
    files = {"app/a.yaml": deployment("twin", None)}
    assert bench(ZERO, "prod/twin", files, origin={"source": "app"}).doubt is Doubt.NAMESAKE
    assert bench(ZERO, "prod/twin", {"prod/a.yaml": files["app/a.yaml"]}).doubt is Doubt.NAMESAKE
    assert '"namespace: prod"' in bench(ZERO, "prod/twin", files).proposal.pointer


def test_with_no_source_there_is_a_snippet_and_a_way_to_point_at_it(bench):
    for files in ({}, TWO):  # of two files, neither is held up as the example
        proposal = bench(ZERO, "ml/idle", files).proposal
        assert (proposal.edits, proposal.snippet) == ((), "spec:\n  replicas: 0")
        assert '"ml/idle: PATH"' in str(proposal.pointer)


def test_a_file_in_which_an_earlier_proposal_made_the_same_edit_is_only_a_hint(bench):
    finder = Finder([repository_of({"a.yaml": deployment(namespace=None)})], bench.scan_result.inventory, "test", {})
    edited = {"a.yaml": deployment(namespace=None).replace("replicas: 2", "replicas: 0")}
    proposal = plan_edits(bench.remedy(ZERO, "ml/idle"), finder, edited).proposal
    assert (proposal.edits, proposal.no_edit_because.kind) == ((), NotFound.UNPROVED)


REPLACED = "resources: [a.yaml]\nreplacements: [{source: {name: x}, targets: [{fieldPaths: [spec.replicas]}]}]"
DELETED = dump({"resources": ["a.yaml"], "patches": [{"patch": deployment() + "$patch: delete\n"}]})
PATTERNED = dump({"resources": ["a.yaml"], "patches": [{"target": {"name": "[a-i]dle"}, "patch": JSON_PATCH}]})
IGNORED = {"ignoreDifferences": [{"kind": "Deployment", "jsonPointers": ["/spec/replicas"]}]}


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({}, NotFound.NOWHERE),
        (TWO, NotFound.SEVERAL_FILES),
        ({"a.yaml": deployment(replicas=0)}, PlanDecline.ALREADY_SO),
        ({"a.yaml": deployment(replicas="${COUNT}")}, BadValue.NOT_A_NUMBER),
        ({"a.yaml": deployment(replicas="{{ .Values.n }}")}, NotFound.NOWHERE_READABLE),
        ({"idle.yaml": deployment().encode("utf-16")}, NotFound.NOWHERE_READABLE),
        ({"a.yaml": deployment(), "kustomization.yaml": "resources: []\n#- a.yaml"}, NotFound.NOWHERE),
        ({"a.yaml": deployment(), "kustomization.yaml": REPLACED}, WriteDecline.UNFOLLOWED),
        ({"a.yaml": deployment(), "kustomization.yaml": PATTERNED}, WriteDecline.UNFOLLOWED),
        ({"a.yaml": deployment(), "kustomization.yaml": DELETED}, NotFound.NOWHERE),
        ({"x/a.yaml": deployment(), "app.yaml": argo("x", more=IGNORED, path="x")}, ArgoNote.IGNORES),
        ({"x/a.yaml": BARE} | {f"{n}.yaml": argo(n, n, path="x") for n in ("ml", "b")}, OverlayDecline.SHARED),
    ],
)
def test_an_edit_that_might_be_wrong_or_do_nothing_is_declined(bench, files, reason):
    assert bench(ZERO, "ml/idle", files).refusal.kind is reason


def test_a_file_that_was_vouched_for_and_does_not_parse_is_said_to_be_unreadable(bench):
    outcome = bench(ZERO, "ml/idle", {"a.yaml": deployment() + "\tbroken: ["}, sources={"ml/idle": "a.yaml"})
    assert outcome.refusal.kind is NotFound.NOWHERE_READABLE


SITE_VALUES = "server: {replicas: 2, resources: {limits: {nvidia.com/gpu: 1}}}\n"
SITES = {"values/north.yaml": SITE_VALUES, "values/south.yaml": SITE_VALUES}
BY_HAND = {"release": "models", "is_from_helm": True}


def test_values_that_nothing_reads_are_named_for_a_release_that_was_installed_by_hand(bench):
    refusal = bench(ZERO, "ml/idle", SITES, origin=BY_HAND).refusal
    assert refusal.kind is NotFound.MAYBE_BY_HAND
    assert list(refusal.facts["paths"]) == list(SITES)


@pytest.mark.parametrize(
    ("files", "origin"),
    [
        (SITES, {}),
        (SITES, BY_HAND | {"deployer": "apps"}),
        ({"values/web.yaml": "replicas: 2\n"}, BY_HAND),
        ({"config/trainer.yaml": "gpus: 2\n"}, BY_HAND),
    ],
)
def test_files_that_could_not_be_its_values_are_not_named(bench, files, origin):
    assert bench(ZERO, "ml/idle", files, origin=origin).refusal.kind is NotFound.NOWHERE


def test_an_item_of_a_list_is_a_source(bench):
    listed = dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(deployment())]})
    assert bench(ZERO, "ml/idle", {"a.yaml": listed}).diff == {"a.yaml": SCALED}


def test_a_file_that_expands_or_nests_without_bound_is_passed_over(bench):
    bomb = "kind: &a0 Deployment\n" + "".join(f"k{n}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    files = {"bomb.yaml": bomb, "deep.yaml": "kind: Deployment\na: " + "[" * 200_000, "a.yaml": deployment()}
    assert bench(ZERO, "ml/idle", files).diff == {"a.yaml": SCALED}


def test_a_releases_own_values_change_and_not_the_charts(bench):
    files = chart() | {f"chart/{name}.yaml": f"team: {name}\n" for name in ("ml", "other")}
    files |= {f"{n}.yaml": argo("idle", n, path="chart", helm={"valueFiles": [f"{n}.yaml"]}) for n in ("ml", "other")}
    made = bench(ZERO, "ml/idle", files)
    assert made.diff == {"chart/ml.yaml": ["+replicaCount: 0"]}
    assert made.changed("helm", "template", "idle", "chart", "-f", "chart/ml.yaml") == STOPPED


@pytest.mark.parametrize(
    ("helm", "field"),
    [
        ({}, "helm.valuesObject.replicaCount"),
        ({"values": "replicaCount: 3\n"}, "helm.values"),
        ({"values": "replicaCount: 3\n", "valuesObject": {"a": "b"}}, "helm.valuesObject.replicaCount"),
        ({"values": "a: b\n", "parameters": [{"name": "replicaCount", "value": "3"}]}, "helm.parameters.0.value"),
    ],
)
def test_in_an_application_the_value_that_wins_is_the_one_that_changes(bench, helm, field):
    files = chart() | {"a.yaml": argo("idle", path="chart", helm=helm), "b.yaml": argo("b", "other", path="chart")}
    assert list(bench(ZERO, "ml/idle", files).changed()) == [f"Application spec.source.{field}"]


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (chart("{{ .Values.replicaCount | default 1 }}"), ZeroDecline.ZERO_MEANS_UNSET),
        (chart("1"), ZeroDecline.KEY_UNUSED),
        (
            chart() | {"chart/values.yaml": "replicaCount: 2\nautoscaling: {enabled: true}"},
            ZeroDecline.AUTOSCALING_IS_ON,
        ),
        (chart("1") | {"chart/values.yaml": "redis: {replicas: 2}\nimage: x"}, ZeroDecline.KEY_UNKNOWN),
    ],
)
def test_a_value_that_the_chart_would_ignore_is_not_set(bench, files, reason):
    assert bench(ZERO, "ml/idle", files | {"a.yaml": argo("idle", path="chart")}).refusal.kind is reason


def test_a_helm_release_in_a_shared_base_is_patched_from_the_overlay(bench):
    spec = {"interval": "1h", "chartRef": {"kind": "OCIRepository", "name": "app"}, "values": {"replicaCount": 2}}
    release = {"base/a.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "idle", spec=spec)}
    files = BASE | OTHER | release | {"ml/kustomization.yaml": "namespace: ml\nresources: [../base]\n"}
    made = bench(ZERO, "ml/idle", files)
    assert made.changed(*kustomize("ml")) == {"HelmRelease spec.values.replicaCount": 0}
    assert made.changed(*kustomize("other")) == {}
