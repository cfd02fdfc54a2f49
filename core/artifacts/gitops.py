"""The settings of Argo CD and Flux that decide whether a commit reaches the cluster, for charts and manifests alike."""

from collections.abc import Iterator
from typing import Any

from core.artifacts.index import Index, within
from core.model.trees import Keys, dig, flag_at, list_at, text_at

FOLLOWS_THE_BASE = ("", "HEAD", "main", "master")


def sources_of(application: Any) -> list[tuple[Keys, Any]]:
    """Argo CD ignores `source` where there are `sources`."""
    several = [(("spec", "sources", n), one) for n, one in enumerate(list_at(application, "spec", "sources"))]
    return [*several] or [(("spec", "source"), dig(application, "spec", "source"))]


def pinned(source: Any) -> Iterator[str]:
    if (revision := text_at(source, "targetRevision")) not in FOLLOWS_THE_BASE:
        yield f"Argo CD follows the revision {revision}, so nothing changes until that has this commit."


def suspended(spec: Any) -> Iterator[str]:
    if flag_at(spec, "suspend"):
        yield "Flux has this suspended, so nothing changes until it is resumed."


def argo_overrides(index: Index, folder: str, application: str) -> Iterator[tuple[str, str]]:
    """The files in an Application's folder that overrule its parameters, and their text."""
    paths = (within(folder, f".argocd-source{suffix}.yaml") for suffix in ("", f"-{application}"))
    return ((path, index.texts[path]) for path in paths if index.texts.get(path))


def ignores(application: Any, kind: str | None, name: str, field: str) -> bool:
    """Whether Argo CD would overlook a change to it. A release has no kind, and its objects start with its name."""
    return any(
        (f"/{field}" in str(rule) or f".{field}" in str(rule))
        and (kind is None or text_at(rule, "kind") in (kind, "*", ""))
        and (text_at(rule, "name") in ("", name) or (kind is None and text_at(rule, "name").startswith(name)))
        for rule in list_at(application, "spec", "ignoreDifferences")
    )
