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
from core.artifacts.deployers.chart_templates import objects_in_template
from core.artifacts.deployers.deployer import Deployer, Release
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.layers import Layered, Spot
from core.artifacts.mentions import Unproved
from core.artifacts.paths import is_under, within
from core.artifacts.steps import Unfollowed
from core.model.base import replace
from core.model.reasons import Reason
from core.model.trees import Keys, dig, list_at, mapping_at, text_at

# What people call the values that a folder's other files are laid over.
COMMON_VALUES = re.compile(r"(values[.-])?(values|common|base|defaults?|shared)([.-]values)?\.ya?ml", re.IGNORECASE)
ENVIRONMENT_VALUES = re.compile(r"(values[._/-].+|[._-]values|(envs?|environments)/.+)\.ya?ml$", re.IGNORECASE)
NO_ENVIRONMENT = re.compile(r"(^|/)(ci|tests?|templates)/|example|sample|schema")
NEVER_VALUES = re.compile(r"(^|/)(kustomization\.ya?ml$|\.github/)")
SECRETS = re.compile(r"(^|[/._-])(secrets?|sops|enc)[/._-]")
ENCRYPTED = re.compile(r"^sops:|\bENC\[", re.MULTILINE)

# The keys that `helm create` gives every chart, and that so tell no chart from another.
SCAFFOLD_KEYS = {
    *("replicaCount", "image", "imagePullSecrets", "nameOverride", "fullnameOverride", "serviceAccount", "service"),
    *("ingress", "resources", "autoscaling", "nodeSelector", "tolerations", "affinity", "podAnnotations", "env"),
}
# Releases are worked out from objects of these kinds, so these cannot in turn come from a release.
DEPLOYER_KINDS = ("Application", "ApplicationSet", "ConfigMap", "HelmRelease", "Kustomization", "OCIRepository")


class Helm(Deployer):
    def values(self, words: tuple[str, ...]) -> list[SourceDefinition]:
        if words not in self._loose_by_words:
            self._loose_by_words[words] = list(self._loose_values(words))
        return [*self._declared_values, *self._loose_by_words[words]]

    def releases_in(self, namespace: str) -> list[SourceDefinition]:
        """Returns the values of the declared releases that are, or may be, in a namespace."""
        return [values for values in self._declared_values if values.namespace in (None, namespace)]

    def objects(self, kind: str) -> list[SourceDefinition]:
        """Returns the objects that a chart's templates write out plainly, once for each release of the chart."""
        if kind in DEPLOYER_KINDS:
            return []
        if kind not in self._objects_by_kind:
            self._objects_by_kind[kind] = list(self._in_templates(kind))
        return self._objects_by_kind[kind]

    def _in_templates(self, kind: str) -> Iterator[SourceDefinition]:
        for path, folder in self.index.chart_of_template.items():
            if f"kind: {kind}" not in self.index.texts[path]:
                continue
            pairs = zip(self._releases, self._declared_values, strict=True)
            releases = [values for release, values in pairs if release.chart_folder == folder]
            for values in releases or [self._defaults_of(folder)]:
                is_own = len(releases) <= 1 and not self._other_user_of_chart(folder, values)
                yield from objects_in_template(path, kind, values, is_own)

    def _defaults_of(self, folder: str) -> SourceDefinition:
        """Returns the values of a chart that no release names."""
        path = within(folder, "values.yaml")
        definition = SourceDefinition(self.repository, Layered({}, ()), path, name="", namespace=None, is_loose=True)
        return self._with_values(Release(definition, [path], folder))

    @cached_property
    def _objects_by_kind(self) -> dict[str, list[SourceDefinition]]:
        return {}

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
        uses.update(path for path in self.repository.deployer(Kustomize).kustomizations.suspected if path in uses)
        return uses

    @cached_property
    def _loose_files(self) -> dict[str, list[str]]:
        """The files that may be values and that nothing names, by folder."""
        used_charts = {release.chart_folder for release in self._releases}
        used_by_kustomize = self.repository.deployer(Kustomize).kustomizations.uses
        by_folder = defaultdict(list)
        for path in self.index.plain_yaml:
            folder = posixpath.dirname(path)
            is_used = self._uses[path] or used_by_kustomize[path] or folder in used_charts or "helmfile" in path
            has_secrets = SECRETS.search(path) or ENCRYPTED.search(self.index.texts[path])
            if not is_used and not has_secrets and not NEVER_VALUES.search(path):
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
                    paths=(path,),
                )
                layers: list[str | Layered] = [*common, path] if path in overlays else [path]
                chart = folder if folder in self.index.charts else self._chart_that_takes(path)
                yield self._with_values(Release(definition, layers, chart))

    def _chart_that_takes(self, path: str) -> str | None:
        """Returns the one chart in the repository that has every key of a file which not all charts have."""
        peculiar = mapping_at(self.index.load(path), 0).keys() - SCAFFOLD_KEYS
        charts = [folder for folder, known in self._keys_by_chart.items() if peculiar and peculiar <= known]
        return charts[0] if len(charts) == 1 else None

    @cached_property
    def _keys_by_chart(self) -> dict[str, set[str]]:
        return {
            folder: set(mapping_at(self.index.load(within(folder, "values.yaml")), 0)) for folder in self.index.charts
        }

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
        unfollowed = list(definition.unfollowed)
        for keys, value in release.parameters:
            if _makes_an_item(keys, values):
                unfollowed.append(Unfollowed(definition.path, ".".join(map(str, keys))))
            else:
                values = values.with_value(keys, value)
        if definition.keys:  # values that lie inside an object stay there, so that an overlay can patch it
            values = _placed_in(definition.value, definition.keys, values)
        paths = (*definition.paths, *(spot.path for layer in layers for spot in layer.spots))
        # Messages name the file that a person would open, which is the last one with values of the release's own.
        spots = [layer.spots[-1] for layer in layers if layer.spots and layer.content]
        spots = [spot for spot in spots if spot.path in self.index.texts and not SECRETS.search(spot.path)]
        files = [spot.path for spot in spots if spot.own] or [spot.path for spot in spots]
        unread = [path for path in release.layers if isinstance(path, str) and path in self.index.skipped]
        return replace(
            definition,
            value=values,
            path=files[-1] if files else definition.path,
            chart=self._chart_of(release),
            paths=paths,
            unread_layers=tuple(dict.fromkeys([*definition.unread_layers, *unread])),
            unfollowed=(*unfollowed, *(Unfollowed(path, self.index.salvage(path) or "") for path in unread)),
        )

    def _layers_of(self, release: Release) -> list[Layered]:
        """Loads a release's layers from its chart's defaults up, and marks those that are the release's alone."""
        sources = list(release.layers)
        defaults = None if release.chart_folder is None else within(release.chart_folder, "values.yaml")
        if defaults and defaults not in sources:
            sources.insert(0, defaults)

        def other_user(path: str) -> str | None:
            if path == defaults and release.chart_folder is not None:
                return self._other_user_of_chart(release.chart_folder, release.definition)
            return self._unfollowed_user([path], release.definition)

        def is_own_file(source: str | Layered) -> bool:
            if not isinstance(source, str) or other_user(source):
                return False
            if release.definition.is_loose:
                return source == sources[-1]
            # A chart's defaults are the release's own only if it has no other values.
            return self._uses[source] <= 1 and (source != defaults or len(sources) == 1)

        layers = [
            self._file(one, is_own_file(one), other_user(one)) if isinstance(one, str) else one for one in sources
        ]
        if release.room_for_values and not (sources and is_own_file(sources[-1])):
            layers.append(release.room_for_values)
        return layers

    def _other_user_of_chart(self, folder: str, release: SourceDefinition) -> str | None:
        """Returns a file which shows that a chart may be installed in more ways than by one release."""
        if user := self._unfollowed_user([folder, within(folder, "values.yaml")], release):
            return user
        if release.is_loose:
            return None
        parent, is_vendored, _ = f"/{folder}".rpartition("/charts/")
        if is_vendored and parent.removeprefix("/") in self.index.charts:
            return within(parent, "Chart.yaml")
        return next((path for path in self._unused_values if is_under(path, folder)), None)

    def _unfollowed_user(self, places: Sequence[str], release: SourceDefinition) -> str | None:
        """Returns a file that names some places, and that is not known to do so for one release alone."""
        names: tuple[str, ...] | None = None
        if release.is_loose:
            names = ()
        elif release.deployer and release.deployer_path not in self.index.texts:
            names = (release.deployer, release.namespace or "")
        return self.repository.mentions.other_user(places, names, followed=release.paths)

    @cached_property
    def _unused_values(self) -> list[str]:
        """The files that are named like an environment's values and that no release reads, as one by hand would."""
        files = [path for path in (*self.index.plain_yaml, *self.index.skipped) if ENVIRONMENT_VALUES.search(path)]
        return [path for path in files if not self._uses[path] and not NO_ENVIRONMENT.search(path)]

    def _file(self, path: str, own: bool, other_user: str | None) -> Layered:
        content = mapping_at(self.index.load(path), 0)
        if path not in self.index.texts or path in self.index.skipped:
            return Layered(content, ())
        # An edit to an encrypted file would break its checksum.
        is_editable = not ENCRYPTED.search(self.index.texts[path]) and not self.index.links.leading_to(path)
        why_not = Reason(Unproved.MAY_USE, user=other_user, path=path) if other_user and self._uses[path] <= 1 else None
        return Layered(content, (Spot(path, (0,), own and is_editable, why_not_own=why_not),))

    def _chart_of(self, release: Release) -> Chart:
        folder = release.chart_folder
        if folder is None or folder not in self.index.charts:
            return Chart((release.chart_name,) if release.chart_name else ())
        chart = dig(self.index.load(within(folder, "Chart.yaml")), 0)
        wrapped = {}
        for dependency in list_at(chart, "dependencies"):
            name = text_at(dependency, "alias") or text_at(dependency, "name")
            wrapped[name] = self._templates_in(within(folder, _folder_of_dependency(dependency)))
        return Chart((text_at(chart, "name"), *wrapped), self._templates_in(folder), wrapped, folder)

    def _templates_in(self, folder: str) -> tuple[str, ...]:
        return tuple(self.index.templates.get(folder, ()))


def _makes_an_item(keys: Keys, values: Layered) -> bool:
    """Whether a parameter goes into a list's item that no values have. An item added in a file would merge with it."""
    return any(isinstance(key, int) and not values.find(*keys[: depth + 1]) for depth, key in enumerate(keys))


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
