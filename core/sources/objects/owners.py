"""Reads the controllers above the GPU pods, whatever their kinds."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from core.sources.objects import manifests
from core.sources.objects.api_server import ApiServer, ForbiddenError
from core.sources.objects.types import Meta, RawPod, Ref

Metas = dict[tuple[str, str, str], Meta]
"""By namespace, kind and name."""


@dataclass
class OwnerReader:
    api: ApiServer
    notes: list[str]
    """It adds what it may not read."""
    forbidden: set[tuple[str, str]] = field(default_factory=set)
    kubeflow_namespaces: set[str] = field(default_factory=set)

    def read(self, pods: list[RawPod]) -> Metas:
        """Climbs a level at a time, with one paged listing for each kind on that level."""
        owners: Metas = {}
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
            self.forbidden.add((api_version.rpartition("/")[0], error.resource))
            self.notes.append(
                f"This account may not list {kind} objects ({api_version}), so keep annotations on them are "
                "invisible and nothing is proposed for their pods."
            )
            return {name: Meta() for name in names}
        return {name: found.get(name) or manifests.meta({"metadata": {}}) for name in names}


def _unread_parents(found: Metas, known: Metas) -> Iterator[tuple[str, Ref]]:
    for (namespace, _, _), meta in found.items():
        if meta.owner and (namespace, meta.owner.kind, meta.owner.name) not in known:
            yield namespace, meta.owner
