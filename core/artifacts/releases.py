"""The Helm releases that Flux and Argo CD declare, and where each takes its values from."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from core.artifacts.builds import Builds
from core.artifacts.definition import SourceDefinition
from core.artifacts.gitops import argo_overrides, ignores, pinned, sources_of, suspended
from core.artifacts.index import within
from core.artifacts.kustomize import BuiltObjects
from core.artifacts.layers import Layered
from core.model.trees import Keys, dig, list_at, mapping_at, text_at

# What a chart may call the replicas that something else has a say in.
REPLICA_KEYS = " replicas replicaCount minReplicas"
UNSEEN = "Some of the release's values come from {}, which gpuwaste cannot read, and may overrule this."


@dataclass
class Release:
    """Its values, lowest first: each a file's path, or what is written in its deployer."""

    defined: SourceDefinition
    layers: list[str | Layered]
    chart_folder: str | None = None
    chart_name: str = ""
    inline: Layered | None = None
    """Where values of its own can go, if it has none."""
    parameters: Sequence[tuple[Keys, Layered]] = ()


def releases_in(objects: BuiltObjects) -> list[Release]:
    flux = (_of_flux(one, objects) for one in objects.of_kind("HelmRelease"))
    argo = (release for one in objects.of_kind("Application") for release in _of_argo(one, objects.builds))
    return [*flux, *argo]


def _of_flux(release: SourceDefinition, objects: BuiltObjects) -> Release:
    spec = mapping_at(release.content, "spec")
    target, chart = text_at(spec, "targetNamespace"), text_at(spec, "chart", "spec", "chart")
    folder = within("", chart) if text_at(spec, "chart", "spec", "sourceRef", "kind") == "GitRepository" else None
    files = list_at(spec, "chart", "spec", "valuesFiles") if folder is not None else []
    layers: list[str | Layered] = [within("", str(path)) for path in files]
    unfollowed, cautions = [*release.unfollowed], [*release.cautions]
    for entry in list_at(spec, "valuesFrom"):
        if dig(entry, "targetPath"):  # these beat even the inline values
            unfollowed.append((release.path, str(entry)))
        elif values := _from_config_map(release, entry, objects):
            layers.append(values)
        else:
            cautions.append(UNSEEN.format(f"the {text_at(entry, 'kind')} {text_at(entry, 'name')}"))
    if later := str(dig(spec, "postRenderers") or ""):
        unfollowed.append((release.path, later + REPLICA_KEYS * ("replicas" in later)))
    defined = replace(
        release,
        name=text_at(spec, "releaseName") or "-".join(filter(None, [target, release.name])),
        namespace=target or release.namespace,
        keys=("spec", "values"),
        unfollowed=tuple(unfollowed),
        cautions=(*cautions, *suspended(spec)),
    )
    layers += filter(None, [release.value.find("spec", "values")])
    return Release(defined, layers, folder, posixpath.basename(chart) or text_at(spec, "chartRef", "name"))


def _from_config_map(release: SourceDefinition, entry: Any, objects: BuiltObjects) -> Layered | None:
    maps = objects.of_kind("ConfigMap") if text_at(entry, "kind") == "ConfigMap" else []
    named = [one for one in maps if one.name == text_at(entry, "name") and one.namespace == release.namespace]
    found = [one for one in named if one.top == release.top] or named
    text = found[0].value.find("data", text_at(entry, "valuesKey") or "values.yaml") if len(found) == 1 else None
    return text.inside() if text else None


def _of_argo(application: SourceDefinition, builds: Builds) -> Iterator[Release]:
    sources, index = sources_of(application.content), builds.index
    refs = {f"${text_at(source, 'ref')}" for _, source in sources if builds.is_here(source)}
    for keys, source in sources:
        folder = within("", text_at(source, "path"))
        is_local = bool(dig(source, "path")) and folder in index.charts and builds.is_here(source)
        if not (is_local or dig(source, "chart") or dig(source, "helm")):
            continue
        names = map(str, list_at(source, "helm", "valueFiles"))
        files = [_value_file(name, folder if is_local else None, refs) for name in names]
        unseen = [UNSEEN.format(path) for path in files if path not in index.texts]
        name = text_at(source, "helm", "releaseName") or application.name
        ours = [one for _, one in sources if f"${text_at(one, 'ref')}" in refs - {"$"} or (is_local and one is source)]
        ignored = [(application.path, REPLICA_KEYS)] * ignores(application.content, None, name, "replicas")
        defined = replace(
            application,
            name=name,
            namespace=text_at(application.content, "spec", "destination", "namespace") or None,
            deployer=application.name,
            cautions=(*unseen, *(caution for one in ours for caution in pinned(one))),
            unfollowed=(*application.unfollowed, *ignored, *argo_overrides(index, folder, application.name)),
            paths=(*application.paths, *[folder] * is_local),
            stages=(),
        )
        written = _inline(application.value, (*keys, "helm"))
        spot = application.value.own_spot((*keys, "helm", "valuesObject"))
        yield Release(
            defined,
            [*(path for path in files if path in index.texts), *filter(None, [written])],
            folder if is_local else None,
            text_at(source, "chart") or posixpath.basename(folder),
            Layered({}, (spot,)) if spot and not written and not dig(source, "helm", "values") else None,
            list(_parameters(application.value, (*keys, "helm", "parameters"))),
        )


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
