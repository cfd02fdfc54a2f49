"""The large serving stacks, and the charts and tools that install them."""

import json

import pytest
import yaml

from core.actions.raise_time_slices import RaiseDecline, RaiseRefusal
from core.actions.scale_to_zero.counts import ZeroDecline
from core.actions.sharing import SharingRefusal
from core.actions.targets.charts import ChartKeys
from core.actions.targets.ray import RayDecline
from core.artifacts.deployers.helmfile.deployer import HelmfileCaution
from core.artifacts.deployers.kustomize.overlays import OverlayDecline
from core.artifacts.search.choose import NotFound
from core.artifacts.write import WriteDecline
from core.decision.guardrails import with_allowed_actions
from core.model.base import replace
from core.model.cluster.kinds import kind_in_settings
from core.model.trees import walk
from sandbox.cluster import Node, busy
from tests.support import replica
from tests.support.edits import SHRINK, ZERO, Bench, argo, chart, document, dump, scan_of

GPU = {"resources": {"limits": {"nvidia.com/gpu": 1}}}
RAISE = "raise_time_slices"


def release(chart_name, values, name="rag"):
    spec = {"chart": {"spec": {"chart": chart_name}}, "values": values}
    return {"r.yaml": document("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, "ml", spec=spec)}


def of_release(name, release_name="rag"):
    return {"name": name, "origin": {"release": release_name, "is_from_helm": True}}


@pytest.fixture
def bench(scan_result):
    """These kinds' CRDs are not at hand, so no API server judges the edits."""
    return Bench(scan_result, validate=lambda _: None)


@pytest.mark.parametrize(
    ("group", "kind", "field"),
    [("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "replicas"), ("kubeai.org", "Model", "minReplicas")],
)
def test_an_operators_kind_is_scaled_by_the_field_in_its_row(bench, group, kind, field):
    files = {"a.yaml": document(f"{group}/v1", kind, "idle", "ml", spec={field: 2})}
    assert bench(ZERO, "ml/idle", files, kind=kind, api_group=group).changed() == {f"{kind} spec.{field}": 0}


def test_the_settings_add_a_kind_and_a_chart(bench):
    row = kind_in_settings("Server", "acme.io", {"Server.acme.io": "spec.copies"})
    files = {"a.yaml": document("acme.io/v1", "Server", "idle", "ml", spec={"copies": 2})}
    assert bench(ZERO, "ml/idle", files, kind="Server", api_group="acme.io", added_kind=row).changed() == {
        "Server spec.copies": 0
    }

    files = release("acme", {"engine": {"image": "x"}})
    assert bench(ZERO, "ml/idle", files, **of_release("rag")).refusal.kind is ZeroDecline.KEY_UNKNOWN
    bench.charts = {"acme": ChartKeys(replicas="engine.copies")}
    assert bench(ZERO, "ml/idle", files, **of_release("rag")).changed() == {"HelmRelease spec.values.engine.copies": 0}


def ray(kind, application=None, autoscaled=True):
    groups = [{"replicas": 1, "minReplicas": 1, "template": {"containers": [resources]}} for resources in ({}, GPU)]
    spec = {"enableInTreeAutoscaling": autoscaled, "workerGroupSpecs": groups}
    if application:
        spec = {"serveConfigV2": dump({"applications": [application]}), "rayClusterConfig": spec}
    return {"a.yaml": document("ray.io/v1", kind, "idle", "ml", spec=spec)}


SCALED = {"autoscaling_config": {"min_replicas": 1}}
ON_A_GPU = {"ray_actor_options": {"num_gpus": 0.5}}


def test_only_a_ray_clusters_gpu_workers_go(bench):
    made = bench(ZERO, "ml/idle", ray("RayCluster"), kind="RayCluster", api_group="ray.io")
    assert made.changed() == {f"RayCluster spec.workerGroupSpecs.1.{key}": 0 for key in ("replicas", "minReplicas")}


@pytest.mark.parametrize(
    ("application", "minimums"),
    [
        ({"deployments": [dict(SCALED), SCALED | ON_A_GPU]}, [1, 0]),
        ({"args": {"llm_configs": [{"deployment_config": SCALED}]}}, [0]),
    ],
)
def test_a_ray_service_also_lets_its_gpu_deployments_go(bench, application, minimums):
    application = json.loads(json.dumps(application))  # so that no YAML anchor joins the two
    made = bench(ZERO, "ml/idle", ray("RayService", application), kind="RayService", api_group="ray.io")
    config = yaml.safe_load(made.changed()["RayService spec.serveConfigV2"])
    assert [value for keys, value in walk(config) if keys[-1] == "min_replicas"] == minimums


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (ray("RayService", {"import_path": "a:b"}), RayDecline.SERVE_IS_IN_CODE),
        (ray("RayService", {"deployments": [{"num_replicas": 1} | ON_A_GPU]}), RayDecline.FIXED_REPLICAS),
        (ray("RayService", {"deployments": [SCALED | ON_A_GPU]}, autoscaled=False), RayDecline.NO_AUTOSCALER),
    ],
)
def test_a_ray_service_that_would_break_or_stay_up_is_declined(bench, files, reason):
    assert bench(ZERO, "ml/idle", files, kind="RayService", api_group="ray.io").refusal.kind is reason


@pytest.mark.parametrize(
    ("chart_name", "values", "name", "field"),
    [
        ("app-template", {"controllers": {"llm": GPU}}, "rag", "controllers.llm.replicas"),
        ("app-template", {"controllers": {"web": {"replicas": 1}, "llm": GPU}}, "rag-llm", "controllers.llm.replicas"),
        ("service", {"prefill": {"replicas": 4}, "decode": {"replicas": 1}}, "rag-service-decode", "decode.replicas"),
        ("service", {"replicaCount": 1} | GPU, "named-by-the-chart", "replicaCount"),
    ],
)
def test_the_key_may_be_absent_or_under_a_component(bench, chart_name, values, name, field):
    assert bench(ZERO, "ml/idle", release(chart_name, values), **of_release(name)).changed() == {
        f"HelmRelease spec.values.{field}": 0
    }


def test_the_main_workloads_count_is_not_taken_for_a_component_that_the_values_do_not_show(bench):
    made = bench(ZERO, "ml/idle", release("service", {"replicaCount": 3}), **of_release("rag-embedder"))
    assert (made.refusal.kind, made.refusal.facts["path"]) == (ZeroDecline.KEY_UNKNOWN, "r.yaml")


def test_a_key_that_only_the_charts_templates_have_is_added(bench):
    files = chart("{{ .Values.replicas }}") | {"chart/values.yaml": "image: x\n", "a.yaml": argo("idle", path="chart")}
    assert bench(ZERO, "ml/idle", files).diff == {"chart/values.yaml": ["+replicas: 0"]}


@pytest.mark.parametrize(
    ("chart_name", "values", "field"),
    [
        ("ollama", {"ollama": {"gpu": {"number": 4}}}, "ollama.gpu.number"),
        ("any", {"gpuCount": 4, "cpus": 4}, "gpuCount"),
    ],
)
def test_a_gpu_count_that_does_not_spell_the_resource_shrinks(bench, chart_name, values, field):
    assert bench(SHRINK, "ml/wide", release(chart_name, values), **of_release("rag")).changed() == {
        f"HelmRelease spec.values.{field}": 1
    }


def test_keda_in_a_chart_gets_its_minimum_or_its_switch(bench):
    values = {"replicaCount": 1, "keda": {"enabled": True, "minReplicaCount": 1}}
    for chart_name, field, value in (("any", "minReplicaCount", 0), ("supersonic", "zeroIdleReplicas", True)):
        made = bench(ZERO, "ml/idle", release(chart_name, values), scaled_by_keda=True, **of_release("rag"))
        assert made.changed() == {f"HelmRelease spec.values.keda.{field}": value}


HELMFILE = """\
environments:
  dev: {}
  prod: {}
---
{{- $team := env "TEAM" | default "ml" }}
releases:
  - name: {{ printf "id%s" "le" | quote }}
    namespace: {{ $team }}
    chart: acme/server
    values:
      - common.yaml
    {{- if ne .Environment.Name "ci" }}
      - "{{`{{ .Release.Name }}`}}/{{ .Environment.Name }}.yaml"
    {{- else }}
      - replicaCount: 9
    {{- end }}
"""
STAGES = {"helmfile.yaml.gotmpl": HELMFILE, "common.yaml": "replicaCount: 2\n", "idle/prod.yaml": "a: b\n"}


def test_a_helmfiles_environment_gets_the_edit_in_its_own_file(bench):
    files = STAGES | {"idle/dev.yaml": "a: c\n"}
    assert bench(ZERO, "ml/idle", files).refusal.kind is NotFound.SEVERAL_FILES
    made = bench(ZERO, "ml/idle", files, cluster="dev")
    assert made.diff == {"idle/dev.yaml": ["+replicaCount: 0"]}
    assert HelmfileCaution.RUN_IT in made.cautions
    assert bench(ZERO, "ml/idle", STAGES, cluster="dev").refusal.kind is OverlayDecline.SHARED


def test_in_a_helmfile_or_an_inflated_chart_the_value_that_wins_changes(bench):
    files = {"values.yaml": "replicaCount: 2\n"}
    entry = {"name": "idle", "namespace": "ml", "values": ["values.yaml", {"replicaCount": 3}]}
    assert list(bench(ZERO, "ml/idle", files | {"helmfile.yaml": dump({"releases": [entry]})}).diff) == [
        "helmfile.yaml"
    ]

    inflated = {"namespace": "ml", "helmCharts": [{"name": "x", "releaseName": "idle", "valuesFile": "values.yaml"}]}
    assert list(bench(ZERO, "ml/idle", files | {"kustomization.yaml": dump(inflated)}).diff) == ["values.yaml"]
    overruled = dump(inflated | {"replicas": [{"name": "idle", "count": 2}]})
    assert bench(ZERO, "ml/idle", files | {"kustomization.yaml": overruled}).refusal.kind is WriteDecline.UNFOLLOWED


@pytest.fixture(scope="module")
def sliced():
    """Two time-sliced pools that are full, each with a pod waiting. One has little memory left."""
    pods = []
    for pool, memory in (("roomy", 2000), ("tight", 10_000)):
        pods += [replica(pool, f"light-{n}", [busy(0.03, memory=memory)], pool) for n in range(2)]
        pods.append(replica(pool, "waits", [busy()], None, age=30, pool=pool))
    return scan_of([Node(pool, pool, 1, "L4", replicas=2) for pool in ("roomy", "tight")], pods)


def test_a_shared_gpu_gets_more_slices_when_light_pods_wait_and_its_memory_has_room(sliced):
    config = dump(
        {"version": "v1", "sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 2}]}}}
    )
    files = release("nvidia-device-plugin", {"config": {"map": {"shared": config}}})
    both = Bench(sliced, validate=lambda _: None)
    assert both(RAISE, "roomy", files).refusal.kind is RaiseDecline.OTHER_POOLS
    alone = both.on_nodes("tight", {})
    assert alone(RAISE, "roomy", files).diff == {"r.yaml": ["-replicas: 2", "+replicas: 3"]}

    (tight,) = (finding for finding in sliced.findings if finding.label == "tight/waits")
    assert tight.refused_actions[RAISE].kind is RaiseRefusal.NO_MEMORY


def test_no_slices_are_added_where_another_plugin_shares_the_gpus(sliced):
    nodes = {name: replace(node, takes_nvidia_sharing=False) for name, node in sliced.inventory.nodes.items()}
    under_hami = replace(sliced, inventory=replace(sliced.inventory, nodes=nodes))
    (waiting,) = (finding for finding in with_allowed_actions(under_hami) if finding.label == "roomy/waits")
    assert waiting.refused_actions[RAISE].kind is SharingRefusal.OTHER_PLUGIN


def test_a_workload_that_an_applications_chart_names_freely_is_tied_to_it_by_its_marks(bench):
    files = chart() | {"a.yaml": argo("rag", path="chart")}
    assert bench(ZERO, "ml/idle", files).refusal.kind is NotFound.NOWHERE
    made = bench(ZERO, "ml/idle", files, origin={"deployer": "rag", "release": "rag"})
    assert list(made.diff) == ["chart/values.yaml"]


def test_loose_values_are_checked_against_the_one_chart_that_has_their_keys(bench):
    files = chart("{{ .Values.replicaCount | default 1 }}") | {"sites/eu.yaml": "replicaCount: 1\ntriton: {}\n"}
    files["chart/values.yaml"] += "triton: {}\n"
    assert bench(ZERO, "ml/idle", files, {"ml/idle": "sites/eu.yaml"}).refusal.kind is ZeroDecline.ZERO_MEANS_UNSET


def test_a_release_with_a_generated_name_takes_a_hint_and_its_template_keeps_its_variables(bench):
    resource = (
        'name = "rag-${random_id.x.hex}"\nnamespace = "ml"\nchart = "ollama"\nvalues = [templatefile("v.tpl", {})]'
    )
    files = {"main.tf": f'resource "helm_release" "r" {{\n{resource}\n}}\n', "v.tpl": "port: ${port}\n"}
    known = of_release("rag-1f", "rag-1f")
    assert bench(ZERO, "ml/idle", files, **known).refusal.kind is NotFound.UNPROVED
    assert (
        bench(ZERO, "ml/idle", files, {"ml/*": "v.tpl"}, **known).after["v.tpl"] == "port: ${port}\nreplicaCount: 0\n"
    )
