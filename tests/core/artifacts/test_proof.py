"""No file is edited without a proof that it is the source, and that no other environment gets it."""

from pathlib import Path

import pytest

from core.actions.targets.cullers import CullDecline
from core.artifacts.deployers.argo_cd import ArgoNote
from core.artifacts.deployers.deployer import RevisionCaution
from core.artifacts.deployers.kustomize.overlays import OverlayDecline
from core.artifacts.index import Index
from core.artifacts.repository import Repository
from core.artifacts.search.choose import NotFound
from core.artifacts.search.proof import Doubt, Proof, ProofCaution
from core.artifacts.unreadable import skipped_that_matter
from core.artifacts.write import WriteDecline
from sandbox.research_files import pool_manifest
from tests.support.edits import CULL, RELEASE, ZERO, argo, chart, deployment, document, dump, flux, repository_of

SCALED = ["-replicas: 2", "+replicas: 0"]
BARE = deployment(namespace=None)
GPU_VALUES = dump({"replicaCount": 6, "resources": {"limits": {"nvidia.com/gpu": 1}}})
APP = {"app/a.yaml": BARE, "app/kustomization.yaml": "resources: [a.yaml]\n"}
DEV = APP | {"dev/kustomization.yaml": "namespace: ml\nresources: [../app]\n"}
PROD = "namespace: prod\nresources: [../app]\n"


def git_repository(**ref):
    spec = {"url": "https://github.com/acme/gitops", "ref": ref}
    return document("source.toolkit.fluxcd.io/v1", "GitRepository", "git", "flux-system", spec=spec)


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ({"teams/payments/idle/values.yaml": GPU_VALUES}, Doubt.NO_RELEASE),
        ({"ml/idle/a.yaml": BARE}, Doubt.NO_NAMESPACE),
        ({"archive/a.yaml": deployment()}, Doubt.ARCHIVED),
    ],
)
def test_a_name_proves_nothing_and_only_the_setting_can_vouch(bench, files, doubt):
    (path,) = files
    assert bench(ZERO, "ml/idle", files).doubt is doubt
    annotated = bench(ZERO, "ml/idle", files, origin={"source": path})
    assert (annotated.refusal.kind, annotated.doubt) == (NotFound.ANNOTATION_PROVES_NOTHING, doubt)
    vouched = bench(ZERO, "ml/idle", files, {"ml/idle": path})
    assert (list(vouched.diff), vouched.proposal.proofs[0].kind) == ([path], Proof.VOUCHED_FOR)


def test_a_refusal_names_the_entry_that_works_and_the_line_that_it_would_change(bench):
    files = {"x/a.yaml": BARE}
    (edit,) = bench(ZERO, "ml/idle", files, {"ml/idle": "x/a.yaml"}).proposal.edits
    pointer = bench(ZERO, "ml/idle", files).proposal.pointer
    assert '"ml/idle: x/a.yaml"' in pointer
    assert f"line {edit.line} of x/a.yaml" in pointer


@pytest.mark.parametrize(("sibling", "is_edited"), [("default", True), ("platform", False)])
def test_a_file_with_no_namespace_is_in_default_unless_its_folder_says_otherwise(bench, sibling, is_edited):
    files = {"x/a.yaml": BARE, "x/b.yaml": deployment("other", sibling)}
    assert bool(bench(ZERO, "ml/idle", files, namespace="default").proposal.edits) == is_edited


def test_a_plain_manifest_is_not_the_source_of_what_helm_installed(bench):
    made = bench(ZERO, "ml/idle", {"a.yaml": deployment()}, origin={"release": "idle", "is_from_helm": True})
    assert (made.doubt, made.proposal.snippet) == (Doubt.NOT_A_CHART, None)


@pytest.mark.parametrize(
    "other",
    [
        {"prod/kustomization.yaml": PROD.encode("utf-16")},
        {"prod/kustomization.yaml": "namespace: prod\nresources: [../app\n"},
        {"prod/kustomization.yaml": "resources:\n- ../a{{ x }}\nnamespace: {{ stage }}: x\n"},
        {"prod/kustomization.yaml": "namespace: prod\nresources: [app]\n", "prod/app": Path("../app")},
        {"prod/kustomization.yaml": "resources: ['https://github.com/acme/gitops//app?ref=main']\n"},
        {"prod/kustomization.yaml": "resources: ['git@github.com:acme/gitops.git/app']\n"},
        {"prod.yaml": argo("prod", "prod", path="app").encode("utf-16")},
    ],
)
def test_a_base_that_something_unreadable_may_use_is_left_alone(bench, other):
    assert list(bench(ZERO, "ml/idle", DEV).diff) == ["app/a.yaml"]
    assert list(bench(ZERO, "ml/idle", DEV | other).diff) == ["dev/kustomization.yaml"]


def test_what_a_link_leads_to_or_an_illegible_kustomization_may_use_is_not_edited(bench):
    assert list(bench(ZERO, "ml/idle", DEV | {"prod/a.yaml": Path("../app/a.yaml")}).diff) == ["app/kustomization.yaml"]
    linked = DEV | {"prod/kustomization.yaml": Path("../dev/kustomization.yaml")}
    assert bench(ZERO, "ml/idle", linked).refusal.kind is OverlayDecline.SHARED
    garbage = DEV | {"prod/kustomization.yaml": b"\xff\xfe\xfd"}
    assert bench(ZERO, "ml/idle", garbage).refusal.kind is WriteDecline.UNREADABLE_MAY_USE


@pytest.mark.parametrize(
    "neighbour",
    [{"kustomization.yaml": "resources: [github.com/acme/gitops/app]"}, {"a.yaml": argo("prod", "prod", path="app")}],
)
def test_what_another_repository_uses_is_shared_too(bench, neighbour):
    bench.neighbours = [repository_of(neighbour, "acme/other")]
    assert list(bench(ZERO, "ml/idle", DEV).diff) == ["dev/kustomization.yaml"]


def test_an_unreadable_repository_holds_back_only_what_it_could_define(bench):
    live = bench.running(argo("dev", path="dev"))
    bench.neighbours = live.neighbours = [Repository("acme/other", Index({}), is_unreadable=True)]
    assert bench(ZERO, "ml/idle", DEV).refusal.kind is NotFound.REPOSITORY_UNREADABLE
    assert list(bench(ZERO, "ml/idle", DEV, {"ml/*": "acme/gitops:dev"}).diff) == ["app/a.yaml"]
    assert list(live(ZERO, "ml/idle", DEV).diff) == ["app/a.yaml"]


def test_only_the_skipped_files_that_could_matter_are_listed():
    files = DEV | {"prod/kustomization.yaml": PROD.encode("utf-16"), "idle.yaml": "[", "unrelated.yaml": "["}
    matter = skipped_that_matter(repository_of(files), {"idle"}, {"app/a.yaml"})
    assert matter.keys() == {"prod/kustomization.yaml", "idle.yaml"}


def test_the_proof_is_the_deployers_chain_and_a_merge_that_does_nothing_is_warned_of(bench):
    applied = bench(ZERO, "ml/idle", DEV | {"c.yaml": argo("ranker", path="dev", targetRevision="main")})
    (proof,) = applied.proposal.proofs
    assert (proof.kind, proof.facts["path"]) == (Proof.CHAIN, "app/a.yaml")
    assert proof.facts["applier"].facts == {
        "kind": "Application",
        "name": "ranker",
        "folder": "dev",
        "revision": "main",
    }
    assert applied.cautions.isdisjoint({ProofCaution.NOTHING_APPLIES, RevisionCaution.PINNED})

    assert ProofCaution.NOTHING_APPLIES in bench(ZERO, "ml/idle", DEV).cautions
    tagged = DEV | {"c.yaml": flux("apps", "dev"), "g.yaml": git_repository(tag="v1")}
    assert RevisionCaution.PINNED in bench(ZERO, "ml/idle", tagged).cautions


@pytest.mark.parametrize(
    ("parent", "cautions"),
    [
        ({}, {ProofCaution.APPLY_THE_DEPLOYER}),
        ({"root.yaml": argo("root", "argocd", path="argo")}, set()),
        ({"root.yaml": argo("root", "argocd", path="argo", targetRevision="v1")}, {RevisionCaution.PINNED}),
    ],
)
def test_an_edit_to_an_application_warns_unless_a_merge_gets_that_applied_too(bench, parent, cautions):
    files = APP | {"prod/kustomization.yaml": PROD, "argo/ranker.yaml": argo("ranker", path="app")}
    made = bench(ZERO, "ml/idle", files | parent)
    assert list(made.diff) == ["argo/ranker.yaml"]
    assert made.cautions & {*ProofCaution, *RevisionCaution} == cautions


@pytest.mark.parametrize("parent", [{}, {"apps.yaml": flux("apps", "releases")}])
def test_a_helm_release_that_nothing_applies_is_warned_of(bench, parent):
    source = {"chart": "./chart", "sourceRef": {"kind": "GitRepository", "name": "git"}}
    spec = {"chart": {"spec": source}, "values": {"replicaCount": 2}}
    release = document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "idle", "ml", spec=spec)
    made = bench(ZERO, "ml/idle", chart() | {"releases/idle.yaml": release} | parent)
    assert list(made.diff) == ["releases/idle.yaml"]
    assert (ProofCaution.NOTHING_APPLIES in made.cautions) == (not parent)


def test_a_generated_application_gives_the_namespace_and_chooses_the_values(bench):
    assert bench.running(argo("made", path="x"))(ZERO, "ml/idle", {"x/a.yaml": BARE}).diff == {"x/a.yaml": SCALED}

    files = chart() | {f"envs/{name}.yaml": "cull: {timeout: 86400}\n" for name in ("eu", "us")}
    live = bench.running(argo("hub", "hub", path="chart", helm={"valueFiles": ["../envs/us.yaml"]}))
    assert list(live(CULL, "hub/hub", files).diff) == ["envs/us.yaml"]


def test_what_a_generated_application_shares_or_sets_itself_is_not_edited(bench):
    files = chart() | {"chart/all.yaml": "replicaCount: 3\n"}
    helm = {"valueFiles": ["all.yaml"]}
    siblings = bench.running(*(argo("idle", namespace, path="chart", helm=helm) for namespace in ("ml", "other")))
    assert siblings(ZERO, "ml/idle", files).refusal.kind is OverlayDecline.SHARED
    overruling = bench.running(argo("idle", path="chart", helm=helm | {"valuesObject": {"replicaCount": 1}}))
    assert overruling(ZERO, "ml/idle", files).refusal.kind is OverlayDecline.NOT_IN_GIT


@pytest.mark.parametrize(("more", "is_shared"), [([], False), ([{"clusters": {}}], True)])
def test_a_folder_that_a_set_gives_to_every_cluster_is_shared(bench, more, is_shared):
    generators = [{"matrix": {"generators": [{"git": {"directories": [{"path": "apps/*"}]}}, *more]}}]
    template = {"spec": {"source": {"repoURL": "https://github.com/acme/gitops", "path": "{{.path.path}}"}}}
    spec = {"generators": generators, "template": template}
    files = {"apps/x/a.yaml": BARE, "set.yaml": document("argoproj.io/v1alpha1", "ApplicationSet", "all", spec=spec)}
    refusal = bench.running(argo("x", path="apps/x"))(ZERO, "ml/idle", files).refusal
    assert (refusal and refusal.kind) is (ArgoNote.FANS_OUT if is_shared else None)


def test_a_tenants_own_deployer_cannot_claim_anothers_file(bench):
    live = bench.running(flux("mine", "theirs", targetNamespace="ml"))
    assert live(ZERO, "ml/idle", {"theirs/a.yaml": deployment(namespace="platform")}).doubt is Doubt.NAMESAKE_UNTRACKED


def test_the_live_cluster_chooses_a_pools_environment_and_rules_the_other_out(bench):
    files = {f"clusters/{stage}/pool.yaml": pool_manifest("spare") for stage in ("dev", "prod")}
    live = bench.running(flux("infra", "./clusters/dev"), git_repository(branch="main"))
    assert bench(RELEASE, "spare", files).refusal.kind is NotFound.SEVERAL_FILES
    assert list(live(RELEASE, "spare", files).diff) == ["clusters/dev/pool.yaml"]
    assert live(RELEASE, "spare", files | {"clusters/dev/pool.yaml": ""}).doubt is Doubt.OTHER_CLUSTER


def test_files_of_secrets_are_no_candidate_values(bench):
    files = {"hub/prod.yaml": "cull: {timeout: 600}", "hub/secrets/prod.yaml": "singleuser: {}"}
    files["hub/more.yaml"] = "singleuser: {token: 'ENC[x]'}\nsops: {}"
    reason = bench(CULL, "hub/hub", files).proposal.no_edit_because
    assert (reason.facts["path"], reason.facts["reason"].kind) == ("hub/prod.yaml", CullDecline.HUB_IS_TIGHT)
