"""Follows a pod up to its topmost controller, and reads what that chain says about the workload."""

from dataclasses import dataclass

from core.model.cluster.inventory import WorkloadClass
from core.sources.objects.types import HUB_POD_PREFIX, KEEP, POD_PINS, ClusterObjects, Meta, RawPod, Ref, Tags

# Kinds by API group, since other operators reuse names such as Job and StatefulSet.
BATCH = {
    "batch": {"Job", "CronJob"},
    "batch.volcano.sh": {"Job", "CronJob"},
    "jobset.x-k8s.io": {"JobSet"},
    "kubeflow.org": {"PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob", "MXJob"},
    "trainer.kubeflow.org": {"TrainJob"},
    "ray.io": {"RayJob", "RayCronJob"},
    "argoproj.io": {"Workflow", "CronWorkflow"},
    "sparkoperator.k8s.io": {"SparkApplication", "ScheduledSparkApplication"},
}
SERVICE = {"apps": {"Deployment", "StatefulSet"}, "serving.kserve.io": {"InferenceService"}}
NOTEBOOK = {"kubeflow.org": {"Notebook", "Workspace"}}
# What runs GPUs flat out for its living, beside the operators among the batch kinds.
OPERATED = {
    "ray.io": {"RayCluster", "RayService"},
    "serving.kserve.io": {"InferenceService", "LLMInferenceService"},
    "leaderworkerset.x-k8s.io": {"LeaderWorkerSet"},
}
# Pod labels that name a controller above the ones that kube-state-metrics can follow.
SHORTCUTS = {
    "notebook-name": "Notebook",
    "serving.kserve.io/inferenceservice": "InferenceService",
    "leaderworkerset.sigs.k8s.io/name": "LeaderWorkerSet",
}
OWNERS = ("gpu-waste/owner", "hub.jupyter.org/username", "notebooks.kubeflow.org/creator")
NO = ("false", "no", "0")


@dataclass(frozen=True)
class OwnerChain:
    pod: RawPod
    owners: list[tuple[Ref, Meta]]
    """From the pod's own controller to the topmost."""
    namespace: Meta

    @classmethod
    def of(cls, pod: RawPod, objects: ClusterObjects) -> "OwnerChain":
        owners: list[tuple[Ref, Meta]] = []
        ref = pod.meta.owner
        while ref and ref not in dict(owners):
            meta = objects.owners.get((pod.namespace, ref.kind, ref.name)) or Meta()
            owners.append((ref, meta))
            ref = meta.owner or _deployment_by_name(ref, meta)
        for label, kind in SHORTCUTS.items():
            if not objects.from_api and (name := pod.meta.labels.get(label)):
                owners.append((Ref(kind, name), Meta()))
        return cls(pod, owners, objects.namespaces.get(pod.namespace) or Meta())

    @property
    def top(self) -> Ref:
        return self.owners[-1][0] if self.owners else Ref("Pod", self.pod.name)

    @property
    def key(self) -> str:
        return f"{self.pod.namespace}/{self.top.kind}/{self.top.name}"

    @property
    def category(self) -> WorkloadClass:
        if self.hub or _is(self.top, NOTEBOOK):
            return WorkloadClass.NOTEBOOK
        if self.pod.queue or any(_is(ref, BATCH) for ref, _ in self.owners):
            return WorkloadClass.BATCH
        return WorkloadClass.SERVICE if _is(self.top, SERVICE) else WorkloadClass.OTHER

    @property
    def has_operator(self) -> bool:
        """kube-state-metrics shows no API group, so there a Volcano job passes for a plain one."""
        operators = [ref for ref, _ in self.owners if not _is(ref, {"batch": BATCH["batch"]})]
        return any(_is(ref, BATCH) or _is(ref, OPERATED) for ref in operators)

    @property
    def labels(self) -> dict[str, str]:
        return {key: value for _, meta in self._everything[-2::-1] for key, value in meta.labels.by_key.items()}

    @property
    def is_pinned(self) -> bool:
        return any(self.annotation(key) == value for key, value in POD_PINS.items())

    @property
    def hub(self) -> str | None:
        labels = self.pod.meta.labels
        component = labels.get("component", "app.kubernetes.io/component")
        # Where labels are invisible, an ownerless pod with the spawner's name is the best sign there is.
        by_name = not labels.by_key and self.pod.meta.annotations is None and self.pod.name.startswith(HUB_POD_PREFIX)
        if not self.owners and (component == "singleuser-server" or by_name):
            return labels.get("release", "app.kubernetes.io/instance") or "jupyterhub"
        return None

    @property
    def user(self) -> str | None:
        return next(filter(None, map(self.annotation, OWNERS)), None)

    @property
    def kept_by(self) -> str | None:
        for name, meta in self._everything:
            value = meta.annotations.get(KEEP) if meta.annotations else None
            if value is not None and value.strip().lower() not in NO:
                return name
        return None

    @property
    def keep_unknown(self) -> bool:
        return any(meta.annotations is None for _, meta in self._everything)

    @property
    def is_standby(self) -> bool:
        return any(_says_standby(meta.labels) for _, meta in self._everything)

    @property
    def deletes_volumes(self) -> bool:
        return any(meta.deletes_volumes for _, meta in self.owners)

    @property
    def queue(self) -> str | None:
        labelled = (meta.labels.get("kueue.x-k8s.io/queue-name") for _, meta in self._everything)
        return self.pod.queue or next(filter(None, labelled), None)

    @property
    def wakes_on_request(self) -> bool:
        """KServe in Knative mode, which puts a Revision between the InferenceService and its Deployment."""
        says_so = self.annotation("serving.kserve.io/deploymentMode") in ("Knative", "Serverless")
        return self.top.kind == "InferenceService" and (
            says_so or any(ref.kind == "Revision" for ref, _ in self.owners)
        )

    @property
    def downwards(self) -> list[Meta]:
        """What may say where its source is, best first. A hub's pod is its user's, and says nothing of the hub."""
        return [Meta() if self.hub else meta for _, meta in reversed(self._everything[:-1])] + [self.namespace]

    def annotation(self, key: str) -> str | None:
        values = (meta.annotations.get(key) for _, meta in self._everything[:-1] if meta.annotations)
        return next(filter(None, values), None)

    @property
    def _everything(self) -> list[tuple[str, Meta]]:
        owners = [(f"its {ref.kind}", meta) for ref, meta in self.owners]
        return [("the pod", self.pod.meta), *owners, ("its namespace", self.namespace)]


def _is(ref: Ref, kinds: dict[str, set[str]]) -> bool:
    if ref.api_version is None:
        return any(ref.kind in names for names in kinds.values())
    return ref.kind in kinds.get(ref.api_version.partition("/")[0], ())


def _deployment_by_name(ref: Ref, meta: Meta) -> Ref | None:
    """A ReplicaSet that cannot be read is its Deployment's name and a hash."""
    unread = ref.kind == "ReplicaSet" and meta.annotations is None and "-" in ref.name
    return Ref("Deployment", ref.name.rpartition("-")[0]) if unread else None


def _says_standby(labels: Tags) -> bool:
    return any(
        "standby" in value.lower() or (key.endswith("standby") and value.lower() not in NO)
        for key, value in labels.by_key.items()
    )
