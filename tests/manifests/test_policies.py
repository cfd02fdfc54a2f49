"""The chart's admission policies and its Kueue example, on a real API server."""

import json
import subprocess

import pytest
import yaml

from core.sources.allocators import is_gpu
from core.sources.objects import scheduling
from sandbox.servers import ServerError
from tests.support import eventually, fresh_apiserver, program, shared_data
from tests.support.admission import workload
from tests.support.chart import NAMESPACE, render
from tests.support.scheduling import GPU, container

pytestmark = pytest.mark.slow

POLICIES = {"gpusPerPod": {"enabled": True, "max": 4}, "jobDeadline": {"enabled": True, "maxSeconds": 2_000_000}}
IN_TIME = {"activeDeadlineSeconds": 2_000_000}
MIG, SHARED = "nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"
OLD = {kind: workload(kind, 8, "old") for kind in ("Pod", "Deployment", "Job", "CronJob")}


def refusal(api, item):
    try:
        api.dry_run(item)
    except ServerError as error:
        return json.loads(str(error).partition(": ")[2])["message"]
    return ""


def install(api, policies, release="gpuwaste"):
    for one in render({"policies": policies}, release):
        if one["kind"].startswith("ValidatingAdmissionPolicy"):
            api.dry_run(one)
            api.create(one)


@pytest.fixture(scope="module")
def api():
    with fresh_apiserver() as api:
        for name in ("ml", NAMESPACE):
            api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        for item in OLD.values():
            api.create(item)
        install(api, POLICIES)
        eventually(lambda: refusal(api, workload("Pod", 5)) and refusal(api, workload("Job", 1)))
        yield api


def sidecar(gpus, name="side"):
    return container(gpus, name=name, restartPolicy="Always")


@pytest.mark.parametrize(
    ("containers", "init", "gpus"),
    [
        ([container(4)], [], 4),
        ([container(5)], [], 5),
        ([container(3), container(2, name="b"), {"name": "bare", "image": "a"}], [], 5),
        ([container(4)], [container(4, name="a"), container(4, name="b")], 4),
        ([container(0)], [container(6, name="a")], 6),
        ([container(3)], [sidecar(2)], 5),
        ([container(1)], [sidecar(2), container(3, name="a")], 5),
        ([container(1)], [container(3, name="a"), sidecar(2)], 3),
        ([container(2, resource=MIG), container(3, name="b", resource=SHARED)], [], 5),
        ([container(3, resource=MIG)], [container(3, name="a")], 6),
        ([container(9, resource="nvidia.com/hostdev"), container(1, name="b")], [], 1),
        ([{"name": "a", "image": "a", "resources": {"limits": {GPU: 3}, "requests": {GPU: "3"}}}], [], 3),
        ([{"name": "a", "image": "a", "resources": {"limits": {GPU: 5}}}], [], 5),
        ([container("5000m")], [], 5),
        ([container("1k")], [], 1000),
        ([container("0"), container(5, name="b")], [], 5),
        ([container(1, name=f"c{n}") for n in range(30)], [sidecar(1, f"s{n}") for n in range(10)], 40),
    ],
)
def test_a_pods_gpus_are_counted_as_the_scheduler_counts_them(api, containers, init, gpus):
    spec = {"containers": containers, "initContainers": init}
    assert sum(n for resource, n in scheduling.requested_amounts(spec).items() if is_gpu(resource)) == gpus
    for kind in ("Pod", "Job"):
        said = refusal(api, workload(kind, own=IN_TIME, **spec))
        assert said.endswith(f"and this asks for {gpus}.") if gpus > 4 else said == ""


@pytest.mark.parametrize("kind", ["Job", "CronJob", "Deployment", "StatefulSet"])
def test_too_many_gpus_are_refused_when_the_owner_is_applied(api, kind):
    own = IN_TIME if "Job" in kind else {}
    assert "at most 4 GPUs" in refusal(api, workload(kind, 5, own=own))
    assert refusal(api, workload(kind, 4, own=own)) == ""


@pytest.mark.parametrize(("kind", "field"), [("Job", "spec"), ("CronJob", "spec.jobTemplate.spec")])
def test_a_job_with_gpus_needs_a_deadline_of_its_own_within_the_limit(api, kind, field):
    needed = f"needs {field}.activeDeadlineSeconds, of at most 2000000."
    assert needed in refusal(api, workload(kind))
    assert needed in refusal(api, workload(kind, own={"activeDeadlineSeconds": 2_000_001}))
    assert needed in refusal(api, workload(kind, activeDeadlineSeconds=60))  # a pod's starts again with each retry
    assert needed in refusal(api, workload(kind, 0, initContainers=[container(1, name="a", resource=MIG)]))
    assert refusal(api, workload(kind, own=IN_TIME)) == refusal(api, workload(kind, 0)) == ""


def test_an_update_cannot_get_round_a_policy(api):
    job, cron = api.create(workload("Job", name="a", own=IN_TIME)), api.create(workload("CronJob", 0, "a"))
    for deadline in (None, 2_000_001):
        with pytest.raises(ServerError, match="activeDeadlineSeconds, of at most"):
            api.patch(job, {"spec": {"activeDeadlineSeconds": deadline}})
    with pytest.raises(ServerError, match="activeDeadlineSeconds, of at most"):
        api.patch(cron, workload("CronJob", 1, "a"))
    with pytest.raises(ServerError, match="at most 4 GPUs"):
        api.patch(api.create(workload("Deployment", 4, "a")), workload("Deployment", 5, "a"))


def test_what_is_older_than_the_policies_can_still_be_labelled_scaled_and_suspended(api):
    for kind, spec in {"Pod": {}, "Deployment": {"replicas": 0}, "Job": {"suspend": True}, "CronJob": {}}.items():
        stored = api.patch(OLD[kind], {"metadata": {"labels": {"a": "b"}}, "spec": spec})
        assert (stored["metadata"]["labels"]["a"], spec.items() <= stored["spec"].items()) == ("b", True)


@pytest.mark.parametrize("namespace", ["kube-system", NAMESPACE])
def test_the_systems_namespace_and_its_own_are_left_alone(api, namespace):
    assert refusal(api, workload("Job", 8, namespace=namespace)) == ""


def test_a_policy_can_warn_in_place_of_denying(api):
    install(api, {"gpusPerPod": {"enabled": True, "max": 1, "action": "Warn"}}, "lenient")
    command = [program("kubectl"), f"--kubeconfig={api.admin_kubeconfig}", "create", "--dry-run=server", "-f-"]

    def said():
        return subprocess.run(command, input=json.dumps(workload("Pod", 2)), capture_output=True, text=True, check=True)

    assert "at most 1 GPUs" in eventually(lambda: said().stderr)


def kueue_example():
    values = {"enabled": True, "namespaces": ["ml", "default"], "interactiveGpus": 4, "batchGpus": 12}
    return [one for one in render({"kueueExample": values}) if one["apiVersion"].startswith("kueue")]


def test_the_kueue_example_passes_a_strict_dry_run_against_kueues_definitions(api):
    objects = kueue_example()
    for kind in {one["kind"] for one in objects}:
        (file,) = shared_data("crds/kueue").glob(f"*_{kind.lower()}*s.yaml")
        definition = yaml.load(file.read_bytes(), yaml.CSafeLoader)
        definition["spec"].pop("conversion", None)  # Kueue itself would do it
        api.install(definition)
    assert [refusal(api, one) for one in objects] == [""] * 9
    queue = next(one for one in objects if one["kind"] == "ClusterQueue")
    assert "cohort" in refusal(api, queue | {"spec": queue["spec"] | {"cohort": "a"}})


def test_the_kueue_example_keeps_the_rules_that_no_schema_checks():
    objects = kueue_example()
    flavors = {one["metadata"]["name"] for one in objects if one["kind"] == "ResourceFlavor"}
    queues = {one["metadata"]["name"]: one["spec"] for one in objects if one["kind"] == "ClusterQueue"}
    gpus = {}
    for local in (one for one in objects if one["kind"] == "LocalQueue"):
        queue = queues[local["spec"]["clusterQueue"]]
        (group,) = queue["resourceGroups"]
        (flavor,) = group["flavors"]
        assert local["metadata"]["namespace"] in queue["namespaceSelector"]["matchExpressions"][0]["values"]
        assert flavor["name"] in flavors
        assert [one["name"] for one in flavor["resources"]] == group["coveredResources"]
        assert {GPU, "cpu", "memory"} <= set(group["coveredResources"])
        quota = flavor["resources"][0]
        gpus[local["metadata"]["name"]] = quota["nominalQuota"], quota["borrowingLimit"]
    assert gpus == {"interactive": (4, 6), "batch": (12, 4)}
    assert len({queue["cohortName"] for queue in queues.values()}) == 1
