"""Helm values as each release gets them: from Flux, from Argo CD, or from files that nothing here names."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

from core.actions.changes import Chart
from core.artifacts.builds import Builds, argo_overrides, ignores, pinned, sources_of, suspended
from core.artifacts.definition import Defined
from core.artifacts.index import Index, within
from core.artifacts.kustomize import Objects
from core.artifacts.layers import Layered, Spot
from core.artifacts.unmodelled import Unmodelled
from core.model.trees import Keys, dig, list_at, mapping_at, text_at

# What people call the values that a folder's other files are laid over.
COMMON = re.compile(r"(values[.-])?(values|common|base|defaults?|shared)([.-]values)?\.ya?ml")
# What a chart may call the replicas that something else has a say in.
REPLICA_KEYS = " replicas replicaCount minReplicas"
UNSEEN = "Some of the release's values come from {}, which gpuwaste cannot read, and may overrule this."


@dataclass
class _Release:
    """Its values, lowest first: each a file's path, or what is written in its deployer."""

    defined: Defined
    layers: list[str | Layered]
    chart_folder: str | None = None
    chart_name: str = ""
    inline: Layered | None = None
    """Where values of its own can go, if it has none."""
    parameters: Sequence[tuple[Keys, Layered]] = ()


@dataclass
class Releases:
    objects: Objects
    _loose: dict[tuple[str, ...], list[Defined]] = field(default_factory=dict)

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
    def deployed(self) -> list[Defined]:
        return [self._valued(release) for release in self._releases]

    def loose(self, words: tuple[str, ...]) -> list[Defined]:
        if words not in self._loose:
            self._loose[words] = list(self._find_loose(words))
        return self._loose[words]

    def _find_loose(self, words: Sequence[str]) -> Iterator[Defined]:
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
                defined = Defined(self.builds, Layered({}, ()), path, "", None, is_loose=True)
                defined = replace(defined, unfollowed=tuple(self.unmodelled.releases.get(path, ())))
                yield self._valued(_Release(defined, [*(common if path in layered else ()), path], chart))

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
    def _releases(self) -> list[_Release]:
        flux = map(self._of_flux, self.objects.of_kind("HelmRelease"))
        argo = (release for one in self.objects.of_kind("Application") for release in self._of_argo(one))
        return [*flux, *argo]

    @cached_property
    def _uses(self) -> Counter[str]:
        uses = Counter(layer for release in self._releases for layer in release.layers if isinstance(layer, str))
        return uses + Counter(f"{r.chart_folder}/values.yaml".lstrip("/") for r in self._releases if r.chart_folder)

    def _of_flux(self, release: Defined) -> _Release:
        spec = mapping_at(release.content, "spec")
        target, chart = text_at(spec, "targetNamespace"), text_at(spec, "chart", "spec", "chart")
        folder = within("", chart) if text_at(spec, "chart", "spec", "sourceRef", "kind") == "GitRepository" else None
        files = list_at(spec, "chart", "spec", "valuesFiles") if folder is not None else []
        layers: list[str | Layered] = [within("", str(path)) for path in files]
        for entry in list_at(spec, "valuesFrom"):
            if dig(entry, "targetPath"):  # these beat even the inline values
                release = replace(release, unfollowed=(*release.unfollowed, (release.path, str(entry))))
            elif values := self._from_config_map(release, entry):
                layers.append(values)
            else:
                source = f"the {text_at(entry, 'kind')} {text_at(entry, 'name')}"
                release = replace(release, cautions=(*release.cautions, UNSEEN.format(source)))
        if later := str(dig(spec, "postRenderers") or ""):
            later += REPLICA_KEYS * ("replicas" in later)
            release = replace(release, unfollowed=(*release.unfollowed, (release.path, later)))
        release = replace(release, cautions=(*release.cautions, *suspended(spec)))
        name = text_at(spec, "releaseName") or "-".join(filter(None, [target, release.name]))
        defined = replace(release, name=name, namespace=target or release.namespace, keys=("spec", "values"))
        layers += filter(None, [release.value.find("spec", "values")])
        return _Release(defined, layers, folder, posixpath.basename(chart) or text_at(spec, "chartRef", "name"))

    def _from_config_map(self, release: Defined, entry: Any) -> Layered | None:
        maps = self.objects.of_kind("ConfigMap") if text_at(entry, "kind") == "ConfigMap" else []
        named = [one for one in maps if one.name == text_at(entry, "name") and one.namespace == release.namespace]
        found = [one for one in named if one.top == release.top] or named
        text = found[0].value.find("data", text_at(entry, "valuesKey") or "values.yaml") if len(found) == 1 else None
        return text.inside() if text else None

    def _of_argo(self, application: Defined) -> Iterator[_Release]:
        sources = sources_of(application.content)
        refs = {f"${text_at(source, 'ref')}" for _, source in sources if self.builds.is_here(source)}
        for keys, source in sources:
            folder = within("", text_at(source, "path"))
            is_local = bool(dig(source, "path")) and folder in self.index.charts and self.builds.is_here(source)
            if not (is_local or dig(source, "chart") or dig(source, "helm")):
                continue
            names = map(str, list_at(source, "helm", "valueFiles"))
            files = [_value_file(name, folder if is_local else None, refs) for name in names]
            unseen = [UNSEEN.format(path) for path in files if path not in self.index.texts]
            name = text_at(source, "helm", "releaseName") or application.name
            ours = [
                one for _, one in sources if f"${text_at(one, 'ref')}" in refs - {"$"} or (is_local and one is source)
            ]
            ignored = [(application.path, REPLICA_KEYS)] * ignores(application.content, None, name, "replicas")
            defined = replace(
                application,
                name=name,
                namespace=text_at(application.content, "spec", "destination", "namespace") or None,
                deployer=application.name,
                cautions=(*unseen, *(caution for one in ours for caution in pinned(one))),
                unfollowed=(*application.unfollowed, *ignored, *argo_overrides(self.index, folder, application.name)),
                paths=(*application.paths, *[folder] * is_local),
                stages=(),
            )
            written = _inline(application.value, (*keys, "helm"))
            spot = application.value.own_spot((*keys, "helm", "valuesObject"))
            yield _Release(
                defined,
                [*(path for path in files if path in self.index.texts), *filter(None, [written])],
                folder if is_local else None,
                text_at(source, "chart") or posixpath.basename(folder),
                Layered({}, (spot,)) if spot and not written and not dig(source, "helm", "values") else None,
                list(_parameters(application.value, (*keys, "helm", "parameters"))),
            )

    def _valued(self, release: _Release) -> Defined:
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
        if defined.keys and (
            spec := defined.value.find("spec")
        ):  # they stay in their object, which an overlay can patch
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

    def _chart(self, release: _Release) -> Chart:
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


def _value_file(name: str, chart_folder: str | None, refs: set[str]) -> str:
    """Its path in this repository, or the name as it stands if it lies elsewhere."""
    ref, _, path = name.partition("/")
    if ref in refs:
        return within("", path)
    return f"{name} (elsewhere)" if chart_folder is None or ref.startswith("$") else within(chart_folder, name)


def _inline(application: Layered, helm: Keys) -> Layered | None:
    """Where there is a `valuesObject`, Argo CD ignores `values`."""
    mapping, string = application.find(*helm, "valuesObject"), application.find(*helm, "values")
    return mapping if mapping and isinstance(mapping.content, dict) else string.inside() if string else None


def _parameters(application: Layered, keys: Keys) -> Iterator[tuple[Keys, Layered]]:
    for n, parameter in enumerate(list_at(application.content, *keys)):
        name, value = text_at(parameter, "name"), application.find(*keys, n, "value")
        if value and name and "[" not in name:
            yield tuple(part.replace("\\.", ".") for part in re.split(r"(?<!\\)\.", name)), value
