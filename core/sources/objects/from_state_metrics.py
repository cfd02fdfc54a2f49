"""Reads objects from kube-state-metrics, for when there is no API access.

Labels and annotations are only there if its allow-lists name them, so their absence proves nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.model.cluster.inventory import Kueue
from core.model.cluster.keda import Keda
from core.model.cluster.selectors import metric_label_name
from core.model.errors import GpuWasteError
from core.model.reasons import Reason
from core.sources.allocators import ALLOCATORS, asks_by_annotation, limits_gpus
from core.sources.exporters import exporter_pod_patterns
from core.sources.metrics.gpu_requests import ALLOCATABLE, FINISHED, INIT_REQUESTS, REQUESTS, of_gpus
from core.sources.objects.scheduling import InitContainer, effective_requests
from core.sources.objects.state_scheduling import add_node_resources, add_pod_details, samples_where
from core.sources.objects.types import (
    KEEP,
    ClusterObjects,
    DisruptionBudget,
    Meta,
    ObjectKey,
    RawNode,
    RawPod,
    Ref,
    Tags,
    Unseen,
)
from core.sources.settings import SourceSettings
from core.sources.store.clusters import refuse_several_clusters
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import matches

Name = tuple[str, str]
"""A namespace and a name."""

POD_ANNOTATIONS = "kube_pod_annotations"
# The label that holds the name of each kind whose labels and annotations are exported.
NAME_LABELS = {
    "Pod": "pod",
    "Namespace": "namespace",
    "Deployment": "deployment",
    "StatefulSet": "statefulset",
    "DaemonSet": "daemonset",
    "Job": "job_name",
    "CronJob": "cronjob",
}


def read_objects(
    prometheus: Prometheus, settings: SourceSettings, at: float, notes: Sequence[Reason] = ()
) -> ClusterObjects:
    """Returns the objects as they were at a time. `notes` are put before those on what cannot be seen."""
    return _StateMetricsReader(prometheus, settings, at).read(list(notes))


@dataclass
class _StateMetricsReader:
    prometheus: Prometheus
    settings: SourceSettings
    at: float

    def read(self, notes: list[Reason]) -> ClusterObjects:
        self._require_one_clusters_requests()
        nodes = self._nodes()
        pods = self._pods()
        exporter_pods = self._rows("kube_pod_info", matches("pod", exporter_pod_patterns()))
        add_node_resources(nodes, pods, self._may_have_gpus(nodes, pods), self.prometheus, self.at)
        add_pod_details(pods, self._pod_values)
        namespaces = {name: meta for (_, name), meta in self._metas("Namespace").items()}

        if not self._keep_is_exported:
            notes.append(Reason(Unseen.KEEP_NOT_EXPORTED))
        if not any(meta.labels.by_key for meta in namespaces.values()):
            notes.append(Reason(Unseen.LABELS_NOT_EXPORTED, kind="namespace", loss="each namespace stands for a team"))
        if not any(node.labels.by_key for node in nodes.values()):
            notes.append(Reason(Unseen.LABELS_NOT_EXPORTED, kind="node", loss="each GPU model stands for a node pool"))

        autoscaler_by_target = {}
        for row in self._rows("kube_horizontalpodautoscaler_info"):
            target = (row["namespace"], row["scaletargetref_kind"], row["scaletargetref_name"])
            autoscaler_by_target[target] = row["horizontalpodautoscaler"]
        budgets = self._rows("kube_poddisruptionbudget_status_expected_pods")
        return ClusterObjects(
            from_api=False,
            nodes=nodes,
            pods=pods,
            namespaces=namespaces,
            owners=self._owners() | self._owning_pods(pods),
            exporter_nodes={row["pod"]: row.get("node", "") for row in exporter_pods},
            # A budget's selector is not exported, so it is taken to cover every pod in its namespace.
            budgets=[DisruptionBudget(row["namespace"], row["poddisruptionbudget"], selector={}) for row in budgets],
            keda_targets={target for target, name in autoscaler_by_target.items() if name.startswith("keda-hpa-")},
            hpa_targets=set(autoscaler_by_target),
            keda=Keda() if self._rows("keda_build_info") else None,
            kueue=Kueue() if self._rows("kueue_pending_workloads") else None,
            keep_is_readable=self._keep_is_exported,
            gpu_quotas={row["namespace"] for row in self._rows("kube_resourcequota") if limits_gpus(row["resource"])},
            notes=notes,
        )

    def _require_one_clusters_requests(self) -> None:
        """Raises unless the store has requests and nodes, and of only one cluster."""
        cluster_labels = self.settings.cluster_labels
        for metric in (REQUESTS, ALLOCATABLE):
            counted = f"count by ({','.join(cluster_labels)})"
            # Requests for GPUs will do, and are few among those of all pods.
            rows = self._ask(f"{counted} ({self.prometheus.select(metric, of_gpus())})") if metric == REQUESTS else []
            rows = rows or self._ask(f"{counted} ({self.prometheus.select(metric)})")
            if not rows:
                raise GpuWasteError(
                    f"There is no Kubernetes API access, and Prometheus has no {metric}, so nothing tells who "
                    "holds the GPUs. Pass --kubeconfig FILE, or have it scrape kube-state-metrics."
                )
            refuse_several_clusters([labels for labels, _ in rows], cluster_labels)

    def _nodes(self) -> dict[str, RawNode]:
        """Returns every node, and not only those that advertise GPUs, since under DRA none does."""
        nodes: dict[str, RawNode] = defaultdict(RawNode)
        for row, _ in self._ask(f"group by (node) ({self.prometheus.select(ALLOCATABLE)})"):
            nodes[row["node"]] = RawNode()
        for row, amount in self._ask(f"{self.prometheus.select(ALLOCATABLE, of_gpus())} > 0"):
            nodes[row["node"]].offered[row["resource"]] = amount
        for row, amount in self._ask(f"{self.prometheus.select('kube_node_status_capacity', of_gpus())} > 0"):
            nodes[row["node"]].installed[row["resource"]] = amount
        for row in self._rows("kube_node_annotations"):
            nodes[row["node"]].annotations.by_key |= tags_of(row, "annotation_")
        for row in self._rows("kube_node_labels"):
            nodes[row["node"]].labels.by_key |= tags_of(row, "label_")
        return dict(nodes)

    def _may_have_gpus(self, nodes: dict[str, RawNode], pods: list[RawPod]) -> list[str]:
        """Returns the nodes that advertise GPUs or run a pod with some. Under DRA, which advertises none, it is all."""
        advertising = {name for name, node in nodes.items() if node.offered or node.installed}
        if not advertising or any(pod.claimed is None for pod in pods):
            return sorted(nodes)
        return sorted(advertising | {pod.node for pod in pods if pod.node})

    def _pods(self) -> list[RawPod]:
        """Returns the unfinished pods that ask for GPUs by a request, a DRA claim or an annotation."""
        requests = self._gpu_requests()
        with_claims = {_pod_name(row) for row in self._pod_rows("kube_pod_resourceclaim_info")}
        annotations = {_pod_name(row): Tags(tags_of(row, "annotation_")) for row in self._pod_rows(POD_ANNOTATIONS)}
        by_annotation = {name for name, tags in annotations.items() if asks_by_annotation(tags)}
        finished = {_pod_name(row) for row, is_so in self._pod_values("kube_pod_status_phase", FINISHED) if is_so}
        since = self._start_times()
        if requests and not since:
            raise GpuWasteError(
                "There is no Kubernetes API access, and Prometheus has no kube_pod_start_time, so nothing tells since "
                "when GPUs are held. Pass --kubeconfig FILE, or have it keep that metric."
            )

        info: dict[Name, Labels] = defaultdict(dict)
        for metric in (REQUESTS, "kube_pod_info", "kube_pod_nodeselectors"):
            for row in self._pod_rows(metric):
                info[_pod_name(row)] |= row
        metas = self._metas("Pod")
        owners = {_pod_name(row): owner_of(row) for row in self._pod_rows("kube_pod_owner") if owner_of(row)}

        pods = []
        for name in sorted((requests.keys() | with_claims | by_annotation) - finished):
            row = info[name]
            meta = metas.get(name) or Meta()
            meta.owner = owners.get(name) or _ref(row.get("created_by_kind"), row.get("created_by_name"))
            pods.append(
                RawPod(
                    *name,
                    uid=row.get("uid", ""),
                    meta=meta,
                    node=row.get("node"),
                    since=since.get(name, self.at),
                    requests=requests.get(name, {}),
                    claimed=None if name in with_claims else 0,
                    gpu_annotations=annotations.get(name) or Tags(),
                    node_selector=Tags(tags_of(row, "nodeselector_")),
                )
            )
        return pods

    def _start_times(self) -> dict[Name, float]:
        """Returns since when each pod has held or awaited its GPUs. Each metric here is better than the one before."""
        since = {}
        for metric in ("kube_pod_created", "kube_pod_start_time", "kube_pod_status_scheduled_time"):
            for row, time in sorted(self._pod_values(metric), key=lambda pair: pair[1]):
                since[_pod_name(row)] = time
        return since

    def _gpu_requests(self) -> dict[Name, dict[str, float]]:
        """Returns each pod's GPU requests as the scheduler counts them, by resource."""
        containers = self._requests_by_container("kube_pod_container")
        init_containers = self._requests_by_container("kube_pod_init_container")
        sidecar_rows = self._pod_rows("kube_pod_init_container_info", 'restart_policy="Always"')
        sidecars = {(_pod_name(row), row["container"]) for row in sidecar_rows}
        requests = {}
        for pod in containers.keys() | init_containers.keys():
            init = [InitContainer(asked, (pod, name) in sidecars) for name, asked in init_containers[pod].items()]
            requests[pod] = effective_requests(list(containers[pod].values()), init)
        return requests

    def _requests_by_container(self, prefix: str) -> dict[Name, dict[str, dict[str, float]]]:
        """Returns GPU amounts by pod, container and resource.

        Duplicate series, and a limit beside its equal request, overwrite each other and never add up.
        """
        pods: dict[Name, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for metric in (f"{prefix}_resource_limits", f"{prefix}_resource_requests"):
            for row, amount in self._ask(self.prometheus.select(metric, of_gpus())):
                pods[_pod_name(row)][row.get("container", "")][row["resource"]] = amount
        return pods

    def _owners(self) -> dict[ObjectKey, Meta]:
        """Returns every controller that kube-state-metrics exports."""
        owners = {}
        for kind in NAME_LABELS.keys() - {"Pod", "Namespace"}:
            for (namespace, name), meta in self._metas(kind).items():
                owners[namespace, kind, name] = meta
        for row in self._rows("kube_replicaset_owner"):
            # A ReplicaSet only copies its Deployment's annotations, so nothing is lost by not seeing them.
            owners[row["namespace"], "ReplicaSet", row["replicaset"]] = Meta(annotations=Tags(), owner=owner_of(row))
        for row in self._rows("kube_job_owner"):
            owners.setdefault((row["namespace"], "Job", row["job_name"]), Meta()).owner = owner_of(row)
        for row in self._rows("kube_statefulset_persistentvolumeclaim_retention_policy", 'when_scaled="Delete"'):
            owners.setdefault((row["namespace"], "StatefulSet", row["statefulset"]), Meta()).deletes_volumes = True
        return owners

    def _owning_pods(self, pods: list[RawPod]) -> dict[ObjectKey, Meta]:
        """Returns the pods that control some GPU pods, as a Spark driver does, each with its own controller."""
        names = {pod.meta.owner.name for pod in pods if pod.meta.owner and pod.meta.owner.kind == "Pod"}
        owners = {}
        for row, _ in samples_where(self.prometheus, self.at, "pod", sorted(names), "kube_pod_owner"):
            if owner := owner_of(row):
                owners[row["namespace"], "Pod", row["pod"]] = Meta(owner=owner)
        return owners

    def _metas(self, kind: str) -> dict[Name, Meta]:
        """Returns the labels of a kind's objects, and their annotations if a keep annotation would show among them."""
        rows_of = self._pod_rows if kind == "Pod" else self._rows
        metas: dict[Name, Meta] = defaultdict(Meta)
        for row in rows_of(f"kube_{kind.lower()}_labels"):
            metas[row["namespace"], row[NAME_LABELS[kind]]].labels.by_key |= tags_of(row, "label_")
        if self._shows_keep(kind):
            for row in rows_of(f"kube_{kind.lower()}_annotations"):
                meta = metas[row["namespace"], row[NAME_LABELS[kind]]]
                meta.annotations = meta.annotations or Tags()
                meta.annotations.by_key |= tags_of(row, "annotation_")
        return dict(metas)

    @property
    def _keep_is_exported(self) -> bool:
        """Whether the keep annotation is known to be on the allow-list for any kind."""
        return self.settings.keep_annotation_exported or bool(self._kinds_with_keep)

    def _shows_keep(self, kind: str) -> bool:
        """Whether a keep annotation on one kind would be exported.

        Since 2.10, only allow-listed kinds have annotation series at all, so one keep speaks for every kind that does.
        """
        if self.settings.keep_annotation_exported or kind in self._kinds_with_keep:
            return True
        return self._keep_is_exported and not self._exports_empty_annotation_series

    @cached_property
    def _kinds_with_keep(self) -> set[str]:
        """The kinds of which some object shows the keep annotation."""
        has_keep = f'annotation_{metric_label_name(KEEP)}!=""'
        return {kind for kind in NAME_LABELS if self._rows(f"kube_{kind.lower()}_annotations", has_keep)}

    @cached_property
    def _exports_empty_annotation_series(self) -> bool:
        """Whether this is a version before 2.10, which has annotation series even for kinds that are not allowed."""
        rows = self._rows("kube_node_annotations")
        return bool(rows) and not any(tags_of(row, "annotation_") for row in rows)

    def _pod_values(self, metric: str, *matchers: str) -> list[tuple[Labels, float]]:
        """Returns a metric's series for only the pods that want GPUs, since the others are most of a cluster."""
        names = sorted({name for _, name in self._wanting_gpus})
        rows = samples_where(self.prometheus, self.at, "pod", names, metric, *matchers)
        return [(row, value) for row, value in rows if _pod_name(row) in self._wanting_gpus]

    @cached_property
    def _wanting_gpus(self) -> set[Name]:
        select = self.prometheus.select
        wanting = [select(REQUESTS, of_gpus()), select(INIT_REQUESTS, of_gpus()), select("kube_pod_resourceclaim_info")]
        for allocator in ALLOCATORS:
            wanting += [
                select(POD_ANNOTATIONS, f'annotation_{metric_label_name(key)}!=""') for key in allocator.asked_by
            ]
        return {_pod_name(row) for row, _ in self._ask(f"group by (namespace,pod) ({' or '.join(wanting)})")}

    def _pod_rows(self, metric: str, *matchers: str) -> list[Labels]:
        return [labels for labels, _ in self._pod_values(metric, *matchers)]

    def _rows(self, metric: str, *matchers: str) -> list[Labels]:
        return [labels for labels, _ in self._ask(self.prometheus.select(metric, *matchers))]

    def _ask(self, query: str) -> list[tuple[Labels, float]]:
        return self.prometheus.instant(query, self.at)


def tags_of(row: Labels, prefix: str) -> dict[str, str]:
    """Returns the object's own labels or annotations from a series, where they have a prefix such as "label_"."""
    return {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}


def owner_of(row: Labels) -> Ref | None:
    """Returns the controller that a series such as kube_pod_owner names."""
    return _ref(row.get("owner_kind"), row.get("owner_name")) if row.get("owner_is_controller") == "true" else None


def _pod_name(row: Labels) -> Name:
    return row["namespace"], row["pod"]


def _ref(kind: str | None, name: str | None) -> Ref | None:
    return Ref(kind, name) if kind and name and kind != "<none>" else None
