"""Builds every object of a commit as Kustomize would, once for each environment that gets it."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Deployer, Release
from core.artifacts.deployers.kustomize.build import ObjectBuild
from core.artifacts.deployers.kustomize.charts import inflated_release
from core.artifacts.deployers.kustomize.generators import generated_config_map
from core.artifacts.deployers.kustomize.graph import BuildGraph, Kustomizations
from core.artifacts.layers import Layered, Spot
from core.artifacts.steps import DeployerStep
from core.model.base import replace
from core.model.reasons import Reason, Wording
from core.model.trees import dig, list_at


class KustomizeNote(Wording):
    PASSED_OVER = "its deployer passes over {path}, since in a folder it reads only names that end in lower case"


class Kustomize(Deployer):
    @cached_property
    def kustomizations(self) -> Kustomizations:
        return Kustomizations(self.repository)

    @cached_property
    def graph(self) -> BuildGraph:
        steps = [step for deployer in self.repository.deployers for step in deployer.steps()]
        return BuildGraph(self.kustomizations, steps, self.repository.mentions)

    def objects(self, kind: str) -> list[SourceDefinition]:
        return self._objects_in(kind, self.index.paths_with(kind))

    def objects_like(self, kind: str, name: str) -> list[SourceDefinition]:
        if self._may_rename_freely:
            return self.objects(kind)
        return self._objects_in(kind, self.index.paths_naming(kind, name))

    def releases(self) -> Iterator[Release]:
        for folder, step in self.kustomizations.by_folder.items():
            for position in range(len(list_at(step.content, "helmCharts"))):
                for above in self.graph.chains_above(folder):
                    yield inflated_release(self.repository, self.graph, (step, *above), position)

    @cached_property
    def _may_rename_freely(self) -> bool:
        """Whether any patch may give an object a name that its own file does not have a part of."""
        return any("/metadata/name" in text.replace("/metadata/namespace", "") for text in self.index.texts.values())

    def _objects_in(self, kind: str, paths: Sequence[str]) -> list[SourceDefinition]:
        """Returns the objects of a kind from some files, and any that are generated. Each is built just once."""
        for path in paths:
            if (kind, path) not in self._built:
                self._built[kind, path] = self._run(self._written(kind, path))
        written = [definition for path in paths for definition in self._built[kind, path]]
        return [*written, *self._generated] if kind == "ConfigMap" else written

    @cached_property
    def _built(self) -> dict[tuple[str, str], list[SourceDefinition]]:
        return {}

    @cached_property
    def _generated(self) -> list[SourceDefinition]:
        return self._run(self._generated_config_maps())

    def _run(self, builds: Iterator[ObjectBuild]) -> list[SourceDefinition]:
        definitions = [build.run(self.repository) for build in builds]
        return [_unless_passed_over(definition) for definition in definitions if definition]

    def _written(self, kind: str, path: str) -> Iterator[ObjectBuild]:
        """Yields a build for each way in which each manifest of a kind in one file is applied."""
        for _, keys, content in self.index.documents(kind, [path]):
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


def _unless_passed_over(definition: SourceDefinition) -> SourceDefinition:
    """Rules out a file such as a.YAML that no kustomization lists. Argo CD and Flux do not pick it up by themselves."""
    suffix = definition.path.rpartition(".")[2]
    if suffix.islower() or not definition.stages or not isinstance(definition.chain[0], DeployerStep):
        return definition
    reason = Reason(KustomizeNote.PASSED_OVER, path=definition.path)
    return replace(definition, doubt=reason, shared_because=reason)
