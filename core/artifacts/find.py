"""Finds the one document that defines a target. Where there is none, or several, it guesses nothing."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from core.actions.action import DeclinedError
from core.artifacts.index import KUSTOMIZATIONS, Document, Index, dig
from core.model.cluster import Inventory
from core.model.findings import Subject
from core.model.words import listing

# Where the JupyterHub chart's values sit: on their own, or under a chart that wraps it.
WRAPPERS = ((), ("jupyterhub",), ("basehub", "jupyterhub"))
PATCH_KEYS = ("patches", "patchesStrategicMerge", "patchesJson6902")


class Place(NamedTuple):
    document: Document
    keys: tuple[str, ...] = ()
    """The path from the document's root to the target's own fields."""

    @property
    def content(self) -> Any:
        return dig(self.document.content, *self.keys)


def find(target: Subject, index: Index, inventory: Inventory) -> Place:
    if target.object_kind == "JupyterHub":
        return _only(
            _hub_values(target, index, inventory), f"Helm values for the hub in {target.namespace}", target, index
        )
    if target.object_kind in ("Deployment", "StatefulSet"):
        return _only(list(_manifests(target, index)), f"plain manifest of {target.label}", target, index)
    raise DeclinedError(f"gpuwaste does not edit {target.object_kind} settings")


def _only(places: list[Place], what: str, target: Subject, index: Index) -> Place:
    if len(places) > 1:
        raise DeclinedError(f"each of {listing([place.document.path for place in places])} could be the one in use")
    if not places:
        skipped = [path for path, data in index.unreadable.items() if target.name.encode() in data]
        note = f" ({listing(skipped)} could not be read as YAML)" if skipped else ""
        raise DeclinedError(f"the repository has no {what}{note}")
    return places[0]


def _manifests(target: Subject, index: Index) -> Iterator[Place]:
    nowhere, found = [], False
    for document in index.documents:
        content = document.content
        identity = content.get("apiVersion"), content.get("kind"), dig(content, "metadata", "name")
        if identity != ("apps/v1", target.object_kind, target.name):
            continue
        layers = _layers(document.path, index)
        set_by_layers = {str(layer.content["namespace"]) for layer in layers if layer.content.get("namespace")}
        namespaces = set_by_layers or {str(dig(content, "metadata", "namespace") or "")}
        nowhere += [document.path] * (namespaces == {""})
        if target.namespace not in namespaces:
            continue
        if _is_shared(layers) or any(_reshapes(layer, target, index) for layer in layers):
            raise DeclinedError(f"{document.path} is shared or overridden through {layers[-1].path}")
        found = True
        yield Place(document)
    if nowhere and not found:
        raise DeclinedError(f"{listing(nowhere)} has that name but sets no namespace, so it may be for another")


def _layers(path: str, index: Index) -> list[Document]:
    """The kustomizations that include a file, directly or through one another."""
    kustomizations = [document for document in index.documents if document.path.endswith(KUSTOMIZATIONS)]
    layers: list[Document] = []
    included = {path}
    while more := [k for k in kustomizations if k not in layers and included & _resources(k)]:
        layers += more
        included |= {posixpath.normpath(posixpath.dirname(k.path)) for k in more}
    return layers


def _resources(kustomization: Document) -> set[str]:
    folder = posixpath.dirname(kustomization.path)
    entries = (entry for key in ("resources", "bases", "components") for entry in kustomization.content.get(key) or ())
    return {posixpath.normpath(posixpath.join(folder, str(entry))) for entry in entries}


def _is_shared(layers: list[Document]) -> bool:
    """Whether more than one build starts from these layers, as with a base under two overlays."""
    included = set().union(*map(_resources, layers))
    return sum(posixpath.normpath(posixpath.dirname(layer.path)) not in included for layer in layers) > 1


def _reshapes(layer: Document, target: Subject, index: Index) -> bool:
    content, folder = layer.content, posixpath.dirname(layer.path)
    patches = [patch for key in PATCH_KEYS for patch in content.get(key) or ()]
    paths = (str(patch.get("path") if isinstance(patch, dict) else patch) for patch in patches)
    files = (index.texts.get(posixpath.normpath(posixpath.join(folder, path)), "") for path in paths)
    # A patch that names no object picks its own, by kind or by label.
    on_replicas = (text for patch, file in zip(patches, files, strict=True) if "replicas" in (text := f"{patch}{file}"))
    return bool(
        content.get("namePrefix")
        or content.get("nameSuffix")
        or any(dig(entry, "name") == target.name for entry in content.get("replicas") or ())
        or any(target.name in text or "'target'" in text for text in on_replicas)
    )


def _hub_values(hub: Subject, index: Index, inventory: Inventory) -> list[Place]:
    places = [
        place
        for document in index.documents
        for root in ([("spec", "values")] if document.content.get("kind") == "HelmRelease" else [()])
        for place in (Place(document, root + wrapper) for wrapper in WRAPPERS)
        if isinstance(place.content, dict) and place.content.keys() & {"singleuser", "cull"}
    ]
    possible = [place for place in places if _release_namespace(place) in (None, hub.namespace)]
    named = [
        place for place in possible if _release_namespace(place) or _names(place.document.path, hub.namespace or "")
    ]
    hubs = {workload.namespace for workload in inventory.workloads.values() if workload.hub}
    # With a single hub there is nothing else that a values file could be for.
    candidates = named or (possible if len(hubs) == 1 else [])
    # Of a hub's own layered files, the one that sets the culler is the one to change.
    layered = len({posixpath.dirname(place.document.path) for place in named}) == 1
    return [place for place in named if layered and "cull" in place.content] or candidates


def _release_namespace(place: Place) -> Any:
    content = place.document.content
    return dig(content, "spec", "targetNamespace") or dig(content, "metadata", "namespace")


def _names(path: str, namespace: str) -> bool:
    return namespace in re.split(r"[/.]", path)
