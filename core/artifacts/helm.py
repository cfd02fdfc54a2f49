"""Helm values as each release gets them, laid over one another. A file that no release names counts as one."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

from core.actions.changes import Chart
from core.artifacts.builds import Builds
from core.artifacts.definition import SourceDefinition
from core.artifacts.index import Index, within
from core.artifacts.kustomize import BuiltObjects
from core.artifacts.layers import Layered, Spot
from core.artifacts.releases import Release, releases_in
from core.artifacts.unmodelled import Unmodelled
from core.model.trees import dig, list_at, mapping_at, text_at

# What people call the values that a folder's other files are laid over.
COMMON = re.compile(r"(values[.-])?(values|common|base|defaults?|shared)([.-]values)?\.ya?ml")


@dataclass
class Releases:
    objects: BuiltObjects
    _loose: dict[tuple[str, ...], list[SourceDefinition]] = field(default_factory=dict)

    @property
    def builds(self) -> Builds:
        return self.objects.builds

    @property
    def index(self) -> Index:
        return self.builds.index

    @cached_property
    def unmodelled(self) -> Unmodelled:
        return Unmodelled(self.builds)

    @cached_property
    def deployed(self) -> list[SourceDefinition]:
        return [self._valued(release) for release in self._releases]

    def loose(self, words: tuple[str, ...]) -> list[SourceDefinition]:
        if words not in self._loose:
            self._loose[words] = list(self._find_loose(words))
        return self._loose[words]

    def _find_loose(self, words: Sequence[str]) -> Iterator[SourceDefinition]:
        """Each is taken to lie over its folder's common files, which are then no environment of their own."""
        folders: dict[str, list[str]] = defaultdict(list)
        for path in self._loose_paths:
            folders[posixpath.dirname(path)].append(path)
        for folder, paths in folders.items():
            if not any(word in self.index.texts[path] for path in paths for word in words):
                continue
            common = [path for path in paths if COMMON.fullmatch(posixpath.basename(path))]
            layered = [path for path in paths if path not in common and self._shares_keys(path, common)]
            for path in (path for path in paths if not (layered and path in common)):
                chart = folder if folder in self.index.charts else None
                defined = SourceDefinition(self.builds, Layered({}, ()), path, "", None, is_loose=True)
                defined = replace(defined, unfollowed=tuple(self.unmodelled.releases.get(path, ())))
                yield self._valued(Release(defined, [*(common if path in layered else ()), path], chart))

    def _shares_keys(self, path: str, common: Sequence[str]) -> bool:
        keys = mapping_at(self.index.load(path), 0).keys()
        named_alike = bool(common) and "values" in posixpath.basename(path)
        return named_alike or any(keys & mapping_at(self.index.load(other), 0).keys() for other in common)

    @cached_property
    def _loose_paths(self) -> list[str]:
        charts = {release.chart_folder for release in self._releases}
        return [
            path
            for path in self.index.kindless
            if not (self._uses[path] or self.builds.uses[path] or posixpath.dirname(path) in charts)
            and not re.search(r"(^|/)(kustomization\.ya?ml$|\.github/)", path)
        ]

    @cached_property
    def _releases(self) -> list[Release]:
        return releases_in(self.objects)

    @cached_property
    def _uses(self) -> Counter[str]:
        uses = Counter(layer for release in self._releases for layer in release.layers if isinstance(layer, str))
        return uses + Counter(f"{r.chart_folder}/values.yaml".lstrip("/") for r in self._releases if r.chart_folder)

    def _valued(self, release: Release) -> SourceDefinition:
        defined, folder = release.defined, release.chart_folder
        defaults = [] if folder is None else [within(folder, "values.yaml")]
        layers = [*(path for path in defaults if path not in release.layers), *release.layers]
        # A chart's own values are the release's only if there are no others.
        own = [isinstance(layer, str) and self._is_own(layer, layers, defaults, defined.is_loose) for layer in layers]
        values = [self._file(x, mine) if isinstance(x, str) else x for x, mine in zip(layers, own, strict=True)]
        if release.inline and not (own and own[-1]):
            values.append(release.inline)
        merged = reduce(Layered.under, (value for value in values if value.spots), Layered({}, ()))
        for keys, value in release.parameters:
            merged = merged.with_value(keys, value)
        # Flux's stay in their object, which an overlay can patch.
        if defined.keys and (spec := defined.value.find("spec")):
            spec = Layered.joined(spec.children() | {"values": merged}, spec.spots)
            merged = Layered.joined(defined.value.children() | {"spec": spec}, defined.value.spots)
        paths = (*defined.paths, *(spot.path for value in values for spot in value.spots))
        return replace(defined, value=merged, chart=self._chart(release), paths=paths)

    def _is_own(self, path: str, layers: Sequence[str | Layered], defaults: Sequence[str], is_loose: bool) -> bool:
        if is_loose:
            return path == layers[-1] and len(self.unmodelled.releases.get(path, ())) <= 1
        return self._uses[path] <= 1 and not (path in defaults and len(layers) > 1)

    def _file(self, path: str, own: bool) -> Layered:
        spots = (Spot(path, (0,), own),) if path in self.index.texts and path not in self.index.skipped else ()
        return Layered(mapping_at(self.index.load(path), 0), spots)

    def _chart(self, release: Release) -> Chart:
        if release.chart_folder is None or release.chart_folder not in self.index.charts:
            return Chart((release.chart_name,) if release.chart_name else ())
        file = within(release.chart_folder, "Chart.yaml")
        chart = dig(self.index.load(file), 0)
        wrapped = {
            text_at(one, "alias") or text_at(one, "name"): self._templates(release.chart_folder, _home_of(one))
            for one in list_at(chart, "dependencies")
        }
        return Chart((text_at(chart, "name"), *wrapped), self._templates(release.chart_folder, "."), wrapped)

    def _templates(self, folder: str, relative: str) -> tuple[str, ...]:
        return tuple(self.index.templates.get(within(folder, relative), ()))


def _home_of(dependency: Any) -> str:
    repository = text_at(dependency, "repository")
    return repository[len("file://") :] if repository.startswith("file://") else f"charts/{text_at(dependency, 'name')}"
