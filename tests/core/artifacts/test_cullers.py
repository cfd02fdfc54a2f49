"""A culler is only ever tightened, and only the one that serves the idle notebooks."""

import pytest

from core.actions.cull_idle_notebook import CullRisk
from core.actions.targets.cullers import ASK_THE_OWNERS, CullCaution, CullDecline
from core.artifacts.search.choose import NotFound
from tests.support.edits import CULL, deployment, document, dump, kustomize


def installed(values, namespace="hub"):
    release = {"name": "hub", "namespace": namespace, "chart": "jupyterhub/jupyterhub", "values": ["values.yaml"]}
    return {f"hubs/{namespace}/values.yaml": values, f"hubs/{namespace}/helmfile.yaml": dump({"releases": [release]})}


@pytest.mark.parametrize(
    ("values", "changed"),
    [
        ("cull:\n  timeout: 86400 # a day\n", {"cull.timeout": 14400}),
        ("jupyterhub:\n  cull: {timeout: 86400}\n", {"jupyterhub.cull.timeout": 14400}),
        ("cull:\n  enabled: false\n", {"cull.enabled": True, "cull.timeout": 14400}),
    ],
)
def test_the_hubs_own_culler_is_tightened(bench, values, changed):
    made = bench(CULL, "hub/hub", installed(values) | installed(values, "long"))
    assert (list(made.diff), made.changed()) == (["hubs/hub/values.yaml"], changed)
    assert CullRisk.REACHES_EVERYONE in made.cautions


@pytest.mark.parametrize(("timeout", "doubtful"), [(86400, True), (30 * 86400, False)])
def test_notebooks_that_have_outlasted_the_timeout_will_probably_stay(bench, timeout, doubtful):
    made = bench(CULL, "hub/hub", installed(f"cull:\n  timeout: {timeout}\n"))
    assert (CullCaution.OUTLASTED in made.cautions) == doubtful


def test_a_culler_that_also_deletes_users_is_not_tightened_without_a_word(bench):
    made = bench(CULL, "hub/hub", installed("cull: {timeout: 86400, users: true}"))
    assert CullCaution.DELETES_USERS in made.cautions


def test_the_timeout_outlasts_the_longest_run_even_of_a_notebook_that_has_ended(bench):
    changed = bench(CULL, "long/hub", installed("cull:\n  timeout: 604800\n", "long")).changed()
    assert 10 * 3600 < changed["cull.timeout"] <= 12 * 3600


@pytest.mark.parametrize(
    ("values", "minutes"), [("cull:\n  timeout: 3600\n", 60), ("cull:\n  timeout: 0\n", 10), ("singleuser: {}\n", 60)]
)
def test_a_culler_is_never_loosened(bench, values, minutes):
    for files in (installed(values), {"hub/values.yaml": values}):
        made = bench(CULL, "hub/hub", files)
        assert (made.refusal.kind, made.refusal.facts["hours"] * 60) == (CullDecline.HUB_IS_TIGHT, minutes)
        assert (made.proposal.advice.how, made.proposal.risks, made.proposal.pointer) == (ASK_THE_OWNERS, (), None)


def test_a_culler_is_not_switched_on_where_it_would_also_delete_users(bench):
    made = bench(CULL, "hub/hub", {"hub/values.yaml": "cull:\n  enabled: false\n  users: true\n"})
    assert made.refusal.kind is CullDecline.WOULD_DO_MORE


def test_one_hub_name_in_two_clusters_folders_is_not_guessed_between(bench):
    files = {"eu/hub/values.yaml": "cull: {timeout: 86400}", "us/hub/values.yaml": "singleuser: {}"}
    assert bench(CULL, "hub/hub", files).refusal.kind is NotFound.SEVERAL_UNPROVED


def test_another_hubs_values_are_not_taken_for_want_of_its_own(bench):
    assert bench(CULL, "hub/hub", {"long/values.yaml": "cull: {timeout: 86400}"}).refusal.kind is NotFound.UNPROVED


def test_values_that_flux_takes_from_a_generated_config_map_are_changed_in_their_file(bench):
    spec = {"chart": {"spec": {"chart": "jupyterhub"}}, "valuesFrom": [{"kind": "ConfigMap", "name": "settings"}]}
    generator = [{"name": "settings", "files": ["values.yaml=own.yaml"]}]
    files = {
        "x/release.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "hub", spec=spec),
        "x/own.yaml": "cull:\n  timeout: 86400\n",
        "x/kustomization.yaml": dump(
            {"namespace": "hub", "resources": ["release.yaml"], "configMapGenerator": generator}
        ),
    }
    assert bench(CULL, "hub/hub", files).diff == {"x/own.yaml": ["-timeout: 86400", "+timeout: 14400"]}


OFF = {"ENABLE_CULLING": "false", "CULL_IDLE_TIME": "1440"}


@pytest.mark.parametrize(
    "files",
    [
        {"kustomization.yaml": "configMapGenerator: [{name: c, envs: [p.env]}]", "p.env": "ENABLE_CULLING=false\r\n"},
        {"kustomization.yaml": dump({"configMapGenerator": [{"name": "c", "literals": ["ENABLE_CULLING=false"]}]})},
        {"kustomization.yaml": "resources: [c.yaml]", "c.yaml": document("v1", "ConfigMap", "c", data=OFF)},
        {
            "kustomization.yaml": "resources: [d.yaml]",
            "d.yaml": deployment() + f"          env: {[{'name': name, 'value': OFF[name]} for name in OFF]}\n",
        },
    ],
)
def test_kubeflow_is_switched_on_and_counts_in_minutes(bench, files):
    made = bench(CULL, "notebook-controller", files)
    changed = made.changed(*kustomize("."))
    assert sorted(value for key, value in changed.items() if "metadata" not in key) == ["240", "true"]
    assert CullRisk.ONLY_KERNELS in made.cautions
    assert (CullCaution.NEEDS_RESTART in made.cautions) == ("c.yaml" in files)
