"""Reads objects from the API server. What it may not read becomes "unknown" and a note, never "absent"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster import Kueue
from core.sources.metrics.dialect import EXPORTER_POD
from core.sources.objects import manifests, scheduling
from core.sources.objects.api_server import ApiServer, ForbiddenError, Json
from core.sources.objects.deployers import read_deployers
from core.sources.objects.types import Meta, Objects, RawNode, RawPod, Ref, limits_gpus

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


def read_objects(api: ApiServer) -> Objects:
    return _Reader(api).read()


@dataclass
class _Reader:
    api: ApiServer
    notes: list[str] = field(default_factory=list)
    forbidden_owners: set[tuple[str, str]] = field(default_factory=set)
    kubeflow_namespaces: set[str] = field(default_factory=set)

    def read(self) -> Objects:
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
                node.lodger = node.lodger or ("/".join(manifests.identity(item)) if manifests.is_lodger(item) else None)
        queued = self._optional("workloads")
        pods += [pod for item in queued or () for pod in manifests.queued_pods(item)]
        budgets = self._optional("poddisruptionbudgets")
        scalers = self._optional("horizontalpodautoscalers") or []
        namespaces, owners = list(self.api.list("/api/v1/namespaces")), self._owners(pods)
        return Objects(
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
            kubeflow_namespaces=self.kubeflow_namespaces,
            deployers=read_deployers(owners.values(), lambda resource: self._optional(resource) or []),
            forbidden_owners=self.forbidden_owners,
            workloads=[workload for item in queued or () for workload in manifests.workloads(item)],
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

    def _owners(self, pods: list[RawPod]) -> dict[tuple[str, str, str], Meta]:
        """Climbs a level at a time, with one paged listing for each kind on that level."""
        owners: dict[tuple[str, str, str], Meta] = {}
        level = {(pod.namespace, pod.meta.owner) for pod in pods if pod.meta.owner}
        while level:
            by_kind: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
            for namespace, ref in level:
                by_kind[ref.api_version or "", ref.kind].add((namespace, ref.name))
            found = {
                (namespace, kind, name): meta
                for (api_version, kind), names in by_kind.items()
                for (namespace, name), meta in self._of_kind(api_version, kind, names).items()
            }
            owners |= found
            level = set(_unread_parents(found, owners))
        return owners

    def _of_kind(self, api_version: str, kind: str, names: set[tuple[str, str]]) -> dict[tuple[str, str], Meta]:
        """An owner that was deleted has no annotations; one that may not be read has unknown ones."""
        found = {}
        try:
            path = self.api.path_of(api_version, kind)
            # Only a StatefulSet's spec matters, for what becomes of its volumes.
            items = self.api.list(path, metadata_only=kind != "StatefulSet") if path else ()
            for item in items:
                if (key := manifests.identity(item)) in names:
                    found[key] = manifests.meta(item)
                self.kubeflow_namespaces.update([key[0]] * (kind == "Notebook"))  # a stopped one has no pod
        except ForbiddenError as error:
            self.forbidden_owners.add((api_version.rpartition("/")[0], error.resource))
            self.notes.append(
                f"This account may not list {kind} objects ({api_version}), so keep annotations on them are "
                "invisible and nothing is proposed for their pods."
            )
            return {name: Meta() for name in names}
        return {name: found.get(name) or manifests.meta({"metadata": {}}) for name in names}


def take_room(node: RawNode, pod: Json) -> None:
    for resource, amount in scheduling.requested(pod["spec"]).items():
        node.requested[resource] += amount
        node.daemons[resource] += 0 if manifests.is_lodger(pod) else amount


def _unread_parents(
    found: dict[tuple[str, str, str], Meta], known: dict[tuple[str, str, str], Meta]
) -> Iterator[tuple[str, Ref]]:
    for (namespace, _, _), meta in found.items():
        if meta.owner and (namespace, meta.owner.kind, meta.owner.name) not in known:
            yield namespace, meta.owner
