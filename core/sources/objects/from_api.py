"""Reads objects from the API server. What it may not read becomes "unknown" and a note, never "absent"."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from core.model.cluster.focus import Focus
from core.model.cluster.inventory import Kueue
from core.model.cluster.keda import Keda, PrometheusAddress, prometheus_addresses
from core.model.reasons import Reason
from core.model.trees import mapping_at
from core.sources.allocators import limits_gpus
from core.sources.exporters import may_be_an_exporter
from core.sources.objects.api_server import ApiServer, ForbiddenError, ObjectLister
from core.sources.objects.focused_api import FocusedApi
from core.sources.objects.kueue import parse_kueue_workload, queued_pods
from core.sources.objects.manifests import (
    add_requests,
    belongs_to_keda,
    claimed_gpus,
    identity,
    note_pod_without_gpus,
    parse_budget,
    parse_gpu_pod,
    parse_meta,
    parse_node,
    scale_target,
)
from core.sources.objects.origins import read_deployers
from core.sources.objects.owners import OwnerReader
from core.sources.objects.platform import read_platform
from core.sources.objects.scaling import read_autoscalers
from core.sources.objects.scheduling import parse_pool_limit
from core.sources.objects.types import ClusterObjects, Json, RawNode, RawPod, Unseen

KUEUE_GROUP = "kueue.x-k8s.io"
KEDA_GROUP = "keda.sh"
UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"


class OptionalResource(NamedTuple):
    """A resource that a scan can do without."""

    group: str
    loss: str
    """What is lost if it may not be listed."""
    is_used_by_scans: bool = True


REQUIRED_RESOURCES = ("nodes", "pods", "namespaces")
OPTIONAL_RESOURCES = {
    "poddisruptionbudgets": OptionalResource("policy", "no service is scaled to zero"),
    "horizontalpodautoscalers": OptionalResource("autoscaling", "KEDA's targets are not recognised"),
    "resourceclaims": OptionalResource("resource.k8s.io", "only DCGM tells which pods claim GPUs"),
    "workloads": OptionalResource(KUEUE_GROUP, "jobs queued in Kueue are not shown"),
    "localqueues": OptionalResource(KUEUE_GROUP, "only the repository tells which queues there are"),
    "clusterqueues": OptionalResource(KUEUE_GROUP, "only the repository tells which quotas there are"),
    "resourceflavors": OptionalResource(KUEUE_GROUP, "only the repository tells which flavors there are"),
    "applications": OptionalResource("argoproj.io", "only the repository tells what Argo CD deploys from where"),
    "kustomizations": OptionalResource(
        "kustomize.toolkit.fluxcd.io", "only the repository tells what Flux deploys from where"
    ),
    "helmreleases": OptionalResource(
        "helm.toolkit.fluxcd.io", "only the repository tells where a HelmRelease is written"
    ),
    "gitrepositories": OptionalResource("source.toolkit.fluxcd.io", "Flux's paths are looked for in every repository"),
    "scaledobjects": OptionalResource(
        KEDA_GROUP, "only the repository tells where KEDA reaches Prometheus", is_used_by_scans=False
    ),
    "resourcequotas": OptionalResource("", "showback suggests no quota", is_used_by_scans=False),
    "nodepools": OptionalResource("karpenter.sh", "fit cannot tell how far a pool may grow", is_used_by_scans=False),
}


def read_objects(api: ApiServer) -> ClusterObjects:
    return _ApiObjectReader(api).read()


def read_part(api: ApiServer, pool_label: str | None, focus: Focus) -> ClusterObjects:
    return _ApiObjectReader(FocusedApi(api, focus, pool_label, UNFINISHED)).read()


def _keda(scaled_objects: list[Json]) -> Keda:
    addresses: list[PrometheusAddress] = []
    for scaled_object in scaled_objects:
        addresses += prometheus_addresses(scaled_object, scaled_object["metadata"]["namespace"])
    return Keda(addresses=tuple(addresses))


@dataclass
class _ApiObjectReader:
    api: ObjectLister
    notes: list[Reason] = field(default_factory=list)

    def read(self) -> ClusterObjects:
        nodes = {item["metadata"]["name"]: parse_node(item) for item in self.api.list("/api/v1/nodes")}
        pods, exporter_nodes = self._read_pods(nodes)
        kueue_workloads = self._list_optional("workloads") or []
        for workload in kueue_workloads:
            pods += queued_pods(workload)
        budgets = self._list_optional("poddisruptionbudgets")
        listed_autoscalers = self._list_optional("horizontalpodautoscalers")
        autoscalers = listed_autoscalers or []
        namespaces = list(self.api.list("/api/v1/namespaces"))
        owner_reader = OwnerReader(self.api, self.notes)
        owners = owner_reader.read(pods)
        list_once = cache(lambda resource: self._list_optional(resource) or [])
        return ClusterObjects(
            from_api=True,
            nodes=nodes,
            pods=pods,
            namespaces={item["metadata"]["name"]: parse_meta(item) for item in namespaces},
            owners=owners,
            exporter_nodes=exporter_nodes,
            budgets=None if budgets is None else [parse_budget(item) for item in budgets],
            keda_targets={scale_target(item) for item in autoscalers if belongs_to_keda(item)},
            hpa_targets={scale_target(item) for item in autoscalers},
            kueue=self._kueue(namespaces) if KUEUE_GROUP in self._versions else None,
            keda=_keda(list_once("scaledobjects")) if KEDA_GROUP in self._versions else None,
            autoscalers_are_seen=listed_autoscalers is not None,
            autoscalers=read_autoscalers(autoscalers, list_once("scaledobjects")),
            kubeflow_namespaces=owner_reader.kubeflow_namespaces,
            deployers=read_deployers(owners.values(), list_once),
            platform=read_platform(self.api, list_once, nodes),
            forbidden_owners=owner_reader.forbidden,
            kueue_workloads=list(filter(None, map(parse_kueue_workload, kueue_workloads))),
            gpu_quotas=self._namespaces_with_gpu_quotas(),
            pool_limits={
                pool["metadata"]["name"]: parse_pool_limit(pool) for pool in self._list_optional("nodepools") or ()
            },
            notes=self.notes,
        )

    def _read_pods(self, nodes: dict[str, RawNode]) -> tuple[list[RawPod], dict[str, str]]:
        """Returns the GPU pods, and the node of each pod that may be an exporter. Every pod is noted on its node."""
        gpu_pods = []
        exporter_nodes = {}
        for item in self.api.list("/api/v1/pods", fields=UNFINISHED):
            name = item["metadata"]["name"]
            node_name = item["spec"].get("nodeName", "")
            if may_be_an_exporter(name):
                exporter_nodes[name] = node_name
            pod = parse_gpu_pod(item, self._claims if item["spec"].get("resourceClaims") else {})
            if pod:
                gpu_pods.append(pod)
            if node_name in nodes:
                add_requests(nodes[node_name], item)
                if not pod:
                    note_pod_without_gpus(nodes[node_name], item)
        return gpu_pods, exporter_nodes

    def _namespaces_with_gpu_quotas(self) -> set[str] | None:
        quotas = self._list_optional("resourcequotas")
        if quotas is None:
            return None
        namespaces = set()
        for quota in quotas:
            if any(limits_gpus(key) for key in mapping_at(quota, "spec", "hard")):
                namespaces.add(quota["metadata"]["namespace"])
        return namespaces

    def _kueue(self, namespaces: list[Json]) -> Kueue:
        """Reads Kueue's flavors and queues. If any of them may not be listed, none is relied on."""
        objects = []
        is_whole = True
        for kind in ("ResourceFlavor", "ClusterQueue", "LocalQueue"):
            items = self._list_optional(f"{kind.lower()}s")
            is_whole = is_whole and items is not None
            for item in items or ():
                namespace, name = identity(item)
                metadata = {"namespace": namespace, "name": name}
                objects.append({"kind": kind, "metadata": metadata, "spec": item.get("spec")})
        return Kueue(
            version=self._versions[KUEUE_GROUP],
            objects=tuple(objects) if is_whole else None,
            namespace_labels={item["metadata"]["name"]: mapping_at(item, "metadata", "labels") for item in namespaces},
        )

    @cached_property
    def _versions(self) -> dict[str, str]:
        return self.api.preferred_versions()

    @cached_property
    def _claims(self) -> dict[tuple[str, str], float] | None:
        """The GPUs that each ResourceClaim gives each of its pods, or None if claims may not be listed."""
        items = self._list_optional("resourceclaims")
        return None if items is None else {identity(item): claimed_gpus(item) for item in items}

    def _list_optional(self, resource: str) -> list[Json] | None:
        """Lists a resource. The list is empty if it is not installed, and None, with a note, if it is forbidden."""
        optional = OPTIONAL_RESOURCES[resource]
        if optional.group and optional.group not in self._versions:
            return []
        root = f"/apis/{self._versions[optional.group]}" if optional.group else "/api/v1"
        try:
            return list(self.api.list(f"{root}/{resource}"))
        except ForbiddenError:
            if optional.is_used_by_scans:
                self.notes.append(Reason(Unseen.FORBIDDEN, resource=resource, group=optional.group, loss=optional.loss))
            return None
