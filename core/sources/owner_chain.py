"""Follows a pod up to its topmost controller, and reads what that chain says about the workload."""

from dataclasses import dataclass

from core.model.cluster.kinds import KINDS, WorkloadClass, WorkloadKind, kind_named
from core.model.cluster.notebooks import HubPod, NotebookSettings
from core.sources.objects.types import HUB_POD_PREFIX, KEEP, POD_PINS, ClusterObjects, Meta, RawPod, Ref, Tags

# The annotations that name the person whose workload it is.
HUB_USER = "hub.jupyter.org/username"
USER_ANNOTATIONS = ("gpu-waste/owner", HUB_USER, "notebooks.kubeflow.org/creator")
NO = ("false", "no", "0")


@dataclass(frozen=True)
class OwnerChain:
    """A pod, the controllers above it, and its namespace."""

    pod: RawPod
    owners: list[tuple[Ref, Meta]]
    """The controllers, from the pod's own to the topmost."""
    namespace: Meta
    hub_pod: HubPod | None = None
    """What the `user_namespaces` setting says of the pod, if it takes it for a notebook."""

    @classmethod
    def of(cls, pod: RawPod, objects: ClusterObjects, notebooks: NotebookSettings | None = None) -> "OwnerChain":
        owners: list[tuple[Ref, Meta]] = []
        ref = pod.meta.owner
        while ref and ref not in dict(owners):
            meta = objects.owners.get((pod.namespace, ref.kind, ref.name)) or Meta()
            owners.append((ref, meta))
            ref = meta.owner or _deployment_by_name(ref, meta)
        if not objects.from_api:
            for kind in KINDS:
                if kind.name_label and (name := pod.meta.labels.get(kind.name_label)):
                    # The group tells Volcano's Job from a plain one. The version is not known.
                    owners.append((Ref(kind.name, name, f"{kind.group}/"), Meta()))
        hub_pod = notebooks.hub_pod(pod.namespace, pod.name) if notebooks and not owners else None
        return cls(pod, owners, objects.namespaces.get(pod.namespace) or Meta(), hub_pod)

    @property
    def top(self) -> Ref:
        """The topmost controller, or the pod itself if it has none."""
        return self.owners[-1][0] if self.owners else Ref("Pod", self.pod.name)

    @property
    def key(self) -> str:
        """The key of the pod's workload."""
        return f"{self.pod.namespace}/{self.top.kind}/{self.top.name}"

    @property
    def category(self) -> WorkloadClass:
        """The class of the topmost controller. A job anywhere in the chain makes it batch work."""
        top_category = kind_named(self.top.kind, self.top.group).category
        if self.hub or top_category is WorkloadClass.NOTEBOOK:
            return WorkloadClass.NOTEBOOK
        if self.pod.queue or any(kind.category is WorkloadClass.BATCH for kind in self._owner_kinds):
            return WorkloadClass.BATCH
        return top_category

    @property
    def has_operator(self) -> bool:
        """Whether an operator for training or serving runs the pod."""
        return any(kind.has_operator for kind in self._owner_kinds)

    @property
    def labels(self) -> dict[str, str]:
        """The labels of the pod and its owners. The pod's own win."""
        labels: dict[str, str] = {}
        for meta in reversed(self._pod_and_owners):
            labels |= meta.labels.by_key
        return labels

    @property
    def is_pinned(self) -> bool:
        """Whether an annotation forbids an autoscaler to evict the pod."""
        return any(self.annotation(key) == value for key, value in POD_PINS.items())

    @property
    def hub(self) -> str | None:
        """The Helm release of the JupyterHub that spawned the pod, if one did."""
        if self.owners:
            return None
        labels = self.pod.meta.labels
        is_labelled = labels.get("component", "app.kubernetes.io/component") == "singleuser-server"
        # Where labels are invisible, an ownerless pod with the spawner's name is the best sign there is.
        is_invisible = not labels.by_key and self.pod.meta.annotations is None
        if is_labelled or self.hub_pod or (is_invisible and self.pod.name.startswith(HUB_POD_PREFIX)):
            return labels.get("release", "app.kubernetes.io/instance") or "jupyterhub"
        return None

    @property
    def user(self) -> str | None:
        """The person whose pod it is."""
        annotated = next(filter(None, map(self.annotation, USER_ANNOTATIONS)), None)
        return annotated or (self.hub_pod.user if self.hub_pod else None)

    @property
    def hub_user(self) -> str | None:
        """The name under which its hub knows that person. `gpu-waste/owner` may give Slack another."""
        return self.annotation(HUB_USER) or self.user

    @property
    def kept_by(self) -> str | None:
        """In words, the nearest object that has the keep annotation."""
        names = ["the pod", *(f"its {ref.kind}" for ref, _ in self.owners), "its namespace"]
        for name, meta in zip(names, self._everything, strict=True):
            value = meta.annotations.get(KEEP) if meta.annotations else None
            if value is not None and value.strip().lower() not in NO:
                return name
        return None

    @property
    def keep_unknown(self) -> bool:
        """Whether any object in the chain could have a keep annotation that cannot be seen."""
        return any(meta.annotations is None for meta in self._everything)

    @property
    def is_standby(self) -> bool:
        return any(_says_standby(meta.labels) for meta in self._everything)

    @property
    def deletes_volumes(self) -> bool:
        """Whether scaling down would delete the pod's volumes."""
        return any(meta.deletes_volumes for _, meta in self.owners)

    @property
    def queue(self) -> str | None:
        """The Kueue queue that it is in."""
        labelled = (meta.labels.get("kueue.x-k8s.io/queue-name") for meta in self._everything)
        return self.pod.queue or next(filter(None, labelled), None)

    @property
    def wakes_on_request(self) -> bool:
        """Whether KServe runs it through Knative, which puts a Revision between the service and its Deployment."""
        says_so = self.annotation("serving.kserve.io/deploymentMode") in ("Knative", "Serverless")
        has_a_revision = any(ref.kind == "Revision" for ref, _ in self.owners)
        return self.top.kind == "InferenceService" and (says_so or has_a_revision)

    @property
    def source_hints(self) -> list[Meta]:
        """The objects that may say where its source is, from the topmost owner down to the pod, and
        then its namespace.
        """
        if self.hub:
            # A hub's pod is its user's, and says nothing of where the hub is defined.
            return [Meta(), self.namespace]
        return [*reversed(self._pod_and_owners), self.namespace]

    def annotation(self, key: str) -> str | None:
        """Returns an annotation of the pod, or else of the nearest owner that has it."""
        for meta in self._pod_and_owners:
            if meta.annotations and (value := meta.annotations.get(key)):
                return value
        return None

    @property
    def _owner_kinds(self) -> list[WorkloadKind]:
        return [kind_named(ref.kind, ref.group) for ref, _ in self.owners]

    @property
    def _pod_and_owners(self) -> list[Meta]:
        return [self.pod.meta, *(meta for _, meta in self.owners)]

    @property
    def _everything(self) -> list[Meta]:
        return [*self._pod_and_owners, self.namespace]


def _deployment_by_name(ref: Ref, meta: Meta) -> Ref | None:
    """Guesses the owner of a ReplicaSet that cannot be read. Its name is its Deployment's, with a hash added."""
    is_unread = ref.kind == "ReplicaSet" and meta.annotations is None and "-" in ref.name
    return Ref("Deployment", ref.name.rpartition("-")[0]) if is_unread else None


def _says_standby(labels: Tags) -> bool:
    """Whether labels such as role=standby or standby=true mark a pod as one that is meant to wait."""
    for key, value in labels.by_key.items():
        if "standby" in value.lower() or (key.endswith("standby") and value.lower() not in NO):
            return True
    return False
