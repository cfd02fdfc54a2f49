"""Sharing a pool's cards, for that pool alone, and letting its empty nodes go."""

import pytest
import yaml

from core.actions import ACTIONS
from core.actions.mig_partition_node_pool import MigDecline, MigRisk
from core.actions.release_empty_nodes import ReleaseCaution, ReleaseDecline
from core.actions.targets.pools import PoolCaution, PoolDecline
from core.actions.time_slice_node_pool import SlicingDecline
from core.artifacts.search.choose import NotFound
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
    assert PoolCaution.KARPENTER_REPLACES in made.cautions


def test_a_config_map_that_the_operator_names_gets_a_key(bench):
    files = operator(devicePlugin={"config": {"name": "mine"}})
    files["c.yaml"] = document("v1", "ConfigMap", "mine", "another-namespace", data={"theirs": "version: v1"})
    assert bench(SLICE, "small", files).refusal.kind is NotFound.NOWHERE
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
    inventory, on_gke = bench.scan_result.inventory, {"manager": "GKE", "resources": NodeResources(labels=labels)}
    nodes = {name: replace(node, **on_gke) for name, node in inventory.nodes.items()}
    scan_result = replace(bench.scan_result, inventory=replace(inventory, nodes=nodes))
    remedy = bench.remedy(action, "slices")
    assert advice in ACTIONS[action].advise(remedy.target, remedy.findings, scan_result).how


TAKEN = {"config": {"create": True, "name": "c", "data": {"time-sliced-6": "flags: {}"}}}


@pytest.mark.parametrize(
    ("action", "files", "reason"),
    [
        (SLICE, POOLS, NotFound.NOWHERE),
        (SLICE, {"operator.yaml": OPERATOR}, NotFound.NOWHERE),
        (SLICE, operator(devicePlugin={"enabled": False}), SlicingDecline.PLUGIN_OFF),
        (SLICE, operator(devicePlugin=TAKEN), SlicingDecline.NAME_TAKEN),
        (SLICE, operator("nvidia-device-plugin", config={"name": "theirs"}), SlicingDecline.OUTSIDE_CONFIG_MAP),
        (SLICE, cluster_policy(devicePlugin={}), SlicingDecline.NAMESPACE_UNKNOWN),
        (MIG, operator(mig={"strategy": "mixed"}), MigDecline.MIXED),
        (MIG, operator(migManager={"enabled": False}), MigDecline.MANAGER_OFF),
        (MIG, operator(migManager={"config": {"name": "theirs"}}), MigDecline.OWN_PROFILES),
        (MIG, operator("nvidia-device-plugin"), MigDecline.NO_OPERATOR),
    ],
)
def test_half_of_a_change_is_never_proposed(bench, action, files, reason):
    assert bench(action, "slices", files).refusal.kind is reason


def karpenter(**disruption):
    pool = yaml.safe_load(pool_manifest("spare"))
    pool["spec"]["disruption"] = {"consolidateAfter": "5m"} | disruption
    return {"pool.yaml": dump(pool)}


def on_its_nodes(bench, files):
    return bench.on_nodes("spare", {"eks.amazonaws.com/nodegroup": "spare"}) if "c.yaml" in files else bench


def eksctl(**group):
    groups = [{"name": "sys", "minSize": 1}, {"name": "spare", **group}]
    return {"c.yaml": document("eksctl.io/v1alpha5", "ClusterConfig", "c", managedNodeGroups=groups)}


@pytest.mark.parametrize(
    ("files", "changed"),
    [
        (karpenter(consolidateAfter="Never"), {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "30m"}),
        (karpenter(budgets=[{"nodes": "0"}]), {"0": "Drifted", "1": "Underutilized"}),
        (eksctl(minSize=1), {"minSize": 0}),
        (eksctl(desiredCapacity=1, labels={"a": "b"}), {"minSize": 0}),
    ],
)
def test_what_keeps_an_empty_node_is_what_changes(bench, files, changed):
    made = on_its_nodes(bench, files)(RELEASE, "spare", files)
    assert {key.rpartition(".")[2]: value for key, value in made.changed().items()} == changed


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (karpenter(), ReleaseDecline.KEPT_BY_A_POD),
        (karpenter(budgets=[{"nodes": "0", "schedule": "@daily", "duration": "8h"}]), ReleaseDecline.KEPT_BY_SCHEDULE),
        (karpenter(budgets=[{"nodes": "0", "reasons": ["Empty"]}]), ReleaseDecline.BUDGET_IS_MEANT),
        (eksctl(minSize=0, desiredCapacity=1), ReleaseDecline.MINIMUM_IS_LOW),
    ],
)
def test_a_blocker_that_lies_elsewhere_is_named(bench, files, reason):
    assert on_its_nodes(bench, files)(RELEASE, "spare", files).refusal.kind is reason


def test_an_unmanaged_eksctl_group_is_told_of_the_tags_and_a_reservation_is_mentioned(bench):
    files = eksctl(minSize=1, labels={"a": "b"}, capacityReservation={"capacityReservationPreference": "open"})
    assert ReleaseCaution.NEEDS_TAGS not in on_its_nodes(bench, files)(RELEASE, "spare", files).cautions
    files["c.yaml"] = files["c.yaml"].replace("managedNodeGroups", "nodeGroups")
    cautions = on_its_nodes(bench, files)(RELEASE, "spare", files).cautions
    assert {ReleaseCaution.RUN_EKSCTL, ReleaseCaution.NEEDS_TAGS, ReleaseCaution.RESERVED} <= cautions


def test_a_label_is_not_set_where_a_budget_of_0_would_keep_it_off_the_nodes(bench):
    files = operator() | {"slices.yaml": POOLS["slices.yaml"] + '    budgets: [{nodes: "0"}]\n'}
    assert bench(MIG, "slices", files).refusal.kind is PoolDecline.BUDGET_BLOCKS


def test_mig_on_a_cloud_node_may_need_a_reboot(bench):
    on_aws = bench.on_nodes("slices", {"karpenter.sh/nodepool": "slices"}, cloud="AWS")
    assert MigRisk.NEEDS_REBOOT in on_aws(MIG, "slices", operator()).cautions
