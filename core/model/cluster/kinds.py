"""The kinds of workload that gpuwaste knows, in one table. A new kind is a new row.

A kind that is not here is still measured and reported, but nothing is proposed for it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from core.model.base import replace
from core.model.trees import Keys

QUEUE_LABELS = ("metadata", "labels")


class WorkloadClass(StrEnum):
    """What a workload is for, which decides what a quiet GPU means and what may be done about it."""

    BATCH = "batch"
    SERVICE = "service"
    NOTEBOOK = "notebook"
    OTHER = "other"


class Scaler(StrEnum):
    """What can scale a kind of service with its load."""

    KEDA = "keda"
    KSERVE = "kserve"
    OWN = "own"
    """Its operator, which has an autoscaler built in."""


BATCH = WorkloadClass.BATCH
SERVICE = WorkloadClass.SERVICE
NOTEBOOK = WorkloadClass.NOTEBOOK


@dataclass(frozen=True)
class WorkloadKind:
    """What gpuwaste knows about one Kubernetes kind."""

    group: str
    """The API group, since other operators reuse names such as Job and StatefulSet."""
    name: str
    category: WorkloadClass = WorkloadClass.OTHER
    replicas: Keys = ()
    """The field that says how many replicas a service has."""
    scaler: Scaler | None = None
    """What can autoscale it, if gpuwaste knows how to set that up."""
    replica_is_a_group: bool = False
    """Whether one replica is several pods, of which only one takes the requests."""
    wakes_at_zero: bool = False
    """Whether that field is only a minimum, from which its operator starts a replica for a request."""
    worker_groups: Keys = ()
    """The list of a Ray cluster's worker groups, each of which has replicas of its own."""
    serve_config: Keys = ()
    """The string that holds Ray Serve's configuration, whose replicas keep the workers up."""
    stop_annotation: str | None = None
    """The annotation that stops it, where its operator takes zero replicas for one unless Knative runs it."""
    mode_annotation: str | None = None
    """The annotation that says whether Knative runs it."""
    has_operator: bool = False
    """Whether an operator for training or serving runs it, which explains a GPU that works flat out."""
    stops_before_replacing: bool = False
    """Whether an update stops a pod before it starts the new one, and so needs no free GPU."""
    retries_its_pod: bool = False
    """Whether it is a job that starts its pod again after an eviction."""
    name_label: str | None = None
    """A label on its pods that holds its name. kube-state-metrics cannot follow owners this far up."""
    child_kind: str | None = None
    """The kind of controller that it makes, and names after itself."""
    child_name_parts: int = 0
    """How many parts it adds to its own name, at least, to name such a controller."""
    queue_labels: Keys = ()
    """The labels among which Kueue looks for the queue's name. Empty if Kueue does not queue this kind."""
    kueue_integration: str | None = None
    """What must be in Kueue's integrations.frameworks, where that is not in every version's default."""


def _job(group: str, name: str, queue_labels: Keys = (), integration: str | None = None) -> WorkloadKind:
    """Returns the row for a batch kind that an operator runs."""
    return WorkloadKind(group, name, BATCH, has_operator=True, queue_labels=queue_labels, kueue_integration=integration)


def _served(group: str, name: str, replicas: Keys = ("spec", "replicas")) -> WorkloadKind:
    """Returns the row for a service that an operator runs."""
    return WorkloadKind(group, name, SERVICE, replicas=replicas, has_operator=True)


KINDS = [
    WorkloadKind("", "Pod", stops_before_replacing=True),
    # Services
    WorkloadKind("apps", "Deployment", SERVICE, replicas=("spec", "replicas"), scaler=Scaler.KEDA),
    WorkloadKind(
        "apps", "StatefulSet", SERVICE, replicas=("spec", "replicas"), scaler=Scaler.KEDA, stops_before_replacing=True
    ),
    WorkloadKind(
        "serving.kserve.io",
        "InferenceService",
        SERVICE,
        replicas=("spec", "predictor", "minReplicas"),
        scaler=Scaler.KSERVE,
        stop_annotation="serving.kserve.io/stop",
        mode_annotation="serving.kserve.io/deploymentMode",
        has_operator=True,
        name_label="serving.kserve.io/inferenceservice",
    ),
    _served("serving.kserve.io", "LLMInferenceService"),
    replace(
        _served("leaderworkerset.x-k8s.io", "LeaderWorkerSet"),
        scaler=Scaler.KEDA,
        replica_is_a_group=True,
        name_label="leaderworkerset.sigs.k8s.io/name",
        child_kind="StatefulSet",
    ),
    replace(_served("ray.io", "RayCluster", ()), worker_groups=("spec", "workerGroupSpecs")),
    replace(
        _served("ray.io", "RayService", ()),
        worker_groups=("spec", "rayClusterConfig", "workerGroupSpecs"),
        serve_config=("spec", "serveConfigV2"),
    ),
    replace(_served("kubeai.org", "Model", ("spec", "minReplicas")), wakes_at_zero=True, scaler=Scaler.OWN),
    _served("orchestration.aibrix.ai", "RayClusterFleet"),
    _served("orchestration.aibrix.ai", "StormService"),
    _served("production-stack.vllm.ai", "VLLMRuntime", ("spec", "deploymentConfig", "replicas")),
    WorkloadKind("argoproj.io", "Rollout", SERVICE, replicas=("spec", "replicas"), scaler=Scaler.KEDA),
    # Notebooks
    WorkloadKind("kubeflow.org", "Notebook", NOTEBOOK, stops_before_replacing=True, name_label="notebook-name"),
    WorkloadKind("kubeflow.org", "Workspace", NOTEBOOK, stops_before_replacing=True),
    # Batch work
    WorkloadKind("batch", "Job", BATCH, retries_its_pod=True, queue_labels=QUEUE_LABELS),
    WorkloadKind("batch", "CronJob", BATCH, retries_its_pod=True, queue_labels=("spec", "jobTemplate", *QUEUE_LABELS)),
    replace(_job("batch.volcano.sh", "Job"), name_label="volcano.sh/job-name"),
    _job("batch.volcano.sh", "CronJob"),
    replace(_job("jobset.x-k8s.io", "JobSet", QUEUE_LABELS), child_kind="Job", child_name_parts=2),
    replace(_job("trainer.kubeflow.org", "TrainJob", QUEUE_LABELS), child_kind="Job", child_name_parts=2),
    _job("kubeflow.org", "PyTorchJob", QUEUE_LABELS, "kubeflow.org/pytorchjob"),
    _job("kubeflow.org", "TFJob", QUEUE_LABELS, "kubeflow.org/tfjob"),
    _job("kubeflow.org", "XGBoostJob", QUEUE_LABELS, "kubeflow.org/xgboostjob"),
    _job("kubeflow.org", "PaddleJob", QUEUE_LABELS, "kubeflow.org/paddlejob"),
    _job("kubeflow.org", "JAXJob", QUEUE_LABELS, "kubeflow.org/jaxjob"),
    _job("kubeflow.org", "MPIJob", QUEUE_LABELS),
    _job("kubeflow.org", "MXJob"),
    replace(_job("ray.io", "RayJob", QUEUE_LABELS), child_kind="RayCluster", child_name_parts=1),
    _job("ray.io", "RayCronJob"),
    # Kueue queues a workflow pod by pod.
    _job("argoproj.io", "Workflow", ("spec", "podMetadata", "labels"), "pod"),
    _job("argoproj.io", "CronWorkflow", ("spec", "workflowSpec", "podMetadata", "labels"), "pod"),
    _job("sparkoperator.k8s.io", "SparkApplication"),
    _job("sparkoperator.k8s.io", "ScheduledSparkApplication"),
]


def kind_named(name: str, group: str | None) -> WorkloadKind:
    """Returns a kind's row, or a blank row for an unknown kind.

    kube-state-metrics shows no API group, so `group` may be None. The first row with that name is then taken.
    """
    for kind in KINDS:
        if kind.name == name and group in (None, kind.group):
            return kind
    return WorkloadKind(group or "", name)


def kind_in_settings(name: str, group: str | None, kinds: Mapping[str, str]) -> WorkloadKind | None:
    """Returns the row that the `kinds` setting adds for a kind.

    Its keys are KIND.GROUP, and its values dotted paths.
    """
    for key, replicas in kinds.items():
        its_name, _, its_group = key.partition(".")
        if its_name == name and group in (None, its_group):
            return _served(its_group, name, tuple(replicas.split(".")))
    return None
