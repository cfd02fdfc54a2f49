"""Reads what a hint, or a definition's own path, says about whose that definition is.

A hint is PATH or OWNER/NAME:PATH, from an annotation, a deployer or the `sources` setting.
"""

import re
from typing import NamedTuple

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.kustomize.graph import BASE_FOLDERS
from core.artifacts.paths import is_under, within

SHARED_FOLDERS = {*BASE_FOLDERS, "common", "shared", "all"}
SAMPLE_FOLDERS = {"docs", "doc", "examples", "example", "samples", "testdata", "archive"}


class Hint(NamedTuple):
    repo: str | None
    path: str

    @classmethod
    def parse(cls, text: str) -> "Hint":
        repo, _, path = text.strip().rpartition(":")
        return cls(repo.lower() or None, within("", path.replace("\\", "/")))


def is_at(definition: SourceDefinition, *hints: str) -> bool:
    """Whether any file that a definition is built from lies where any of some hints point."""
    own_repo = definition.repository.name
    for hint in map(Hint.parse, hints):
        is_this_repo = hint.repo is None or own_repo is None or hint.repo == own_repo.lower()
        if is_this_repo and any(is_under(path, hint.path) for path in definition.paths):
            return True
    return False


def path_words(definition: SourceDefinition) -> set[str]:
    """Returns the names of the folders and files that a definition is built from, without suffixes or "values"."""
    paths = (definition.path,) if definition.is_loose else definition.paths
    return {re.sub("^values-|-values$", "", word) for path in paths for word in re.split(r"[/.]", path)}


def path_spells(definition: SourceDefinition, name: str | None) -> bool:
    """Whether a definition's paths spell a name, whole or in parts, as workshop/prod.yaml does workshop-prod."""
    if not name:
        return False
    words = path_words(definition)
    return name in words or set(name.split("-")) <= words


def is_sample(definition: SourceDefinition) -> bool:
    """Whether nothing deploys a definition, and it lies in a folder of examples or documentation."""
    return not definition.deployer and not SAMPLE_FOLDERS.isdisjoint(definition.top.split("/"))


def is_for_another_cluster(definition: SourceDefinition, cluster: str) -> bool:
    """Whether a definition lies in a folder beside one with this cluster's name, as clusters/prod does to
    clusters/test.
    """
    if cluster == "default" or path_spells(definition, cluster):
        return False
    folders = definition.top.split("/")[:-1]
    for depth in range(1, len(folders)):
        sibling = "/".join([*folders[:depth], cluster])
        if folders[depth] not in SHARED_FOLDERS and sibling in definition.repository.index.folders:
            return True
    return False
