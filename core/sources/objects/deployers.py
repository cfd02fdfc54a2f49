"""What Argo CD and Flux say about where the objects that they track come from."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from core.model.cluster.inventory import Origin, repo_named
from core.model.trees import dig, list_at, text_at
from core.sources.objects.types import ClusterObjects, Deployer, Meta, Ref, Tags

SOURCE = "gpu-waste/source"
TRACKING_ID = "argocd.argoproj.io/tracking-id"
INSTANCE = "app.kubernetes.io/instance"
FLUX = {"Kustomization": "kustomize.toolkit.fluxcd.io", "HelmRelease": "helm.toolkit.fluxcd.io"}

Lister = Callable[[str], list[dict[str, Any]]]
Deployers = dict[tuple[str, str, str], Deployer]


def read_deployers(owners: Iterable[Meta], listed: Lister) -> Deployers:
    """Only of the tools that have left their marks on something that holds a GPU."""
    owners, found = list(owners), Deployers()
    if any(meta.labels.get(INSTANCE) or (meta.annotations and meta.annotations.get(TRACKING_ID)) for meta in owners):
        for item in listed("applications"):
            namespace, name = _identity(item)
            found["Application", "", name] = found["Application", namespace, name] = Deployer(name, _argo_folders(item))
    if any(_flux_key(meta.labels, kind) for meta in owners for kind in FLUX):
        found |= dict(_flux(listed))
    return found


def origin_of(top: Ref, namespace: str, metas: list[Meta], objects: ClusterObjects) -> Origin:
    """`metas` are those of the topmost owner first, and of the namespace last."""
    labels, annotations = metas[0].labels, metas[0].annotations or Tags()
    keys = [_argo_key(annotations, top, namespace), *(_flux_key(labels, kind) for kind in FLUX)]
    release = annotations.get("meta.helm.sh/release-name") or labels.get(INSTANCE)
    key = next(filter(None, keys), None)
    # Before 3.0, Argo CD tracked by a label that Helm charts set too.
    by_label = None if annotations.get("meta.helm.sh/release-name") else ("Application", "", release or "")
    deployer = objects.deployers.get(key or by_label or ("", "", ""))
    return Origin(
        source=next(filter(None, (meta.annotations and meta.annotations.get(SOURCE) for meta in metas)), None),
        deployer=deployer.name if deployer else key[2] if key and key[0] != "HelmRelease" else None,
        folders=deployer.folders if deployer else (),
        release=release,
    )


def _argo_key(annotations: Tags, top: Ref, namespace: str) -> tuple[str, str, str] | None:
    """An id that names another object was only copied from it."""
    application, _, named = (annotations.get(TRACKING_ID) or "").partition(":")
    its_namespace, _, name = application.rpartition("_")
    return ("Application", its_namespace, name) if named.endswith(f"/{top.kind}:{namespace}/{top.name}") else None


def _argo_folders(application: dict[str, Any]) -> tuple[str, ...]:
    sources = list_at(application, "spec", "sources") or [dig(application, "spec", "source")]
    urls = {f"${text_at(source, 'ref')}": text_at(source, "repoURL") for source in sources}
    files = [(source, str(file)) for source in sources for file in list_at(source, "helm", "valueFiles")]
    folders = [_folder(text_at(source, "repoURL"), source["path"]) for source in sources if text_at(source, "path")]
    for source, file in files[-1:]:  # the one that wins
        ref, _, path = file.partition("/")
        if ref in urls:
            folders.append(_folder(urls[ref], path))
        elif text_at(source, "path"):
            folders.append(_folder(text_at(source, "repoURL"), posixpath.join(source["path"], file)))
    return tuple(folders)


def _flux(listed: Lister) -> Iterator[tuple[tuple[str, str, str], Deployer]]:
    urls = {_identity(item): text_at(item, "spec", "url") for item in listed("gitrepositories")}
    kustomizations = Deployers()
    for item in listed("kustomizations"):
        (namespace, name), ref = _identity(item), dig(item, "spec", "sourceRef")
        url = urls.get((text_at(ref, "namespace") or namespace, text_at(ref, "name")), "")
        kustomizations["Kustomization", namespace, name] = Deployer(
            name, (_folder(url, text_at(item, "spec", "path")),)
        )
    yield from kustomizations.items()
    for item in listed("helmreleases"):
        if (key := _flux_key(Tags(item["metadata"].get("labels")), "Kustomization")) and key in kustomizations:
            yield ("HelmRelease", *_identity(item)), kustomizations[key]


def _flux_key(labels: Tags, kind: str) -> tuple[str, str, str] | None:
    name = labels.get(f"{FLUX[kind]}/name")
    return (kind, labels.get(f"{FLUX[kind]}/namespace") or "", name) if name else None


def _folder(url: str, path: str) -> str:
    return ":".join(filter(None, [repo_named(url), path or "."]))


def _identity(item: dict[str, Any]) -> tuple[str, str]:
    return text_at(item, "metadata", "namespace"), text_at(item, "metadata", "name")
