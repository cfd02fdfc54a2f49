"""Lists only the objects that bear on one part of a cluster. The rest is simply not there for whoever reads this."""

from collections.abc import Iterable, Iterator

from core.model.cluster.focus import Focus
from core.model.cluster.kinds import KINDS, WorkloadClass
from core.model.trees import mapping_at
from core.sources.hardware import pool_named
from core.sources.objects.api_server import ApiServer
from core.sources.objects.manifests import identity
from core.sources.objects.types import Json, Tags

NODES = "/api/v1/nodes"
PODS = "/api/v1/pods"
# These tell where workloads are defined or what serves them, from whichever namespace, or else have none.
LISTED_WHOLE = frozenset(
    {
        "applications",
        "clusterqueues",
        "configmaps",
        "gitrepositories",
        "helmreleases",
        "kustomizations",
        "namespaces",
        "nodepools",
        "resourceflavors",
        "scaledobjects",
    }
)
# For more namespaces or nodes than this, one long list is quicker than a short one for each.
MOST_SHORT_LISTS = 40


class FocusedApi:
    """An API server that seems to have only some namespaces' objects, some pools, and the nodes that those need."""

    def __init__(self, whole: ApiServer, focus: Focus, pool_label: str | None, pod_fields: str) -> None:
        self._whole = whole
        self._namespaces = set(focus.namespaces)
        if focus.has_kubeflow:
            self._namespaces.update(self._kubeflow_namespaces())

        self._nodes = {}
        for node in whole.list(NODES) if focus.pools else ():
            if pool_named(Tags(mapping_at(node, "metadata", "labels")), pool_label) in focus.pools:
                self._nodes[node["metadata"]["name"]] = node
        pods = [*self._in_namespaces(PODS, fields=pod_fields), *self._on_nodes(self._nodes, pod_fields)]
        self._pods = {identity(pod): pod for pod in pods}
        # Those pods' owners and budgets are needed too.
        self._namespaces.update(namespace for namespace, _ in self._pods)
        further = {pod["spec"].get("nodeName") for pod in pods} - {None} - self._nodes.keys()
        self._nodes |= {node["metadata"]["name"]: node for node in self._having(NODES, "metadata.name", further)}

    def list(self, path: str, *, metadata_only: bool = False, fields: str = "") -> Iterator[Json]:
        if path == NODES:
            return iter(self._nodes.values())
        if path == PODS:
            return iter(self._pods.values())
        if path.rpartition("/")[2] in LISTED_WHOLE:
            return self._whole.list(path, metadata_only=metadata_only, fields=fields)
        return self._in_namespaces(path, metadata_only, fields)

    def path_of(self, api_version: str, kind: str) -> str | None:
        return self._whole.path_of(api_version, kind)

    def preferred_versions(self) -> dict[str, str]:
        return self._whole.preferred_versions()

    def _kubeflow_namespaces(self) -> Iterator[str]:
        versions = self._whole.preferred_versions()
        for kind in KINDS:
            if kind.category is WorkloadClass.NOTEBOOK and kind.group in versions:
                path = self._whole.path_of(versions[kind.group], kind.name)
                notebooks = self._whole.list(path, metadata_only=True) if path else ()
                yield from (identity(notebook)[0] for notebook in notebooks)

    def _in_namespaces(self, path: str, metadata_only: bool = False, fields: str = "") -> Iterator[Json]:
        if len(self._namespaces) > MOST_SHORT_LISTS:
            items = self._whole.list(path, metadata_only=metadata_only, fields=fields)
            yield from (item for item in items if identity(item)[0] in self._namespaces)
            return
        root, _, resource = path.rpartition("/")
        for namespace in sorted(self._namespaces):
            yield from self._whole.list(
                f"{root}/namespaces/{namespace}/{resource}", metadata_only=metadata_only, fields=fields
            )

    def _on_nodes(self, nodes: Iterable[str], fields: str) -> Iterator[Json]:
        return self._having(PODS, "spec.nodeName", set(nodes), fields)

    def _having(self, path: str, field: str, values: set[str], fields: str = "") -> Iterator[Json]:
        """Yields the objects in which a field has one of some values."""
        if len(values) > MOST_SHORT_LISTS:
            section, key = field.split(".")
            yield from (item for item in self._whole.list(path, fields=fields) if item[section].get(key) in values)
            return
        for value in sorted(values):
            yield from self._whole.list(path, fields=",".join(filter(None, [f"{field}={value}", fields])))
