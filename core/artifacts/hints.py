"""What a hint, or a definition's own path, says about whose it is."""

import re

from core.artifacts.builds import BASES
from core.artifacts.definition import SourceDefinition
from core.artifacts.index import is_under, within

SHARED = {*BASES, "common", "shared", "all"}
SAMPLES = {"docs", "doc", "examples", "example", "samples", "testdata", "archive"}


def parts_of(hint: str) -> tuple[str | None, str]:
    """A hint is PATH or OWNER/NAME:PATH."""
    repo, _, path = hint.strip().rpartition(":")
    return repo.lower() or None, within("", path.replace("\\", "/"))


def is_at(one: SourceDefinition, hint: str) -> bool:
    repo, folder = parts_of(hint)
    in_repo = None in (repo, one.builds.repo) or repo == str(one.builds.repo).lower()
    return in_repo and any(is_under(path, folder) for path in one.paths)


def words_of(one: SourceDefinition) -> set[str]:
    paths = (one.path,) if one.is_loose else one.paths
    return {re.sub("^values-|-values$", "", word) for path in paths for word in re.split(r"[/.]", path)}


def names(one: SourceDefinition, name: str | None) -> bool:
    """Whether its path spells the name, whole or in parts, as workshop/prod.yaml does workshop-prod."""
    words = words_of(one)
    return bool(name) and (name in words or set(str(name).split("-")) <= words)


def is_sample(one: SourceDefinition) -> bool:
    return not one.deployer and bool(SAMPLES & set(one.top.split("/")))


def is_for_another(one: SourceDefinition, cluster: str) -> bool:
    """Whether it lies in a folder beside one that has this cluster's name, as clusters/prod does to clusters/test."""
    folders = one.top.split("/")[:-1]
    if cluster == "default" or names(one, cluster):
        return False
    siblings = ("/".join([*folders[:n], cluster]) for n in range(1, len(folders)) if folders[n] not in SHARED)
    return any(sibling in one.builds.index.folders for sibling in siblings)
