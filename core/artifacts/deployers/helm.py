"""Helm, which lays a release's values over one another and over its chart's defaults.

Other deployers say which releases there are. A values file that none of them names counts as a release of its own,
since people also install charts by hand.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from core.actions.changes import Chart
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Deployer, Release
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import within
from core.artifacts.steps import Unfollowed
from core.model.base import replace
from core.model.trees import Keys, dig, list_at, mapping_at, text_at

# What people call the values that a folder's other files are laid over.
COMMON_VALUES = re.compile(r"(values[.-])?(values|common|base|defaults?|shared)([.-]values)?\.ya?ml")
NEVER_VALUES = re.compile(r"(^|/)(kustomization\.ya?ml$|\.github/)")


class Helm(Deployer):
    def values(self, words: tuple[str, ...]) -> list[SourceDefinition]:
        if words not in self._loose_by_words:
            self._loose_by_words[words] = list(self._loose_values(words))
        return [*self._declared_values, *self._loose_by_words[words]]

    @cached_property
    def _loose_by_words(self) -> dict[tuple[str, ...], list[SourceDefinition]]:
        return {}

    @cached_property
    def _releases(self) -> list[Release]:
        return [release for deployer in self.repository.deployers for release in deployer.releases()]

    @cached_property
    def _declared_values(self) -> list[SourceDefinition]:
        return [self._with_values(release) for release in self._releases]

    @cached_property
    def _uses(self) -> Counter[str]:
        """How many releases read each values file."""
        uses: Counter[str] = Counter()
        for release in self._releases:
            uses.update(layer for layer in release.layers if isinstance(layer, str))
            if release.chart_folder:
                uses[within(release.chart_folder, "values.yaml")] += 1
        return uses

    @cached_property
    def _unfollowed(self) -> dict[str, list[Unfollowed]]:
        """For each values file, the releases that read it through a tool that is not followed."""
        by_file: dict[str, list[Unfollowed]] = defaultdict(list)
        for deployer in self.repository.deployers:
            for path, unfollowed in deployer.unfollowed_values():
                by_file[path].append(unfollowed)
        return by_file

    @cached_property
    def _loose_files(self) -> dict[str, list[str]]:
        """The files that may be values and that nothing names, by folder."""
        used_charts = {release.chart_folder for release in self._releases}
        used_by_kustomize = self.repository.deployer(Kustomize).kustomizations.uses
        by_folder = defaultdict(list)
        for path in self.index.plain_yaml:
            folder = posixpath.dirname(path)
            is_used = self._uses[path] or used_by_kustomize[path] or folder in used_charts
            if not is_used and not NEVER_VALUES.search(path):
                by_folder[folder].append(path)
        return by_folder

    def _loose_values(self, words: Sequence[str]) -> Iterator[SourceDefinition]:
        """Yields each loose file in a folder that mentions any of some words.

        A file is taken to lie over its folder's common values, which are then no environment of their own.
        """
        for folder, paths in self._loose_files.items():
            if not any(word in self.index.texts[path] for path in paths for word in words):
                continue
            common = [path for path in paths if COMMON_VALUES.fullmatch(posixpath.basename(path))]
            overlays = [path for path in paths if path not in common and self._seems_to_override(path, common)]
            for path in paths:
                if overlays and path in common:
                    continue
                definition = SourceDefinition(
                    self.repository,
                    Layered({}, ()),
                    path,
                    name="",
                    namespace=None,
                    is_loose=True,
                    unfollowed=tuple(self._unfollowed[path]),
                )
                layers: list[str | Layered] = [*common, path] if path in overlays else [path]
                yield self._with_values(Release(definition, layers, folder if folder in self.index.charts else None))

    def _seems_to_override(self, path: str, common: Sequence[str]) -> bool:
        """Whether a file is named like values, or has a top-level key of its folder's common values."""
        if common and "values" in posixpath.basename(path):
            return True
        keys = mapping_at(self.index.load(path), 0).keys()
        return any(keys & mapping_at(self.index.load(other), 0).keys() for other in common)

    def _with_values(self, release: Release) -> SourceDefinition:
        """Returns a release's definition, with all of its layers merged."""
        definition = release.definition
        layers = self._layers_of(release)
        values = Layered({}, ())
        for layer in layers:
            if layer.spots:
                values = values.under(layer)
        for keys, value in release.parameters:
            values = values.with_value(keys, value)
        if definition.keys:  # values that lie inside an object stay there, so that an overlay can patch it
            values = _placed_in(definition.value, definition.keys, values)
        paths = (*definition.paths, *(spot.path for layer in layers for spot in layer.spots))
        return replace(definition, value=values, chart=self._chart_of(release), paths=paths)

    def _layers_of(self, release: Release) -> list[Layered]:
        """Loads a release's layers from its chart's defaults up, and marks those that are the release's alone."""
        sources = list(release.layers)
        defaults = None if release.chart_folder is None else within(release.chart_folder, "values.yaml")
        if defaults and defaults not in sources:
            sources.insert(0, defaults)

        def is_own_file(source: str | Layered) -> bool:
            if not isinstance(source, str):
                return False
            if release.definition.is_loose:
                return source == sources[-1] and len(self._unfollowed[source]) <= 1
            # A chart's defaults are the release's own only if it has no other values.
            return self._uses[source] <= 1 and (source != defaults or len(sources) == 1)

        layers = [self._file(source, is_own_file(source)) if isinstance(source, str) else source for source in sources]
        if release.room_for_values and not (sources and is_own_file(sources[-1])):
            layers.append(release.room_for_values)
        return layers

    def _file(self, path: str, own: bool) -> Layered:
        is_usable = path in self.index.texts and path not in self.index.skipped
        return Layered(mapping_at(self.index.load(path), 0), (Spot(path, (0,), own),) if is_usable else ())

    def _chart_of(self, release: Release) -> Chart:
        folder = release.chart_folder
        if folder is None or folder not in self.index.charts:
            return Chart((release.chart_name,) if release.chart_name else ())
        chart = dig(self.index.load(within(folder, "Chart.yaml")), 0)
        wrapped = {}
        for dependency in list_at(chart, "dependencies"):
            name = text_at(dependency, "alias") or text_at(dependency, "name")
            wrapped[name] = self._templates_in(within(folder, _folder_of_dependency(dependency)))
        return Chart((text_at(chart, "name"), *wrapped), self._templates_in(folder), wrapped)

    def _templates_in(self, folder: str) -> tuple[str, ...]:
        return tuple(self.index.templates.get(folder, ()))


def _placed_in(parent: Layered, keys: Keys, values: Layered) -> Layered:
    """Returns an object with other values at some keys, and all else as it was."""
    if not keys:
        return values
    child = parent.child(keys[0]) or Layered({}, ())
    return Layered.joined(parent.children() | {keys[0]: _placed_in(child, keys[1:], values)}, parent.spots)


def _folder_of_dependency(dependency: Any) -> str:
    """Returns where a wrapped chart would be, relative to the chart that wraps it."""
    repository = text_at(dependency, "repository")
    if repository.startswith("file://"):
        return repository.removeprefix("file://")
    return f"charts/{text_at(dependency, 'name')}"


DEPLOYER = Helm
