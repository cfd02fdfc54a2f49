"""Reads objects from the API server. What it may not read becomes "unknown" and a note, never "absent"."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster.inventory import Kueue
from core.sources.metrics.dialect import EXPORTER_POD
from core.sources.objects import kueue, manifests, scheduling
from core.sources.objects.api_server import ApiServer, ForbiddenError, Json
from core.sources.objects.deployers import read_deployers
from core.sources.objects.owners import OwnerReader
from core.sources.objects.types import ClusterObjects, RawNode, limits_gpus

REQUIRED = ("/api/v1/nodes", "/api/v1/pods", "/api/v1/namespaces")
# The group of each, and what is lost if it may not be listed.
OPTIONAL = {
    "poddisruptionbudgets": ("policy", "no service is scaled to zero"),
    "horizontalpodautoscalers": ("autoscaling", "KEDA's targets are not recognised"),
    "resourceclaims": ("resource.k8s.io", "only DCGM tells which pods claim GPUs"),
    "workloads": ("kueue.x-k8s.io", "jobs queued in Kueue are not shown"),
    "localqueues": ("kueue.x-k8s.io", "only the repository tells which queues there are"),
    "clusterqueues": ("kueue.x-k8s.io", "only the repository tells which quotas there are"),
    "resourceflavors": ("kueue.x-k8s.io", "only the repository tells which flavors there are"),
    "applications": ("argoproj.io", "only the repository tells what Argo CD deploys from where"),
    "kustomizations": ("kustomize.toolkit.fluxcd.io", "only the repository tells what Flux deploys from where"),
    "helmreleases": ("helm.toolkit.fluxcd.io", "only the repository tells where a HelmRelease is written"),
    "gitrepositories": ("source.toolkit.fluxcd.io", "Flux's paths are looked for in every repository"),
    "resourcequotas": ("", "showback suggests no quota"),
    "nodepools": ("karpenter.sh", "fit cannot tell how far a pool may grow"),
}
# A scan has no use for these, so its report does not miss them.
FOR_THE_FLEET_VIEW = ("resourcequotas", "nodepools")
KUEUE = "kueue.x-k8s.io"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


def read_objects(api: ApiServer) -> ClusterObjects:
    return _ApiObjectReader(api).read()


@dataclass
class _ApiObjectReader:
    api: ApiServer
    notes: list[str] = field(default_factory=list)

    def read(self) -> ClusterObjects:
        nodes = {item["metadata"]["name"]: manifests.node(item) for item in self.api.list("/api/v1/nodes")}
        pods, exporter_nodes = [], {}
        for item in self.api.list("/api/v1/pods", fields=UNFINISHED):
            if re.fullmatch(EXPORTER_POD, name := item["metadata"]["name"]):
                exporter_nodes[name] = item["spec"].get("nodeName", "")
            if node := nodes.get(item["spec"].get("nodeName")):
                take_room(node, item)
            if pod := manifests.gpu_pod(item, self._claims if item["spec"].get("resourceClaims") else {}):
                pods.append(pod)
            elif node:
                node.suspects += manifests.suspects(item)
                node.pinned_by = node.pinned_by or manifests.pin_of(item)
                node.unevictable_pod = node.unevictable_pod or (
                    "/".join(manifests.identity(item)) if manifests.is_unevictable(item) else None
                )
        queued = self._optional("workloads")
        pods += [pod for item in queued or () for pod in kueue.queued_pods(item)]
        budgets = self._optional("poddisruptionbudgets")
        scalers = self._optional("horizontalpodautoscalers") or []
        namespaces, above = list(self.api.list("/api/v1/namespaces")), OwnerReader(self.api, self.notes)
        owners = above.read(pods)
        return ClusterObjects(
            from_api=True,
            nodes=nodes,
            pods=pods,
            namespaces={item["metadata"]["name"]: manifests.meta(item) for item in namespaces},
            owners=owners,
            exporter_nodes=exporter_nodes,
            budgets=None if budgets is None else [manifests.budget(item) for item in budgets],
            keda_targets={manifests.scale_target(item) for item in scalers if manifests.is_kedas(item)},
            hpa_targets=set(map(manifests.scale_target, scalers)),
            kueue=self._kueue(namespaces) if KUEUE in self._versions else None,
            kubeflow_namespaces=above.kubeflow_namespaces,
            deployers=read_deployers(owners.values(), lambda resource: self._optional(resource) or []),
            forbidden_owners=above.forbidden,
            workloads=[workload for item in queued or () for workload in kueue.workloads(item)],
            gpu_quotas=self._gpu_quotas(),
            pool_limits={p["metadata"]["name"]: scheduling.pool_limit(p) for p in self._optional("nodepools") or ()},
            notes=self.notes,
        )

    def _gpu_quotas(self) -> set[str] | None:
        if (quotas := self._optional("resourcequotas")) is None:
            return None
        return {q["metadata"]["namespace"] for q in quotas if any(map(limits_gpus, q["spec"].get("hard") or ()))}

    def _kueue(self, namespaces: list[Json]) -> Kueue:
        lists = {kind: self._optional(f"{kind.lower()}s") for kind in ("ResourceFlavor", "ClusterQueue", "LocalQueue")}
        objects = [
            {"kind": kind, "metadata": dict(zip(("namespace", "name"), manifests.identity(item), strict=True))}
            | {"spec": item.get("spec")}
            for kind, items in lists.items()
            for item in items or ()
        ]
        return Kueue(
            version=self._versions[KUEUE],
            objects=None if None in lists.values() else tuple(objects),
            namespace_labels={item["metadata"]["name"]: item["metadata"].get("labels") or {} for item in namespaces},
        )

    @cached_property
    def _versions(self) -> dict[str, str]:
        return self.api.preferred_versions()

    @cached_property
    def _claims(self) -> dict[tuple[str, str], float] | None:
        items = self._optional("resourceclaims")
        return None if items is None else {manifests.identity(item): manifests.claimed_cards(item) for item in items}

    def _optional(self, resource: str) -> list[Json] | None:
        group, loss = OPTIONAL[resource]
        root = f"/apis/{self._versions.get(group)}" if group else "/api/v1"
        try:
            return list(self.api.list(f"{root}/{resource}")) if group in ("", *self._versions) else []
        except ForbiddenError:
            if resource not in FOR_THE_FLEET_VIEW:
                self.notes.append(f"This account may not list {resource}.{group}, so {loss}.")
            return None


def take_room(node: RawNode, pod: Json) -> None:
    for resource, amount in scheduling.requested(pod["spec"]).items():
        node.requested[resource] += amount
        node.daemons[resource] += 0 if manifests.is_unevictable(pod) else amount
