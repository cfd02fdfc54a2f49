"""Says whom a pod is billed to. For one that has ended, only kube-state-metrics and earlier runs can tell."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster.inventory import Workload
from core.model.cluster.occupancy import Tenant
from core.model.cluster.selectors import metric_label_name
from core.sources.billing.remembered import RememberedFacts
from core.sources.inventory import InventoryBuilder
from core.sources.objects.from_state_metrics import owner_of, tags_of
from core.sources.objects.types import KEEP, Meta, RawPod, Tags
from core.sources.owner_chain import USER_ANNOTATIONS, OwnerChain
from core.sources.store.prometheus import Labels, Prometheus
from core.sources.store.promql import one_of


@dataclass(frozen=True)
class Tenants:
    prometheus: Prometheus
    builder: InventoryBuilder
    start: float
    end: float
    remembered: RememberedFacts
    _recorded: dict[str, dict[str, Meta]] = field(default_factory=dict, init=False)

    def of(self, pod: str) -> Tenant:
        """Returns the tenant of a "namespace/pod", and notes its team for when the pod or the namespace has gone."""
        namespace = pod.partition("/")[0]
        workload = self._present.get(pod)
        tenant = _tenant_of(workload) if workload else self._of_ended_pod(pod)

        namespace_team = self._namespace_team(namespace)
        self.remembered.noted[f"namespace {namespace}"] = namespace_team
        if tenant.team != namespace_team:  # as on a shared hub
            self.remembered.noted[f"pod {pod}"] = tenant.team
        return tenant

    def _of_ended_pod(self, pod: str) -> Tenant:
        namespace, name = pod.split("/", 1)
        meta = self._recorded_pods(namespace).get(name) or Meta()
        raw = RawPod(namespace, name, uid="", meta=meta, node=None, since=0, requests={})
        chain = OwnerChain.of(raw, self.builder.objects, self.builder.notebooks)
        if workload := self.builder.inventory.workloads.get(chain.key):
            return _tenant_of(workload)

        team = self.remembered.earlier.get(f"pod {pod}")
        if not team:
            team = self.builder.teams.of_pod(chain)
            if team == namespace:  # no label says more now, but the namespace may have had one
                team = self._namespace_team(namespace)
        return Tenant(
            workload=chain.key, namespace=namespace, team=team, category=chain.category, is_kept=bool(chain.kept_by)
        )

    def _namespace_team(self, namespace: str) -> str:
        """Returns the team of a namespace, even if it has been deleted."""
        if namespace in self.builder.objects.namespaces:
            return self.builder.teams.of_namespace(namespace)
        remembered = self.remembered.earlier.get(f"namespace {namespace}")
        return str(remembered or self._recorded_namespace_teams.get(namespace, namespace))

    @cached_property
    def _present(self) -> dict[str, Workload]:
        """The workload of each "namespace/pod" that holds GPUs now."""
        workloads = self.builder.inventory.workloads.values()
        return {f"{workload.namespace}/{pod.name}": workload for workload in workloads for pod in workload.pods}

    @cached_property
    def _team_label(self) -> str:
        """The team label, as kube-state-metrics names it."""
        return f"label_{metric_label_name(self.builder.settings.team_label)}"

    @cached_property
    def _recorded_namespace_teams(self) -> dict[str, str]:
        rows = self._series("kube_namespace_labels", f'{self._team_label}!=""')
        return {row["namespace"]: row[self._team_label] for row in rows}

    def _recorded_pods(self, namespace: str) -> dict[str, Meta]:
        """Returns what kube-state-metrics recorded of a namespace's pods: owner, team, keep annotation and user."""
        if namespace in self._recorded:
            return self._recorded[namespace]
        in_namespace = one_of("namespace", [namespace])
        metas: dict[str, Meta] = defaultdict(Meta)
        for row in self._series("kube_pod_owner", in_namespace, 'owner_is_controller="true"'):
            metas[row["pod"]].owner = owner_of(row)
        for row in self._series("kube_pod_labels", in_namespace, f'{self._team_label}!=""'):
            metas[row["pod"]].labels = Tags(tags_of(row, "label_"))
        for key in (KEEP, *USER_ANNOTATIONS) if self.builder.settings.user_teams else (KEEP,):
            for row in self._series("kube_pod_annotations", in_namespace, f'annotation_{metric_label_name(key)}!=""'):
                metas[row["pod"]].annotations = Tags(tags_of(row, "annotation_"))
        self._recorded[namespace] = metas
        return metas

    def _series(self, metric: str, *matchers: str) -> list[Labels]:
        return self.prometheus.series(self.prometheus.select(metric, *matchers), self.start, self.end)


def _tenant_of(workload: Workload) -> Tenant:
    return Tenant(
        workload=workload.key,
        namespace=workload.namespace,
        team=workload.team,
        category=workload.category,
        is_kept=bool(workload.kept_by),
    )
