"""Reads objects from kube-state-metrics, for when there is no API access.

Labels and annotations are only there if its allow-lists name them, so their absence proves nothing.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from core.model.cluster.inventory import Kueue
from core.model.cluster.scheduling import metric_label_name
from core.model.errors import GpuWasteError
from core.sources.metrics.clusters import refuse_several_clusters
from core.sources.metrics.dialect import EXPORTER_POD
from core.sources.metrics.gpu_requests import ALLOCATABLE, FINISHED, GPUS, INIT_REQUESTS, REQUESTS
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import matches
from core.sources.objects.state_scheduling import describe_nodes, describe_pods
from core.sources.objects.types import (
    KEEP,
    Budget,
    ClusterObjects,
    Meta,
    RawNode,
    RawPod,
    Ref,
    Tags,
    effective_requests,
    limits_gpus,
)
from core.sources.settings import SourceSettings

Name = tuple[str, str]

# The label that holds each kind's name.
NAME_LABELS = {
    "Pod": "pod",
    "Namespace": "namespace",
    "Deployment": "deployment",
    "StatefulSet": "statefulset",
    "DaemonSet": "daemonset",
    "Job": "job_name",
    "CronJob": "cronjob",
}
KEEP_INVISIBLE = (
    f"kube-state-metrics shows no {KEEP} annotation, so an opt-out could be invisible and nothing is proposed. "
    f"Pass --kubeconfig, or add {KEEP} to its --metric-annotations-allowlist and set keep_annotation_exported."
)
LABELS_INVISIBLE = (
    "kube-state-metrics exports no {0} labels, so {1}. Pass --kubeconfig, or extend its --metric-labels-allowlist."
)


def read_objects(
    prometheus: Prometheus, settings: SourceSettings, at: float, notes: Sequence[str] = ()
) -> ClusterObjects:
    return _StateMetricsReader(prometheus, settings, at).read(list(notes))


@dataclass
class _StateMetricsReader:
    prometheus: Prometheus
    settings: SourceSettings
    at: float

    def read(self, notes: list[str]) -> ClusterObjects:
        self._require_requests()
        nodes, pods = self._nodes(), self._pods()
        describe_nodes(nodes, pods, self.prometheus, self.at)
        describe_pods(pods, self._pod_values)
        namespaces = self._metas("Namespace")
        notes += [] if self._keep_exported else [KEEP_INVISIBLE]
        if not any(meta.labels.by_key for meta in namespaces.values()):
            notes.append(LABELS_INVISIBLE.format("namespace", "each namespace stands for a team"))
        if not any(node.labels.by_key for node in nodes.values()):
            notes.append(LABELS_INVISIBLE.format("node", "each GPU model stands for a node pool"))
        budgets = self._rows("kube_poddisruptionbudget_status_expected_pods")
        scalers = {
            (r["namespace"], r["scaletargetref_kind"], r["scaletargetref_name"]): r["horizontalpodautoscaler"]
            for r in self._rows("kube_horizontalpodautoscaler_info")
        }
        return ClusterObjects(
            from_api=False,
            nodes=nodes,
            pods=pods,
            namespaces={name: meta for (_, name), meta in namespaces.items()},
            owners=self._owners(),
            exporter_nodes={
                r["pod"]: r.get("node", "") for r in self._rows("kube_pod_info", matches("pod", [EXPORTER_POD]))
            },
            # Its selector is not exported, so a budget may cover any pod in its namespace.
            budgets=[Budget(r["namespace"], r["poddisruptionbudget"], lambda _: True) for r in budgets],
            keda_targets={target for target, name in scalers.items() if name.startswith("keda-hpa-")},
            hpa_targets=set(scalers),
            kueue=Kueue() if self._rows("kueue_pending_workloads") else None,
            keep_visible=self._keep_exported,
            gpu_quotas={r["namespace"] for r in self._rows("kube_resourcequota") if limits_gpus(r["resource"])},
            notes=notes,
        )

    def _require_requests(self) -> None:
        by = self.settings.cluster_labels
        for metric in (REQUESTS, ALLOCATABLE):
            rows = self._ask(f"count by ({','.join(by)}) ({self.prometheus.select(metric)})")
            if not rows:
                raise GpuWasteError(
                    f"There is no Kubernetes API access, and Prometheus has no {metric}, so nothing tells who "
                    "holds the GPUs. Pass --kubeconfig FILE, or have it scrape kube-state-metrics."
                )
            refuse_several_clusters([labels for labels, _ in rows], by)

    def _nodes(self) -> dict[str, RawNode]:
        nodes: dict[str, RawNode] = defaultdict(RawNode)
        for row, _ in self._ask(f"group by (node) ({self.prometheus.select(ALLOCATABLE)})"):
            nodes[row["node"]] = RawNode()  # under DRA a node advertises no GPU
        for row, amount in self._ask(f"{self.prometheus.select(ALLOCATABLE, GPUS)} > 0"):
            nodes[row["node"]].offered[row["resource"]] = amount
        for row in self._rows("kube_node_labels"):
            nodes[row["node"]].labels.by_key |= tags_of(row, "label_")
        return dict(nodes)

    def _pods(self) -> list[RawPod]:
        running, init = self._containers("kube_pod_container"), self._containers("kube_pod_init_container")
        sidecars = {
            (*_pod(r), r["container"])
            for r in self._pod_rows("kube_pod_init_container_info", 'restart_policy="Always"')
        }
        claiming = set(map(_pod, self._pod_rows("kube_pod_resourceclaim_info")))
        finished = {_pod(r) for r, on in self._pod_values("kube_pod_status_phase", FINISHED) if on}
        info: dict[Name, Labels] = defaultdict(dict)
        for metric in (REQUESTS, "kube_pod_info", "kube_pod_nodeselectors"):
            for row in self._pod_rows(metric):
                info[_pod(row)] |= row
        since = {
            _pod(row): value  # the later, better metric wins
            for metric in ("kube_pod_created", "kube_pod_start_time", "kube_pod_status_scheduled_time")
            for row, value in sorted(self._pod_values(metric), key=lambda pair: pair[1])
        }
        if (running or init) and not since:
            raise GpuWasteError(
                "There is no Kubernetes API access, and Prometheus has no kube_pod_start_time, so nothing tells since "
                "when GPUs are held. Pass --kubeconfig FILE, or have it keep that metric."
            )
        metas, owners = (
            self._metas("Pod"),
            {_pod(r): ref for r in self._pod_rows("kube_pod_owner") if (ref := owner_of(r))},
        )
        pods = []
        for name in sorted((running.keys() | init.keys() | claiming) - finished):
            row, meta = info[name], metas.get(name) or Meta()
            meta.owner = owners.get(name) or _ref(row.get("created_by_kind"), row.get("created_by_name"))
            starters = [(requests, (*name, container) in sidecars) for container, requests in init[name].items()]
            pods.append(
                RawPod(
                    *name,
                    uid=row.get("uid", ""),
                    meta=meta,
                    node=row.get("node"),
                    since=since.get(name, self.at),
                    requests=effective_requests(running[name].values(), starters),
                    claimed=None if name in claiming else 0,
                    node_selector=Tags(tags_of(row, "nodeselector_")),
                )
            )
        return pods

    def _containers(self, prefix: str) -> dict[Name, dict[str, dict[str, float]]]:
        """Duplicate series, and a limit beside its equal request, overwrite each other and never add up."""
        pods: dict[Name, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for metric in (f"{prefix}_resource_limits", f"{prefix}_resource_requests"):
            for row, amount in self._ask(self.prometheus.select(metric, GPUS)):
                pods[_pod(row)][row.get("container", "")][row["resource"]] = amount
        return pods

    def _owners(self) -> dict[tuple[str, str, str], Meta]:
        owners = {
            (namespace, kind, name): meta
            for kind in NAME_LABELS.keys() - {"Pod", "Namespace"}
            for (namespace, name), meta in self._metas(kind).items()
        }
        for row in self._rows("kube_replicaset_owner"):
            # A ReplicaSet only copies its Deployment's annotations.
            owners[row["namespace"], "ReplicaSet", row["replicaset"]] = Meta(annotations=Tags(), owner=owner_of(row))
        for row in self._rows("kube_job_owner"):
            owners.setdefault((row["namespace"], "Job", row["job_name"]), Meta()).owner = owner_of(row)
        for row in self._rows("kube_statefulset_persistentvolumeclaim_retention_policy", 'when_scaled="Delete"'):
            owners.setdefault((row["namespace"], "StatefulSet", row["statefulset"]), Meta()).deletes_volumes = True
        return owners

    def _metas(self, kind: str) -> dict[Name, Meta]:
        rows = self._pod_rows if kind == "Pod" else self._rows
        metas: dict[Name, Meta] = defaultdict(Meta)
        for row in rows(f"kube_{kind.lower()}_labels"):
            metas[row["namespace"], row[NAME_LABELS[kind]]].labels.by_key |= tags_of(row, "label_")
        for row in rows(f"kube_{kind.lower()}_annotations") if self._shows_keep(kind) else ():
            meta = metas[row["namespace"], row[NAME_LABELS[kind]]]
            meta.annotations = meta.annotations or Tags()
            meta.annotations.by_key |= tags_of(row, "annotation_")
        return dict(metas)

    @property
    def _keep_exported(self) -> bool:
        return self.settings.keep_annotation_exported or bool(self._kinds_with_keep)

    def _shows_keep(self, kind: str) -> bool:
        """Since 2.10, only allow-listed kinds have annotation series, so one keep speaks for all that do."""
        if self.settings.keep_annotation_exported or kind in self._kinds_with_keep:
            return True
        return self._keep_exported and not self._has_series_for_every_kind

    @cached_property
    def _kinds_with_keep(self) -> set[str]:
        has_keep = f'annotation_{metric_label_name(KEEP)}!=""'
        return {kind for kind in NAME_LABELS if self._rows(f"kube_{kind.lower()}_annotations", has_keep)}

    @cached_property
    def _has_series_for_every_kind(self) -> bool:
        rows = self._rows("kube_node_annotations")
        return bool(rows) and not any(tags_of(row, "annotation_") for row in rows)

    def _pod_values(self, metric: str, *matchers: str) -> list[tuple[Labels, float]]:
        """Only for pods that want GPUs, since the others are most of a cluster."""
        select = self.prometheus.select
        wanting = [select(REQUESTS, GPUS), select(INIT_REQUESTS, GPUS), select("kube_pod_resourceclaim_info")]
        return self._ask(f"{select(metric, *matchers)} and on (namespace,pod) ({' or '.join(wanting)})")

    def _pod_rows(self, metric: str, *matchers: str) -> list[Labels]:
        return [labels for labels, _ in self._pod_values(metric, *matchers)]

    def _rows(self, metric: str, *matchers: str) -> list[Labels]:
        return [labels for labels, _ in self._ask(self.prometheus.select(metric, *matchers))]

    def _ask(self, query: str) -> list[tuple[Labels, float]]:
        return self.prometheus.instant(query, self.at)


def _pod(row: Labels) -> Name:
    return row["namespace"], row["pod"]


def tags_of(row: Labels, prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): value for key, value in row.items() if key.startswith(prefix)}


def owner_of(row: Labels) -> Ref | None:
    return _ref(row.get("owner_kind"), row.get("owner_name")) if row.get("owner_is_controller") == "true" else None


def _ref(kind: str | None, name: str | None) -> Ref | None:
    return Ref(kind, name) if kind and name and kind != "<none>" else None
