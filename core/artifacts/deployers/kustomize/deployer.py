"""Builds every object of a commit as Kustomize would, once for each environment that gets it."""

from collections.abc import Iterator
from functools import cached_property

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Deployer
from core.artifacts.deployers.kustomize.build import ObjectBuild
from core.artifacts.deployers.kustomize.generators import generated_config_map
from core.artifacts.deployers.kustomize.graph import BuildGraph, Kustomizations
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import beside
from core.artifacts.steps import Unfollowed
from core.model.trees import dig, list_at, text_at


class Kustomize(Deployer):
    @cached_property
    def kustomizations(self) -> Kustomizations:
        return Kustomizations(self.index)

    @cached_property
    def graph(self) -> BuildGraph:
        steps = [step for deployer in self.repository.deployers for step in deployer.steps()]
        return BuildGraph(self.kustomizations, steps)

    def objects(self, kind: str) -> list[SourceDefinition]:
        if kind not in self._objects_by_kind:
            builds = list(self._written(kind))
            if kind == "ConfigMap":
                builds += self._generated_config_maps()
            definitions = [build.run(self.repository) for build in builds]
            self._objects_by_kind[kind] = [definition for definition in definitions if definition]
        return self._objects_by_kind[kind]

    def unfollowed_values(self) -> Iterator[tuple[str, Unfollowed]]:
        """Yields the values files of the charts that a kustomization inflates through `helmCharts`."""
        for step in self.kustomizations.by_folder.values():
            for chart in list_at(step.content, "helmCharts"):
                added = Unfollowed(step.path, str([dig(chart, "valuesInline"), dig(step.content, "replicas")]))
                for file in [text_at(chart, "valuesFile"), *list_at(chart, "additionalValuesFiles")]:
                    yield beside(step.path, str(file)), added

    @cached_property
    def _objects_by_kind(self) -> dict[str, list[SourceDefinition]]:
        return {}

    def _written(self, kind: str) -> Iterator[ObjectBuild]:
        """Yields a build for each way in which each manifest of a kind is applied."""
        for path, keys, content in self.index.documents(kind):
            for chain in self.graph.chains_applying(path):
                spot = Spot(path, keys, own=self.graph.serves_only(path, chain))
                yield ObjectBuild(self.graph, chain, path, Layered(content, (spot,)))

    def _generated_config_maps(self) -> Iterator[ObjectBuild]:
        """Yields a build for each way in which each generator that creates a ConfigMap is applied."""
        for folder, step in self.kustomizations.by_folder.items():
            for position, generator in enumerate(list_at(step.content, "configMapGenerator")):
                if dig(generator, "behavior") not in (None, "create"):
                    continue
                for above in self.graph.chains_above(folder):
                    chain = (step, *above)
                    own = self.graph.step_serves_only(step, chain)
                    value = generated_config_map(step, position, self.kustomizations, own, depth=0)
                    yield ObjectBuild(self.graph, chain, step.path, value, is_generated=True)
