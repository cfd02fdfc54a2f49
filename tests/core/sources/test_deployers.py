"""Which folder or file Argo CD and Flux say that a workload comes from."""

import pytest
import yaml

from core.sources.objects.origins import INSTANCE, read_deployers
from core.sources.objects.types import Meta, Tags
from tests.support.edits import argo, document, flux

CHART = {"repoURL": "https://charts.example.com", "chart": "server"}
VALUES = {"repoURL": "git@github.com:acme/values.git", "ref": "values"}


def deployers(labels, **listed):
    return read_deployers([Meta(labels=Tags(labels))], lambda kind: list(map(yaml.safe_load, listed.get(kind, ()))))


@pytest.mark.parametrize(
    ("application", "folders"),
    [
        (argo("app", path="ml"), ("acme/gitops:ml",)),
        (
            argo("app", path="c", helm={"valueFiles": ["all.yaml", "ml.yaml"]}),
            ("acme/gitops:c", "acme/gitops:c/ml.yaml"),
        ),
        (argo("app", **CHART, helm={"valueFiles": ["inside-the-chart.yaml"]}), ()),
        (
            argo("app", more={"sources": [CHART | {"helm": {"valueFiles": ["$values/ml.yaml"]}}, VALUES]}),
            ("acme/values:ml.yaml",),
        ),
    ],
)
def test_an_application_names_its_folder_and_the_values_that_win(application, folders):
    assert deployers({INSTANCE: "app"}, applications=[application])["Application", "argocd", "app"].folders == folders


def test_a_helm_release_comes_from_the_kustomization_that_applied_it():
    applied = {"kustomize.toolkit.fluxcd.io/name": "apps", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
    found = deployers(
        {"helm.toolkit.fluxcd.io/name": "applied"},
        gitrepositories=[document("v1", "GitRepository", "git", "flux-system", spec={"url": VALUES["repoURL"]})],
        kustomizations=[flux("apps", "apps/ml")],
        helmreleases=[
            document("v2", "HelmRelease", "applied", "ml", metadata={"labels": applied}),
            document("v2", "HelmRelease", "by-hand", "ml"),
        ],
    )
    releases = {name: one.folders for (kind, _, name), one in found.items() if kind == "HelmRelease"}
    assert releases == {"applied": ("acme/values:apps/ml",)}
