"""Reads the controllers above the GPU pods, whatever their kinds."""

from collections import defaultdict
from dataclasses import dataclass, field

from core.model.reasons import Reason
from core.sources.objects.api_server import ForbiddenError, ObjectLister
from core.sources.objects.manifests import identity, parse_meta
from core.sources.objects.types import Meta, ObjectKey, RawPod, Ref, Tags, Unseen


@dataclass
class OwnerReader:
    api: ObjectLister
    notes: list[Reason]
    """The list to which it adds a note on each kind that it may not read."""
    forbidden: set[tuple[str, str]] = field(default_factory=set)
    """The group and resource of each such kind."""
    kubeflow_namespaces: set[str] = field(default_factory=set)
    """The namespaces in which it came across Kubeflow notebooks, stopped ones included."""

    def read(self, pods: list[RawPod]) -> dict[ObjectKey, Meta]:
        """Climbs from some pods to their topmost controllers, with one listing for each kind on each level."""
        owners: dict[ObjectKey, Meta] = {}
        level = {(pod.namespace, pod.meta.owner) for pod in pods if pod.meta.owner}
        while level:
            found = self._read_level(level)
            owners |= found
            level = set()
            for (namespace, _, _), meta in found.items():
                if meta.owner and (namespace, meta.owner.kind, meta.owner.name) not in owners:
                    level.add((namespace, meta.owner))
        return owners

    def _read_level(self, refs: set[tuple[str, Ref]]) -> dict[ObjectKey, Meta]:
        """Reads some owners, each given with its namespace."""
        names_by_kind: dict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
        for namespace, ref in refs:
            names_by_kind[ref.api_version or "", ref.kind].add((namespace, ref.name))
        found = {}
        for (api_version, kind), names in names_by_kind.items():
            for (namespace, name), meta in self._read_kind(api_version, kind, names).items():
                found[namespace, kind, name] = meta
        return found

    def _read_kind(self, api_version: str, kind: str, names: set[tuple[str, str]]) -> dict[tuple[str, str], Meta]:
        """Reads some owners of one kind. One that was deleted has no annotations, and a forbidden one unknown ones."""
        found = {name: Meta(annotations=Tags()) for name in names}
        try:
            path = self.api.path_of(api_version, kind)
            # Only a StatefulSet's spec matters, for what becomes of its volumes.
            items = self.api.list(path, metadata_only=kind != "StatefulSet") if path else ()
            for item in items:
                namespace, name = identity(item)
                if (namespace, name) in names:
                    found[namespace, name] = parse_meta(item)
                if kind == "Notebook":
                    self.kubeflow_namespaces.add(namespace)
        except ForbiddenError as error:
            self.forbidden.add((api_version.rpartition("/")[0], error.resource))
            self.notes.append(Reason(Unseen.FORBIDDEN_OWNERS, kind=kind, api_version=api_version))
            return {name: Meta() for name in names}
        return found
