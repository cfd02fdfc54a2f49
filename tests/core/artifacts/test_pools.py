"""Sharing a pool's cards, for that pool alone, and letting its empty nodes go."""

import pytest
import yaml

from core.actions import ACTIONS
from core.model.base import replace
from core.model.cluster.scheduling import NodeResources
from sandbox.research_files import OPERATOR, pool_manifest
from tests.support.edits import MIG, RELEASE, SLICE, document, dump

LABELS = "NodePool spec.template.metadata.labels"
POOLS = {f"{name}.yaml": pool_manifest(name) for name in ("small", "slices", "other")}


def operator(chart="gpu-operator", **values):
    release = yaml.safe_load(OPERATOR)
    release["spec"]["chart"]["spec"]["chart"], release["spec"]["values"] = chart, values
    return POOLS | {"operator.yaml": dump(release)}


def test_time_slicing_is_one_config_with_no_default_and_one_pools_label(bench):
    made = bench(SLICE, "small", operator())
    changed = made.changed()
    config = yaml.safe_load(changed.pop("HelmRelease spec.values.devicePlugin.config.data.time-sliced-6"))
    assert config["sharing"] == {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 6}]}}
    assert changed == {
        "HelmRelease spec.values.devicePlugin.config.create": True,
        "HelmRelease spec.values.devicePlugin.config.name": "device-plugin-config",
        f"{LABELS}.nvidia.com/device-plugin.config": "time-sliced-6",
    }
    assert list(made.diff) == ["operator.yaml", "small.yaml"]
    assert "Karpenter will replace every node" in made.risks


def test_a_config_map_that_the_operator_names_gets_a_key(bench):
    files = operator(devicePlugin={"config": {"name": "mine"}})
    files["c.yaml"] = document("v1", "ConfigMap", "mine", "another-namespace", data={"theirs": "version: v1"})
    assert "no ConfigMap mine" in bench(SLICE, "small", files).refusal
    files["c.yaml"] = document("v1", "ConfigMap", "mine", "gpu-operator", data={"theirs": "version: v1"})
    assert bench(SLICE, "small", files).changed().keys() == {
        "ConfigMap data.time-sliced-6",
        f"{LABELS}.nvidia.com/device-plugin.config",
    }


@pytest.mark.parametrize(
    ("config", "field", "value"), [({}, "map.default", "version: v1"), ({"map": {"lone": "a: b"}}, "default", "lone")]
)
def test_the_plugins_own_chart_keeps_other_nodes_as_they_were(bench, config, field, value):
    changed = bench(SLICE, "small", operator("nvidia-device-plugin", config=config)).changed()
    assert changed[f"HelmRelease spec.values.config.{field}"] == value


def test_where_the_plugins_chart_has_several_configs_and_no_default_it_gets_none(bench):
    files = operator("nvidia-device-plugin", config={"map": {"one": "a: b", "two": "a: c"}})
    assert bench(SLICE, "small", files).changed().keys() == {
        "HelmRelease spec.values.config.map.time-sliced-6",
        f"{LABELS}.nvidia.com/device-plugin.config",
    }


def cluster_policy(**spec):
    policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "cluster-policy"}}
    return POOLS | {"policy.yaml": dump(policy | {"spec": spec})}


def test_mig_is_a_label_with_the_smallest_profile_that_fits(bench):
    assert bench(MIG, "slices", operator()).changed() == {f"{LABELS}.nvidia.com/mig.config": "all-1g.10gb"}
    assert "single" in bench(MIG, "slices", operator(mig={"strategy": "none"})).changed().values()


def test_nodes_that_show_the_single_strategy_need_no_operator_in_the_repository(bench):
    assert bench(MIG, "slices", POOLS).changed() == {f"{LABELS}.nvidia.com/mig.config": "all-1g.10gb"}


@pytest.mark.parametrize(
    ("action", "labels", "advice"),
    [
        (SLICE, {}, "`maxSharedClientsPerGpu: 6`"),
        (MIG, {}, "`gpuPartitionSize: 1g.10gb`"),
        (MIG, {"gke_no_default_nvidia_gpu_device_plugin": "true"}, "nvidia.com/mig.config"),
    ],
)
def test_where_gke_runs_its_own_plugin_the_advice_is_not_the_operators_label(bench, action, labels, advice):
    inventory, on_gke = bench.scan_result.inventory, {"manager": "GKE", "host": NodeResources(labels=labels)}
    nodes = {name: node.model_copy(update=on_gke) for name, node in inventory.nodes.items()}
    scan_result = replace(bench.scan_result, inventory=replace(inventory, nodes=nodes))
    remedy = bench.remedy(action, "slices")
    assert advice in ACTIONS[action].advise(remedy.target, remedy.findings, scan_result).how


TAKEN = {"config": {"create": True, "name": "c", "data": {"time-sliced-6": "flags: {}"}}}


@pytest.mark.parametrize(
    ("action", "files", "reason"),
    [
        (SLICE, POOLS, "no configuration of the GPU operator"),
        (SLICE, {"operator.yaml": OPERATOR}, "no Karpenter NodePool or eksctl group slices"),
        (SLICE, operator(devicePlugin={"enabled": False}), "switches the operator's device plugin off"),
        (SLICE, operator(devicePlugin=TAKEN), "already has a different config"),
        (SLICE, operator("nvidia-device-plugin", config={"name": "theirs"}), "whose lone key may be in use"),
        (SLICE, cluster_policy(devicePlugin={}), "does not show the operator's namespace"),
        (MIG, operator(mig={"strategy": "mixed"}), "strategy is mixed"),
        (MIG, operator(migManager={"enabled": False}), "switches the MIG manager off"),
        (MIG, operator(migManager={"config": {"name": "theirs"}}), "profiles of its own"),
        (MIG, operator("nvidia-device-plugin"), "nothing would cut the cards"),
    ],
)
def test_half_of_a_change_is_never_proposed(bench, action, files, reason):
    assert reason in bench(action, "slices", files).refusal


def karpenter(**disruption):
    pool = yaml.safe_load(pool_manifest("spare"))
    pool["spec"]["disruption"] = {"consolidateAfter": "5m"} | disruption
    return {"pool.yaml": dump(pool)}


def eksctl(**group):
    groups = [{"name": "sys", "minSize": 1}, {"name": "spare", **group}]
    return {"c.yaml": document("eksctl.io/v1alpha5", "ClusterConfig", "c", managedNodeGroups=groups)}


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        (karpenter(consolidateAfter="Never"), {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30m"}),
        (karpenter(budgets=[{"nodes": "0"}]), {"0": "Drifted", "1": "Underutilized"}),
        (eksctl(minSize=1), {"minSize": 0}),
        (eksctl(desiredCapacity=1, labels={"a": "b"}), {"minSize": 0, "propagateASGTags": True}),
    ],
)
def test_what_keeps_an_empty_node_is_what_changes(bench, files, changed):
    made = bench(RELEASE, "spare", files)
    assert {key.rpartition(".")[2]: value for key, value in made.changed().items()} == changed


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (karpenter(), "look for a do-not-disrupt annotation"),
        (karpenter(budgets=[{"nodes": "0", "schedule": "@daily", "duration": "8h"}]), "its budget's schedule"),
        (karpenter(budgets=[{"nodes": "0", "reasons": ["Empty"]}]), "looks meant"),
        (eksctl(minSize=0, desiredCapacity=1), "its desiredCapacity does"),
    ],
)
def test_a_blocker_that_lies_elsewhere_is_named(bench, files, reason):
    assert reason in bench(RELEASE, "spare", files).refusal
