"""Looks definitions up for the actions, across all repositories."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.actions.changes import Definition, Search
from core.actions.targets.gpus import gpu_resource_of
from core.actions.targets.helm_values import component_of
from core.artifacts.choose import Choice
from core.artifacts.definition import SourceDefinition, as_source
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.hints import is_at, is_for_another_cluster, path_words
from core.artifacts.repository import Repository
from core.model.cluster.inventory import Inventory, Workload
from core.model.trees import text_at


@dataclass(frozen=True)
class Finder:
    """The `DefinitionFinder` that actions are given."""

    repositories: Sequence[Repository]
    inventory: Inventory
    cluster: str
    pointers: Mapping[str, str]
    """The `sources` setting."""

    def objects(self, kind: str) -> list[Definition]:
        return [definition for repository in self.repositories for definition in repository.objects(kind)]

    def values(self, *words: str) -> list[Definition]:
        return [definition for repository in self.repositories for definition in repository.values(words)]

    def only(self, candidates: Sequence[Definition], search: Search) -> Definition:
        choice = Choice(search, self.repositories, self.cluster, self._pointer(search))
        return choice.among([as_source(candidate) for candidate in candidates])

    def workload(self, workload: Workload) -> Definition:
        namesakes = {}
        for other in self.inventory.workloads.values():
            if other.kind == workload.kind and other.name == workload.name and other.namespace != workload.namespace:
                namesakes[other.namespace] = other.origin
        search = Search(f"source of {workload.label}", workload.label, workload.namespace, workload.origin, namesakes)

        gpu_prefix = gpu_resource_of(workload, self.inventory).partition("/")[0] + "/"
        candidates = [manifest for manifest in self.objects(workload.kind) if _is_manifest_of(manifest, workload)]
        for values in self.values("replica", gpu_prefix):
            if self._may_be_release_of(as_source(values), workload, search):
                candidates.append(values)
        # A file with no namespace and no GPU could be for a namesake, which the inventory would not list.
        return self.only([one for one in candidates if one.namespace or gpu_prefix in str(one.content)], search)

    def built_with(self, definition: Definition, kind: str, surely: bool = False) -> list[Definition]:
        """Returns the objects of a kind in the same build, and then those that may reach the same cluster.

        Those are the ones that only one environment has, unless that is plainly another than this one.
        """
        source = as_source(definition)
        objects = [as_source(other) for other in self.objects(kind)]
        found: list[Definition] = [other for other in objects if other.top == source.top]

        environments = {source.top}
        if source.stages:
            chains = source.repository.deployer(Kustomize).graph.chains_applying(source.path)
            environments.update(chain[-1].path for chain in chains if chain)
        copies = Counter((other.namespace, other.name) for other in objects)
        for other in objects:
            if other.top in environments or copies[other.namespace, other.name] > 1:
                continue
            are_both_plain = not other.stages and not source.stages
            if (are_both_plain or not surely) and not is_for_another_cluster(other, self.cluster):
                found.append(other)
        return found

    def _may_be_release_of(self, values: SourceDefinition, workload: Workload, search: Search) -> bool:
        """Whether some values may be those of the release that made a workload, going by names."""
        if not values.is_loose:
            is_its_release = workload.origin.release in (None, values.name, values.deployer)
            return is_its_release and component_of(workload, values) is not None
        pointer = self._pointer(search)
        if pointer and is_at(values, pointer):
            return True
        names = path_words(values)
        names.update(text_at(values.content, key) for key in ("nameOverride", "fullnameOverride"))
        names.update(values.chart.names if values.chart else ())
        return workload.name in names or workload.origin.release in names

    def _pointer(self, search: Search) -> str | None:
        """Returns the entry of the `sources` setting for what is sought, or else for its whole namespace."""
        return self.pointers.get(search.name) or self.pointers.get(f"{search.namespace}/*")


def _is_manifest_of(manifest: Definition, workload: Workload) -> bool:
    group = text_at(manifest.content, "apiVersion").rpartition("/")[0]
    return manifest.name == workload.name and workload.api_group in (None, group)
