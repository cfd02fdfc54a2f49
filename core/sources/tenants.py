"""Whose a pod was. For one that has ended, only kube-state-metrics and our own memory can tell."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster.occupancy import Tenant
from core.model.cluster.scheduling import metric_label_name
from core.sources.inventory import InventoryBuilder
from core.sources.lineage import OWNERS, OwnerChain
from core.sources.memory import Memory
from core.sources.metrics.prometheus import Labels, Prometheus
from core.sources.metrics.promql import one_of
from core.sources.objects.from_state_metrics import owner_of, tags_of
from core.sources.objects.types import KEEP, Meta, RawPod, Tags


@dataclass(frozen=True)
class Tenants:
    prometheus: Prometheus
    census: InventoryBuilder
    start: float
    end: float
    memory: Memory
    _ended: dict[str, dict[str, Meta]] = field(default_factory=dict, init=False)

    def of(self, pod: str) -> Tenant:
        """`pod` is "namespace/pod"."""
        namespace, name = pod.split("/", 1)
        key = self._present.get(pod)
        if not key:
            meta = self._metas(namespace).get(name) or Meta()
            lineage = OwnerChain.of(RawPod(namespace, name, "", meta, None, 0, {}), self.census.objects)
            key = lineage.key
        if workload := self.census.inventory.workloads.get(key):
            team, category, is_kept = workload.team, workload.category, bool(workload.kept_by)
        else:
            team = self.memory.earlier.get(f"pod {pod}") or self._team_of_ended(lineage)
            category, is_kept = lineage.category, bool(lineage.kept_by)
        self.memory.noted[f"namespace {namespace}"] = usual = self._namespace_team(namespace)
        if team != usual:  # as on a shared hub
            self.memory.noted[f"pod {pod}"] = team
        return Tenant(workload=key, namespace=namespace, team=team, category=category, is_kept=is_kept)

    def _team_of_ended(self, lineage: OwnerChain) -> str:
        team, namespace = self.census.team_of(lineage), lineage.pod.namespace
        return self._namespace_team(namespace) if team == namespace else team

    def _namespace_team(self, name: str) -> str:
        if name in self.census.objects.namespaces:
            return self.census.namespace_team(name)
        return str(self.memory.earlier.get(f"namespace {name}") or self._past_namespace_teams.get(name, name))

    @cached_property
    def _present(self) -> dict[str, str]:
        workloads = self.census.inventory.workloads.values()
        return {f"{w.namespace}/{pod.name}": w.key for w in workloads for pod in w.pods}

    @cached_property
    def _team_label(self) -> str:
        return f"label_{metric_label_name(self.census.settings.team_label)}"

    @cached_property
    def _past_namespace_teams(self) -> dict[str, str]:
        rows = self._series("kube_namespace_labels", f'{self._team_label}!=""')
        return {row["namespace"]: row[self._team_label] for row in rows}

    def _metas(self, namespace: str) -> dict[str, Meta]:
        if namespace not in self._ended:
            where, metas = one_of("namespace", [namespace]), defaultdict[str, Meta](Meta)
            for row in self._series("kube_pod_owner", where, 'owner_is_controller="true"'):
                metas[row["pod"]].owner = owner_of(row)
            for row in self._series("kube_pod_labels", where, f'{self._team_label}!=""'):
                metas[row["pod"]].labels = Tags(tags_of(row, "label_"))
            for key in (KEEP, *(OWNERS if self.census.settings.user_teams else ())):
                for row in self._series("kube_pod_annotations", where, f'annotation_{metric_label_name(key)}!=""'):
                    metas[row["pod"]].annotations = Tags(tags_of(row, "annotation_"))
            self._ended[namespace] = metas
        return self._ended[namespace]

    def _series(self, metric: str, *matchers: str) -> list[Labels]:
        return self.prometheus.series(self.prometheus.select(metric, *matchers), self.start, self.end)
