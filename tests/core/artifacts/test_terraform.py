"""Pools and workloads in Terraform: a literal changes only if it serves one pool, and nothing is ever replaced."""

import json
import subprocess

import pytest

from core.actions.release_empty_nodes import Keeper, ReleaseCaution, ReleaseDecline
from core.actions.targets.node_groups import GroupDoubt, Unchangeable
from core.actions.targets.pools import PoolDecline, PoolDoubt
from core.artifacts.deployers.terraform.deployer import TerraformNote
from core.artifacts.deployers.terraform.ownership import OWN_VALUE, TerraformDecline
from core.artifacts.search.choose import NotFound
from core.artifacts.search.proof import ProofCaution
from core.model.base import replace
from core.sources.objects.platform import parse_group_minimums
from sandbox import tools
from sandbox.research_files import OPERATOR, pool_manifest
from tests.support.edits import MIG, RELEASE, SLICE, ZERO, document

GKE = {"cloud.google.com/gke-nodepool": "any"}
EKS = {"eks.amazonaws.com/nodegroup": "any"}
AKS = {"kubernetes.azure.com/agentpool": "any"}
OPENSHIFT = {"node.openshift.io/os_id": "rhcos"}


def block(heading, *lines):
    body = "".join(f"  {line}\n" for text in lines for line in text.splitlines())
    return f"{heading} {{\n{body}}}\n"


def gke(minimum="1", *more, name='"spare"'):
    scaling = block("autoscaling", f"min_node_count = {minimum} # é", "max_node_count = 4")
    return block('resource "google_container_node_pool" "gpu"', f"name = {name}", 'cluster = "c"', *more, scaling)


def eks(name="spare"):
    scaling = block("scaling_config", "min_size = 1", "max_size = 4", "desired_size = 1")
    required = ('cluster_name = "c"', 'node_role_arn = "arn:aws:iam::123456789012:role/r"', 'subnet_ids = ["s"]')
    return block('resource "aws_eks_node_group" "gpu"', f'node_group_name = "{name}"', *required, scaling)


def aks(*lines):
    return block('resource "azurerm_kubernetes_cluster_node_pool" "gpu"', 'name = "spare"', *lines)


def module(source, *lines):
    return block(f'module "{source.strip("./").replace("/", "_")}"', f'source = "{source}"', *lines)


def variable(name, default=None, *more):
    return block(f'variable "{name}"', *([f"default = {default}"] if default else []), *more)


def released(bench, labels, files, **known):
    return bench.on_nodes("spare", labels)(
        RELEASE, "spare", {"main.tf": files} if isinstance(files, str) else files, **known
    )


GKE_MODULE = "terraform-google-modules/kubernetes-engine/google"
EKS_MODULE = "terraform-aws-modules/eks/aws"
EACH = gke("each.value.min", "for_each = var.pools", name="each.key")
OPTIONAL = variable("pools", None, "type = map(object({ min = optional(number, 1) }))")
IGNORED = block("lifecycle", "ignore_changes = [initial_node_count]")
POOL = "google_container_node_pool.gpu"
IN_WORKSPACES = gke("var.n").replace('"c"', '"ml-${terraform.workspace}"')
DEFAULTS = block("locals", "d = { min_size = 1 }")
BY_VARIABLE = {"main.tf": gke("var.n") + variable("n", "1")}
LIBRARY = {"modules/p/main.tf": gke()}
TERRAGRUNT = block("terraform", 'source = "../modules/p"')
INCLUDE = block('include "c"', "path = find_in_parent_folders()")


def eks_module(*groups, more=""):
    return module(EKS_MODULE, more, block("eks_managed_node_groups =", *groups))


def validation(condition):
    return block("validation", f"condition = {condition}")


def other(*lines):
    return block('resource "google_container_node_pool" "other"', 'name = "busy"', *lines)


@pytest.mark.parametrize(
    ("labels", "files", "path", "added"),
    [
        (GKE, gke(), "main.tf", "min_node_count = 0 # é"),
        (GKE, gke().replace("\n", "\r\n"), "main.tf", "min_node_count = 0 # é"),
        (GKE, gke("local.n") + block("locals", "n = var.n") + variable("n", '"2"'), "main.tf", 'default = "0"'),
        (
            GKE,
            {"main.tf": gke("var.n") + variable("n", "2"), "terraform.tfvars": "n = 3", "a.auto.tfvars": "n = 1"},
            "a.auto.tfvars",
            "n = 0",
        ),
        (GKE, gke("var.n", "initial_node_count = var.n", IGNORED) + variable("n", "1"), "main.tf", "default = 0"),
        (
            GKE,
            {"main.tf": EACH + OPTIONAL, "envs/a.tfvars": "pools = { cpu = {}, spare = { min = 2 } }"},
            "envs/a.tfvars",
            "pools = { cpu = {}, spare = { min = 0 } }",
        ),
        (
            GKE,
            {"modules/p/main.tf": gke("var.n") + variable("n"), "main.tf": module("./modules/p", "n = 1")},
            "main.tf",
            "n = 0",
        ),
        (
            GKE,
            {
                "modules/p/main.tf": gke("var.n") + variable("n"),
                "live/terragrunt.hcl": block("terraform", 'source = "../modules//p"') + "inputs = { n = 1 }",
            },
            "live/terragrunt.hcl",
            "inputs = { n = 0 }",
        ),
        (
            GKE,
            module(GKE_MODULE, 'node_pools = [{ name = "cpu" }, { name = "spare" }]'),
            "main.tf",
            'node_pools = [{ name = "cpu" }, { min_count = 0, name = "spare" }]',
        ),
        (
            GKE,
            module(GKE_MODULE, 'node_pools = concat(var.on ? [{ name = "spare", min_count = 1 }] : [], var.more)'),
            "main.tf",
            'node_pools = concat(var.on ? [{ name = "spare", min_count = 0 }] : [], var.more)',
        ),
        (EKS, eks(), "main.tf", "min_size = 0"),
        (
            EKS,
            module(EKS_MODULE, block("eks_managed_node_groups =", block("spare =", "max_size = 2"))),
            "main.tf",
            "min_size = 0",
        ),
        (AKS, aks("auto_scaling_enabled = true", "min_count = 1", "node_count = 1"), "main.tf", "min_count = 0"),
        (AKS, aks("node_count = 1"), "main.tf", "node_count = 0"),
        (EKS, eks().replace("_size = 1", "_size = var.n") + variable("n", "1"), "main.tf", "min_size = 0"),
        (
            AKS,
            aks("auto_scaling_enabled = true", "min_count = var.n", "node_count = var.n") + variable("n", "1"),
            "main.tf",
            "min_count = 0",
        ),
        (
            EKS,
            eks_module("spare = merge(local.d, { max_size = 2 })", "cpu = local.d") + DEFAULTS,
            "main.tf",
            "spare = merge(local.d, { min_size = 0, max_size = 2 })",
        ),
        (
            AKS,
            module("Azure/aks/azurerm", 'node_pools = { a = { name = "spare", node_count = 1 } }'),
            "main.tf",
            'node_pools = { a = { name = "spare", node_count = 0 } }',
        ),
        (GKE, {"main.tf": IN_WORKSPACES + variable("n"), "a.tfvars": "n = 1"}, "a.tfvars", "n = 0"),
        (GKE, gke("var.n") + variable("n", "1", validation("var.n >= 0")), "main.tf", "default = 0"),
        (GKE, gke() + other(f"x = {POOL}.name", f"depends_on = [{POOL}]"), "main.tf", "min_node_count = 0 # é"),
        (GKE, {"main.tf": gke(), "z.tf.json": '{"terraform": {}}'}, "main.tf", "min_node_count = 0 # é"),
    ],
)
def test_the_one_literal_that_keeps_the_node_changes_and_someone_must_apply_it(bench, labels, files, path, added):
    made = released(bench, labels, files)
    assert {its: [line[1:] for line in lines if line[0] == "+"] for its, lines in made.diff.items()} == {path: [added]}
    assert TerraformNote.APPLY_IT in made.cautions


@pytest.mark.parametrize(
    ("labels", "files", "reason"),
    [
        (GKE, gke("var.n", "initial_node_count = var.n") + variable("n", "1"), TerraformDecline.ALSO_SETS),
        (GKE, gke("var.n", "initial_node_count = ceil(var.n / 2)") + variable("n", "1"), TerraformDecline.ALSO_SETS),
        (GKE, gke("var.n", "count = var.n > 0 ? 1 : 0") + variable("n", "1"), TerraformDecline.ALSO_SETS),
        (
            GKE,
            {"main.tf": EACH + OPTIONAL, "terraform.tfvars": "pools = { cpu = {}, spare = {} }"},
            TerraformDecline.ALSO_SETS,
        ),
        (
            GKE,
            {
                "main.tf": gke(name="var.name") + variable("name"),
                "a.tfvars": 'name = "spare"',
                "b.tfvars": 'name = "prod"',
            },
            TerraformDecline.ALSO_SETS,
        ),
        (
            GKE,
            gke("local.n")
            + block("locals", "n = 1", "a = 2", "b = 3", "sum = local.a + local.b")
            + block('resource "other" "one"', "size = local.sum + local.n"),
            TerraformDecline.ALSO_SETS,
        ),
        (GKE, gke("var.n + 1") + variable("n", "1"), TerraformDecline.NOT_A_LITERAL),
        (GKE, {"main.tf": gke(), "broken.tf": "resource {{"}, TerraformDecline.UNREADABLE),
        (GKE, gke("0"), ReleaseDecline.MINIMUM_IS_LOW),
        (GKE, {"a/main.tf": gke(), "b/main.tf": gke()}, NotFound.SEVERAL_FILES),
        (
            GKE,
            block('resource "google_container_cluster" "c"', block("node_pool", 'name = "spare"', "node_count = 1")),
            Unchangeable.INLINE_POOL,
        ),
        (AKS, aks("node_count = 1", block("lifecycle", "ignore_changes = [node_count]")), TerraformDecline.IGNORED),
        (AKS, aks("node_count = 1", 'mode = "System"'), Unchangeable.SYSTEM_POOL),
        (AKS, gke(), NotFound.NOWHERE_FOLLOWED),
        (AKS, gke().replace("\n", "\r\n"), NotFound.NOWHERE_FOLLOWED),
        (GKE, gke(name='"other"'), NotFound.NOWHERE_FOLLOWED),
        (EKS, module(EKS_MODULE, 'node_groups = { a = { name_prefix = "sp" } }'), NotFound.NOWHERE_FOLLOWED),
        (EKS, module(EKS_MODULE, "self_managed_node_groups = { spare = {} }"), NotFound.NOWHERE_FOLLOWED),
        (GKE, gke() + "resource {{", NotFound.NOWHERE_READABLE),
        (GKE, IN_WORKSPACES + variable("n", "1"), TerraformDecline.SEVERAL_STATES),
        (
            GKE,
            {"main.tf": gke(), "backend/a.hcl": 'bucket = "a"', "backend/b.hcl": 'bucket = "b"'},
            TerraformDecline.SEVERAL_STATES,
        ),
        (GKE, BY_VARIABLE | {"z.tf.json": '{"locals": {"a": "${var.n}"}}'}, TerraformDecline.UNREADABLE),
        (GKE, BY_VARIABLE | {"envs/prod.tfvars.json": '{"n": 2}'}, TerraformDecline.UNREADABLE),
        (GKE, BY_VARIABLE | {"override.tf": variable("n", "2")}, TerraformDecline.UNREADABLE),
        (
            GKE,
            LIBRARY | {"dev/terragrunt.hcl": TERRAGRUNT, "common/p.hcl": TERRAGRUNT},
            TerraformDecline.UNREADABLE,
        ),
        (
            GKE,
            LIBRARY | {"live/terragrunt.hcl": TERRAGRUNT, "live/prod/terragrunt.hcl": INCLUDE},
            TerraformDecline.UNREADABLE,
        ),
        (
            GKE,
            {"modules/p/main.tf": BY_VARIABLE["main.tf"], "dev/terragrunt.hcl": TERRAGRUNT + INCLUDE},
            TerraformDecline.INHERITED,
        ),
        (GKE, gke() + other(f"x = {POOL}.autoscaling[0].min_node_count"), TerraformDecline.ALSO_SETS),
        (GKE, gke() + other(block("lifecycle", f"replace_triggered_by = [{POOL}]")), TerraformDecline.ALSO_SETS),
        (GKE, BY_VARIABLE["main.tf"] + other(f'x = "${{{POOL}.zone}}-${{var.n}}"'), TerraformDecline.ALSO_SETS),
        (
            GKE,
            {
                "a/main.tf": BY_VARIABLE["main.tf"] + block('output "size"', "value = var.n"),
                "b/main.tf": other("node_count = data.terraform_remote_state.a.outputs.size"),
            },
            TerraformDecline.ALSO_SETS,
        ),
        (
            EKS,
            eks_module("spare = local.d", "cpu = merge(local.d, {})") + block("locals", "d = { max_size = 2 }"),
            TerraformDecline.ALSO_SETS,
        ),
        (
            GKE,
            LIBRARY | {"main.tf": block('module "a"', 'source = "github.com/acme/gitops//modules/p?ref=v1"')},
            TerraformDecline.PINNED,
        ),
        (GKE, gke("var.n") + variable("n", "1", validation("var.n >= 1")), TerraformDecline.VALIDATED),
        (AKS, aks("auto_scaling_enabled = var.a", "min_count = 1"), PoolDecline.UNKNOWN_SWITCH),
        (AKS, aks("mode = var.a", "node_count = 1"), PoolDecline.UNKNOWN_SWITCH),
    ],
)
def test_an_edit_that_would_reach_more_or_replace_the_pool_is_declined(bench, labels, files, reason):
    assert released(bench, labels, files).refusal.kind is reason


ON_AKS = AKS | {"kubernetes.azure.com/cluster": "MC_prod_dev_westus"}


@pytest.mark.parametrize(
    ("labels", "files", "doubt"),
    [
        (ON_AKS, aks("node_count = 1", 'kubernetes_cluster_id = "x/prod"'), PoolDoubt.OTHER_CLUSTER),
        (
            ON_AKS,
            aks("node_count = 1", "kubernetes_cluster_id = data.azurerm_kubernetes_cluster.c.id")
            + block('data "azurerm_kubernetes_cluster" "c"', 'name = "eu"'),
            PoolDoubt.OTHER_CLUSTER,
        ),
        (
            EKS | {"alpha.eksctl.io/cluster-name": "us"},
            eks().replace('"c"', "module.e.cluster_name")
            + block('module "e"', f'source = "{EKS_MODULE}"', 'name = "eu"'),
            PoolDoubt.OTHER_CLUSTER,
        ),
        (EKS, eks().replace('"c"', '"ml-prod"'), PoolDoubt.OTHER_CLUSTER),
        (EKS, eks_module("spare = { create = false }"), GroupDoubt.NOT_CREATED),
        (GKE, gke("1", "count = var.on ? 1 : 0") + variable("on", "false"), TerraformNote.COUNT_IS_ZERO),
    ],
)
def test_a_pool_of_another_cluster_or_one_that_is_switched_off_is_not_the_source(bench, labels, files, doubt):
    assert released(bench, labels, files).doubt is doubt


def test_what_is_said_of_a_pool_has_a_place_and_agrees_with_the_decision(bench):
    assert ProofCaution.NOTHING_APPLIES in released(bench, GKE, {"examples/a/main.tf": gke()}).cautions
    assert released(bench, GKE, gke()).proposal.proofs[0].facts["installer"].facts["folder"] == "the top folder"
    assert released(bench, GKE, gke("local.unset")).refusal.facts["path"] == "main.tf:4"
    assert released(bench, GKE, BY_VARIABLE["main.tf"] + other("x = var.n")).proposal.advice.how == OWN_VALUE


def test_a_label_is_not_added_where_it_would_drop_the_modules_default_labels(bench):
    defaults = 'eks_managed_node_group_defaults = { labels = { team = "ml" } }'
    inheriting = {"main.tf": eks_module("slices = { min_size = 1 }", more=defaults)}
    assert shared(bench, MIG, EKS, inheriting).refusal.kind is PoolDecline.INHERITS_LABELS
    labelled = {"main.tf": eks_module('slices = { labels = { a = "b" } }', more=defaults)}
    assert list(shared(bench, MIG, EKS, labelled).diff) == ["main.tf"]


def test_a_name_with_an_unset_variable_is_only_a_guess(bench):
    files = gke(name='"${var.prefix}are"') + variable("prefix")
    assert released(bench, GKE, files).doubt is PoolDoubt.VARIABLE_NAME
    assert list(released(bench, GKE, files, sources={"spare": "main.tf"}).diff) == ["main.tf"]


@pytest.mark.slow
def test_code_that_expands_without_bound_costs_only_its_own_folder(bench):
    bomb = block("locals", "a0 = [1, 1]", *(f"a{n + 1} = [local.a{n}, local.a{n}]" for n in range(40)))
    files = {"main.tf": gke(), "bomb/main.tf": bomb + block('resource "a" "b"', "x = local.a40")}
    assert list(released(bench, GKE, files).diff) == ["main.tf"]


def test_a_fixed_size_is_lowered_only_when_the_whole_pool_is_empty(bench):
    on_aks = bench.on_nodes("spare", AKS)
    nodes = on_aks.scan_result.inventory.nodes
    with_a_busy_node = on_aks.with_inventory(nodes=nodes | {"busy": replace(nodes["spare"], name="busy")})
    files = {"main.tf": aks("node_count = 2")}
    assert ReleaseCaution.FIXED_SIZE in on_aks(RELEASE, "spare", files).cautions
    assert with_a_busy_node(RELEASE, "spare", files).refusal.kind is ReleaseDecline.CLOUD_CHOOSES


def test_the_nodes_cluster_label_chooses_among_clusters_and_rules_one_out(bench):
    files = {f"{name}/main.tf": eks().replace('"c"', f'"{name}"') for name in ("eu", "us")}
    assert list(released(bench, EKS | {"alpha.eksctl.io/cluster-name": "us"}, files).diff) == ["us/main.tf"]
    del files["us/main.tf"]
    assert released(bench, EKS | {"alpha.eksctl.io/cluster-name": "us"}, files).doubt is PoolDoubt.OTHER_CLUSTER


GROUP = "https://example.com/zones/a/instanceGroups/gke-c-spare-0123abcd-grp"


@pytest.mark.parametrize(
    "status",
    [
        f"nodeGroups:\n- name: {GROUP}\n  health:\n    minSize: 1\n- name: other\n  health:\n    minSize: 3\n",
        f"NodeGroups:\n  Name:   {GROUP}\n  Health: Healthy (ready=1 (minSize=1, maxSize=3))\n\n"
        "  Name: other\n  Health: (minSize=3)",
    ],
)
def test_the_autoscalers_status_shows_a_minimum_that_was_never_applied(bench, status):
    minimums = parse_group_minimums(status)
    assert minimums == {GROUP: 1, "other": 3}
    refusal = released(bench.running(group_minimums=minimums), GKE, gke("0")).refusal
    assert refusal.facts["keeper"].kind is Keeper.OLD_MINIMUM


def test_on_openshift_the_autoscaler_of_the_nodes_machine_set_changes_or_else_the_set(bench):
    cluster = bench.running(machine_sets={"spare": "gpu-a"})
    sets = {
        f"{name}.yaml": document("machine.openshift.io/v1beta1", "MachineSet", name, spec={"replicas": 1})
        for name in ("gpu-a", "gpu-b")
    }
    spec = {"minReplicas": 1, "scaleTargetRef": {"kind": "MachineSet", "name": "gpu-a"}}
    scaled = sets | {"s.yaml": document("autoscaling.openshift.io/v1beta1", "MachineAutoscaler", "s", spec=spec)}
    assert released(cluster, OPENSHIFT, sets).diff == {"gpu-a.yaml": ["-replicas: 1", "+replicas: 0"]}
    assert released(cluster, OPENSHIFT, scaled).diff == {"s.yaml": ["-minReplicas: 1", "+minReplicas: 0"]}


def test_a_node_pool_in_a_heredoc_or_a_charts_templates_is_edited_where_it_is_written(bench):
    pool = pool_manifest("spare").replace("WhenEmptyOrUnderutilized", "WhenEmpty")
    never = ["-consolidateAfter: Never", "+consolidateAfter: 30m"]
    heredoc = block('resource "kubectl_manifest" "p"', "yaml_body = <<-YAML", block("", pool)[3:-2], "YAML")
    assert bench(RELEASE, "spare", {"main.tf": heredoc}).diff == {"main.tf": never}

    chart = {"c/Chart.yaml": "name: pools", "c/values.yaml": "after: Never\n"}
    plain = "{{- if .Values.on }}\n" + pool.replace("name: gpu", "name: {{ .Release.Name }}") + "{{- end }}\n"
    assert bench(RELEASE, "spare", chart | {"c/templates/p.yaml": plain}).diff == {"c/templates/p.yaml": never}
    valued = chart | {"c/templates/p.yaml": pool.replace("Never", "{{ .Values.after }}")}
    assert bench(RELEASE, "spare", valued).diff == {"c/values.yaml": ["-after: Never", "+after: 30m"]}


def test_a_workload_and_a_release_in_terraform_are_scaled_there(bench):
    namespace = block('resource "kubernetes_namespace" "n"', block("metadata", 'name = "ml"'))
    in_ml = "namespace = kubernetes_namespace.n.metadata[0].name"
    workload = block(
        'resource "kubernetes_deployment_v1" "d"',
        block("metadata", 'name = "idle"', in_ml),
        block("spec", "replicas = 2"),
    )
    assert bench(ZERO, "ml/idle", {"main.tf": namespace + workload}).diff == {
        "main.tf": ["-replicas = 2", "+replicas = 0"]
    }

    release = block(
        'resource "helm_release" "r"', 'name = "idle"', in_ml, 'chart = "x"', 'values = [file("${path.module}/v.yaml")]'
    )
    files = {"tf/main.tf": namespace + release, "tf/v.yaml": "replicaCount: 2\n"}
    assert bench(ZERO, "ml/idle", files).diff == {"tf/v.yaml": ["-replicaCount: 2", "+replicaCount: 0"]}


def shared(bench, action, labels, files, manager=None):
    return bench.on_nodes("slices", labels, manager=manager)(action, "slices", files | {"operator.yaml": OPERATOR})


def test_eks_takes_a_label_in_place_while_gke_and_aks_get_a_new_pool_as_advice(bench):
    made = shared(bench, MIG, EKS, {"main.tf": eks("slices")})
    assert made.diff == {"main.tf": ['+labels = { "nvidia.com/mig.config" = "all-1g.10gb" }']}
    for action, labels, manager, setting in (
        (SLICE, GKE, "GKE", "max_shared_clients_per_gpu = 6"),
        (MIG, GKE, "GKE", 'gpu_partition_size = "1g.10gb"'),
        (MIG, AKS, None, '"MIG1g"'),
    ):
        made = shared(bench, action, labels, {"main.tf": gke(name='"slices"')}, manager)
        assert made.refusal.kind is PoolDecline.NEEDS_A_NEW_POOL
        assert setting in made.proposal.snippet


@pytest.mark.slow
def test_opentofu_accepts_the_edits_and_the_advice_with_the_real_providers(bench, tmp_path):
    tofu = tools.find("tofu")
    plugins = tofu and tofu.resolve().parent.parent / "plugins"
    if not plugins or not plugins.is_dir():
        pytest.skip("OpenTofu is not installed with its google and aws providers")
    sources = [f'{name} = {{ source = "registry.terraform.io/hashicorp/{name}" }}' for name in ("aws", "google")]
    texts = [
        block("terraform", block("required_providers", *sources)),
        released(bench, GKE, gke("var.n") + variable("n", "1")).after["main.tf"],
        released(bench, EKS, eks()).after["main.tf"],
        shared(bench, MIG, EKS, {"main.tf": eks("slices").replace('"gpu"', '"labelled"')}).after["main.tf"],
        *(
            shared(bench, action, GKE, {}, "GKE").proposal.snippet.replace("shared_gpus", action)
            for action in (SLICE, MIG)
        ),
    ]
    (tmp_path / "main.tf").write_text("\n".join(texts))
    subprocess.run([tofu, "init", f"-plugin-dir={plugins}"], cwd=tmp_path, capture_output=True, check=True)
    result = json.loads(subprocess.run([tofu, "validate", "-json"], cwd=tmp_path, capture_output=True).stdout)
    assert (result["valid"], result["diagnostics"]) == (True, [])
