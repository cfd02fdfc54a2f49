"""Looks definitions up for the actions, across all repositories."""

import fnmatch
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from core.actions.changes import Definition, Search
from core.actions.targets.charts import CHARTS, ChartKeys
from core.actions.targets.helm_values import component_of, is_listed_in
from core.actions.targets.node_groups import VARIABLE
from core.artifacts.definition import SourceDefinition, as_source
from core.artifacts.deployers.helm import Helm
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.formats.format import is_computed
from core.artifacts.repository import Repository
from core.artifacts.search.choose import Choice
from core.artifacts.search.hints import MENTIONS_GPUS, is_at, is_for_another_cluster, mentions_gpus, path_words
from core.artifacts.search.proof import doubt_about
from core.model.base import replace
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
    charts: Mapping[str, ChartKeys] = field(default_factory=dict)
    """The `charts` setting."""

    def objects(self, kind: str) -> list[Definition]:
        return [definition for repository in self._views for definition in repository.objects(kind)]

    def named(self, kind: str, name: str) -> list[Definition]:
        return [definition for repository in self._views for definition in repository.named(kind, name)]

    def values(self, *words: str) -> list[Definition]:
        return [definition for repository in self._views for definition in repository.values(words)]

    def known_chart(self, name: str) -> ChartKeys | None:
        return self.charts.get(name) or CHARTS.get(name)

    def only(self, candidates: Sequence[Definition], search: Search, guesses: Sequence[Definition] = ()) -> Definition:
        choice = Choice(search, self._views, self.cluster, self._pointer(search))
        return choice.among(list(map(as_source, candidates)), list(map(as_source, guesses)))

    def workload(self, workload: Workload) -> Definition:
        namesakes = {}
        for other in self.inventory.workloads.values():
            if other.kind == workload.kind and other.name == workload.name and other.namespace != workload.namespace:
                namesakes[other.namespace] = other.origin
        search = Search(f"source of {workload.label}", workload.label, workload.namespace, workload.origin, namesakes)

        manifests = [as_source(one) for one in self.named(workload.kind, workload.name) if _has_group_of(one, workload)]
        # A file with no namespace and no GPU could be for a namesake, which the inventory would not list.
        candidates = [one for one in manifests if one.namespace or MENTIONS_GPUS.search(str(one.content))]
        guesses = [one for one in manifests if one not in candidates]
        charts_with_it = {one.repository.index.chart_of_template.get(one.path) for one in candidates}
        for repository in self._views:
            for values in repository.deployer(Helm).releases_in(workload.namespace):
                if values.chart and values.chart.folder in charts_with_it - {None}:
                    continue  # its chart writes the object out plainly, which says more than its values do
                if _is_release_of(values, workload, has_a_manifest=bool(manifests)):
                    candidates.append(values)
                elif release := _generated_name_like(values, workload):
                    guesses.append(replace(values, name=release))
        if self._pointer(search) or all(doubt_about(one, search, self.cluster) for one in candidates):
            guesses += self._loose_values_like(workload, search)
        return self.only(candidates, search, guesses)

    def built_with(self, definition: Definition, kind: str, surely: bool = False) -> list[Definition]:
        """Returns the objects of a kind in the same build, and then those that may reach the same cluster.

        Those are the ones that only one environment has, unless that is plainly another than this one.
        """
        source = as_source(definition)
        objects = [as_source(other) for other in self.objects(kind)]
        found: list[Definition] = [other for other in objects if other.is_built_with(source)]

        environments = {source.top}
        if source.stages:
            chains = source.repository.deployer(Kustomize).graph.chains_applying(source.path)
            environments.update(chain[-1].path for chain in chains if chain)
        copies = Counter((other.namespace, other.name) for other in objects)
        for other in objects:
            if other in found or other.top in environments or copies[other.namespace, other.name] > 1:
                continue
            are_both_plain = not other.stages and not source.stages
            if (are_both_plain or not surely) and not is_for_another_cluster(other, self.cluster):
                found.append(other)
        return found

    @cached_property
    def _views(self) -> list[Repository]:
        """The repositories, each with the deployers that the cluster runs and that the others declare."""
        return [one.seen_with(self.inventory.platform.deployers, self.repositories) for one in self.repositories]

    def _loose_values_like(self, workload: Workload, search: Search) -> list[SourceDefinition]:
        """Returns the values that may be a workload's, going by names or by a hint. None of them is proved to be."""
        hints = list(filter(None, [self.pointers.get(search.name), workload.origin.source]))
        alike = []
        for values in map(as_source, self.values("eplica", "gpu", "GPU")):
            if values.namespace not in (None, workload.namespace):
                continue
            if values.name and workload.origin.is_from_helm:
                continue  # no hint can make another release's values this workload's
            if is_at(values, *hints):
                alike.append(values)
            elif values.is_loose and mentions_gpus(values):
                names = path_words(values)
                names.update(text_at(values.content, key) for key in ("nameOverride", "fullnameOverride"))
                names.update(values.chart.names if values.chart else ())
                if workload.name in names or workload.origin.release in names or is_listed_in(values, workload):
                    alike.append(values)
        return alike

    def _pointer(self, search: Search) -> str | None:
        """Returns the entry of the `sources` setting for what is sought, or else for its whole namespace."""
        return self.pointers.get(search.name) or self.pointers.get(f"{search.namespace}/*")


def _has_group_of(manifest: Definition, workload: Workload) -> bool:
    return workload.api_group in (None, text_at(manifest.content, "apiVersion").rpartition("/")[0])


def _is_release_of(values: SourceDefinition, workload: Workload, has_a_manifest: bool) -> bool:
    """Whether a declared release made a workload: by the marks of Helm or its deployer on it, or else by the names that
    it would give.
    """
    origin = workload.origin
    if origin.is_from_helm:
        return origin.release == values.name
    if origin.deployer and (origin.deployer, origin.release) == (values.deployer, values.name) and not has_a_manifest:
        return True
    # Argo CD puts the Application's name in the label in which charts put the release's.
    return origin.release in (None, values.name, values.deployer) and component_of(workload, values) is not None


def _generated_name_like(values: SourceDefinition, workload: Workload) -> str | None:
    """Returns a workload's release if some values may be for it, under a name that Git only has a part of."""
    release = workload.origin.release
    if release and is_computed(values.name) and fnmatch.fnmatchcase(release, VARIABLE.sub("*", values.name)):
        return release
    return None
