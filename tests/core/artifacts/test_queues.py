"""A job is only ever labelled for a queue that would admit it."""

import pytest
import yaml

from core.actions.move_behind_kueue_queue import QueueCaution
from core.actions.targets.queues import QueueDecline
from core.artifacts.write import WriteDecline
from core.model.base import replace
from sandbox.research_files import job_manifest
from tests.support.edits import QUEUE, amd_request, document, dump, kustomize

JOB = job_manifest("jobs", "train", 2, "a100")
LABEL = "kueue.x-k8s.io/queue-name"
QUOTA = "ClusterQueue spec.resourceGroups.0.flavors.0.resources.0.nominalQuota"


def queues(version="v1beta2", quota=8, flavor="any", local=None, cpu=100, taints=(), **spec):
    version = f"kueue.x-k8s.io/{version}"
    quotas = {"nvidia.com/gpu": quota, "memory": "1Ti"} | ({} if cpu is None else {"cpu": cpu})
    flavors = [{"name": flavor, "resources": [{"name": name, "nominalQuota": n} for name, n in quotas.items()]}]
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": list(quotas), "flavors": flavors}],
    } | spec
    objects = [
        document(version, "ResourceFlavor", "any", spec={"nodeTaints": list(taints)}),
        document(version, "ClusterQueue", "all", spec=spec),
        document(version, "LocalQueue", "ours", "jobs", spec={"clusterQueue": "all"} | (local or {})),
    ]
    return {"kueue.yaml": "---\n".join(objects)}


def test_with_no_queue_one_comes_with_the_label_at_the_measured_peak(bench):
    made = bench(QUEUE, "jobs/gpu", {"x/job.yaml": JOB, "x/kustomization.yaml": "resources:\n- job.yaml\n"})
    changed = made.changed(*kustomize("x"))
    assert changed[QUOTA] == 5  # an earlier job's, which has ended
    assert changed[f"Job metadata.labels.{LABEL}"] == changed["LocalQueue metadata.name"] != "default"
    assert changed["LocalQueue spec.clusterQueue"] == changed["ClusterQueue metadata.name"]
    assert changed["ClusterQueue spec.resourceGroups.0.flavors.0.name"] == changed["ResourceFlavor metadata.name"]
    assert {"cpu", "memory", "gpu-teams", "Any"} <= set(changed.values())
    assert QueueCaution.QUOTA in made.cautions


def test_a_working_queue_is_used(bench):
    assert bench(QUEUE, "jobs/gpu", {"job.yaml": JOB} | queues()).changed() == {f"Job metadata.labels.{LABEL}": "ours"}


@pytest.mark.parametrize(
    "broken",
    [
        queues(quota=1),
        queues(cpu=0),
        queues(cpu=None),  # its pods ask for some, though its source does not
        queues(flavor="undefined"),
        queues(taints=[{"key": "spot", "value": "true", "effect": "NoSchedule"}]),
        queues(namespaceSelector=None),
        queues(namespaceSelector={"matchLabels": {"team": "other"}}),
        queues(stopPolicy="Hold"),
        queues(local={"clusterQueue": "undefined"}),
    ],
)
def test_a_queue_that_would_never_admit_the_job_is_not_used(bench, broken):
    changed = bench(QUEUE, "jobs/gpu", {"job.yaml": JOB} | broken).changed()
    assert (changed[f"Job metadata.labels.{LABEL}"], changed[QUOTA]) == ("gpu", 5)


def test_the_repositorys_version_of_kueue_is_matched(bench):
    changed = bench(QUEUE, "jobs/gpu", {"job.yaml": JOB} | queues("v1beta1", quota=0)).changed()
    assert (changed["ClusterQueue apiVersion"], changed["ClusterQueue spec.cohort"]) == (
        "kueue.x-k8s.io/v1beta1",
        "gpu-teams",
    )


SPEC = yaml.safe_load(JOB)["spec"]


@pytest.mark.parametrize(
    ("version", "kind", "spec", "place"),
    [
        ("batch/v1", "CronJob", {"schedule": "@daily", "jobTemplate": {"spec": SPEC}}, "spec.jobTemplate.metadata"),
        ("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": {"Worker": SPEC}}, "metadata"),
        ("argoproj.io/v1alpha1", "Workflow", {"entrypoint": "main"}, "spec.podMetadata"),
        ("ray.io/v1", "RayJob", {"shutdownAfterJobFinishes": True}, "metadata"),
    ],
)
def test_each_kind_takes_the_label_where_kueue_looks(bench, version, kind, spec, place):
    files = {"job.yaml": document(version, kind, "train", "jobs", spec=spec)} | queues()
    assert bench(QUEUE, "jobs/gpu", files, kind=kind, api_group=None).changed() == {
        f"{kind} {place}.labels.{LABEL}": "ours"
    }


def test_what_kueue_would_refuse_or_kustomize_would_break_is_declined(bench):
    ray = {"job.yaml": document("ray.io/v1", "RayJob", "train", "jobs", spec={})}
    assert bench(QUEUE, "jobs/gpu", ray, kind="RayJob", api_group="ray.io").refusal.kind is QueueDecline.LASTING_RAY_JOB
    renamed = {
        "j.yaml": job_manifest("jobs", "in", 2, "a100"),
        "kustomization.yaml": dump({"namePrefix": "tra", "resources": ["j.yaml"]}),
    }
    assert bench(QUEUE, "jobs/gpu", renamed).refusal.kind is WriteDecline.WOULD_BE_RENAMED


def test_the_quota_is_of_the_gpus_that_the_waiting_pods_ask_for(bench):
    waiting = bench.scan_result.inventory.workloads["jobs/Job/train"].pending_pods
    on_amd = [replace(pending, request=amd_request(2)) for pending in waiting]
    files = {"job.yaml": JOB.replace("nvidia.com", "amd.com")} | queues()
    changed = bench(QUEUE, "jobs/gpu", files, pending_pods=on_amd).changed()
    assert changed[QUOTA.replace("nominalQuota", "name")] == "amd.com/gpu"
    assert "nvidia.com/gpu" not in changed.values()
