"""The culler that knows about GPUs is added to a hub's values whole, and beside whatever is there."""

import pytest
import yaml

from core.actions import ACTIONS
from core.actions.cull_idle_notebook import CullRisk
from core.actions.targets.cullers import CullCaution, CullDecline
from core.actions.targets.gpu_culler import NAME, SCRIPT, InstallCaution, InstallDecline
from core.model.cluster.notebooks import NotebookSettings
from tests.core.artifacts.test_cullers import installed
from tests.support.edits import CULL, document, dump, kustomize, run

PATH = "hubs/hub/values.yaml"


def with_its_own(*arguments):
    return dump({"cull": {"timeout": 1209600}, "hub": {"services": {"gpu-culler": {"command": ["cull", *arguments]}}}})


@pytest.fixture
def reachable(bench):
    return bench.with_inventory(notebooks=NotebookSettings(culler_url="http://gpuwaste.ops.svc:8080"))


@pytest.mark.parametrize(
    "values",
    [
        "cull:\n  timeout: 3600\n",
        "singleuser: {}\r\nhub:\r\n    extraVolumes: []\r\n    extraConfig: {}\r\n",
        "cull: {enabled: false}\nhub:\n  extraVolumes:\n  - {name: own, emptyDir: {}}\n  extraConfig:\n    a: pass\n",
    ],
)
def test_it_is_added_and_nothing_else_changes(reachable, validate, values):
    made = reachable(CULL, "hub/hub", installed(values))
    assert all(key.startswith("hub.extra") and value is not None for key, value in made.changed().items())
    hub = yaml.safe_load(made.after[PATH])["hub"]
    assert hub["extraFiles"][NAME]["stringData"] == SCRIPT
    assert '"http://gpuwaste.ops.svc:8080/v1/notebooks-to-stop"' in hub["extraConfig"][NAME]
    assert made.cautions & {*CullRisk, *InstallCaution} == {CullRisk.ONLY_THE_WARNED, CullRisk.RESTARTS_THE_HUB}
    container = {"name": "hub", "image": "hub", "volumeMounts": hub["extraVolumeMounts"]}
    spec = {"serviceAccountName": "hub", "containers": [container], "volumes": hub["extraVolumes"]}
    validate({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "hub"}, "spec": spec})
    assert reachable(CULL, "hub/hub", made.after).refusal.kind is InstallDecline.INSTALLED


def test_a_new_address_changes_one_line(bench, reachable):
    before = reachable(CULL, "hub/hub", installed("singleuser: {}\n")).after
    moved = bench.with_inventory(notebooks=NotebookSettings(culler_url="https://new.example.com/gpuwaste/"))
    assert moved(CULL, "hub/hub", before).diff[PATH][1:] == [
        '+"https://new.example.com/gpuwaste/v1/notebooks-to-stop",'
    ]


def test_no_deployer_would_fill_anything_into_the_script():
    assert "$" not in SCRIPT
    assert "{{" not in SCRIPT


def test_it_reaches_no_notebook_beyond_its_findings_where_a_timeout_reaches_all(bench, reachable):
    target = bench.remedy(CULL, "hub/hub").target
    reached = [len(ACTIONS[CULL].reach(target, one.scan_result.inventory)) for one in (bench, reachable)]
    assert reached == [1, 0]
    assert "timeout" in reachable.remedy(CULL, "notebook-controller").advice.sizes


@pytest.mark.parametrize(
    ("values", "caution"),
    [
        ("cull: {}\nhub:\n  networkPolicy: {egressAllowRules: {privateIPs: false}}\n", InstallCaution.EGRESS_CLOSED),
        (with_its_own("--timeout=86400"), InstallCaution.HAS_ITS_OWN),
    ],
)
def test_what_could_get_in_its_way_is_named(reachable, values, caution):
    assert caution in reachable(CULL, "hub/hub", installed(values)).cautions


def test_a_wrapping_charts_lists_are_not_replaced_unseen(reachable):
    files = installed("jupyterhub:\n  cull:\n    timeout: 3600\n")
    files = {path: text.replace("jupyterhub/jupyterhub", "dask/daskhub") for path, text in files.items()}
    assert reachable(CULL, "hub/hub", files).refusal.kind is InstallDecline.LIST_UNSEEN
    files[PATH] += "  hub:\n    extraVolumes: []\n    extraVolumeMounts: []\n"
    assert reachable(CULL, "hub/hub", files).proposal.paths == [PATH]


def in_two_environments(values):
    """Flux takes the values from a file that an overlay for each environment shares."""
    spec = {"chart": {"spec": {"chart": "jupyterhub"}}, "valuesFrom": [{"kind": "ConfigMap", "name": "settings"}]}
    generator = [{"name": "settings", "files": ["values.yaml"]}]
    return {
        "base/release.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", "hub", spec=spec),
        "base/values.yaml": values,
        "base/kustomization.yaml": dump({"resources": ["release.yaml"], "configMapGenerator": generator}),
        **{f"{name}/kustomization.yaml": dump({"namespace": name, "resources": ["../base"]}) for name in ("hub", "b")},
    }


def test_shared_values_get_it_in_the_environments_overlay(reachable):
    made = reachable(CULL, "hub/hub", in_two_environments("cull:\n  timeout: 3600\n"))
    (release,) = (one for one in yaml.safe_load_all(run(made.after, *kustomize("hub"))) if "spec" in one)
    assert made.proposal.paths == ["hub/kustomization.yaml"]
    assert release["spec"]["values"]["hub"]["extraFiles"][NAME]["stringData"] == SCRIPT
    assert release["spec"]["values"]["hub"]["extraVolumeMounts"][0]["readOnly"] is True


def test_a_gpu_culler_that_environments_share_is_only_pointed_to(bench):
    made = bench(CULL, "hub/hub", in_two_environments(with_its_own("--timeout=86400")))
    assert CullCaution.SHARED_GPU_CULLER in made.cautions
    assert "timeout: 14400" in run(made.after, *kustomize("hub"))


def test_it_is_not_added_where_files_would_be_lost(reachable):
    made = reachable(CULL, "hub/hub", installed("singleuser:\n  storage: {type: none}\n"))
    assert made.refusal.kind is InstallDecline.FILES_WOULD_BE_LOST


@pytest.mark.parametrize(
    ("arguments", "changed"),
    [
        (["--timeout=86400", "--every=600"], {"hub.services.gpu-culler.command.1": "--timeout=14400"}),
        (["--every", "600", "--timeout", "86400"], {"hub.services.gpu-culler.command.4": "14400"}),
        (["--hours=24"], {"cull.timeout": 14400}),
    ],
)
def test_with_no_address_a_hubs_own_gpu_culler_is_tightened_first(bench, arguments, changed):
    made = bench(CULL, "hub/hub", installed(with_its_own(*arguments)))
    assert made.changed() == changed
    assert (CullCaution.ITS_OWN_GPU_CULLER in made.cautions) == ("cull.timeout" not in changed)


def test_where_its_own_is_tight_already_the_cpu_users_are_left_alone(bench):
    assert bench(CULL, "hub/hub", installed(with_its_own("--timeout=3600"))).refusal.kind is CullDecline.HUB_IS_TIGHT
