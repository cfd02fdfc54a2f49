"""Works out what the files that cannot be read might use. What they might use is not any one environment's own."""

import fnmatch
import posixpath
import re
from collections.abc import Collection
from typing import TYPE_CHECKING

from core.artifacts.index import Index
from core.artifacts.mentions import places_named
from core.artifacts.paths import beside, is_kustomization, is_under

if TYPE_CHECKING:
    from core.artifacts.repository import Repository

LISTS_WHAT_IT_USES = re.compile(r"\b(resources|bases|components|helmCharts)\b")
# Such files are often too large to read, and define no workload.
NO_WORKLOADS = re.compile(r"\.json$|(^|[/._-])crds?[/._-]")
PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\$\{.*?\}")
PATH_WORD = re.compile(r"[\w*.-]*[\w*][\w*.-]*(?:/[\w*.-]+)*|(?:\.\./)+[\w*./-]*")


def named_by_kustomization(index: Index, path: str) -> list[str] | None:
    """Returns the files and folders that an unreadable kustomization may name, or None if that could be any."""
    text = index.salvage(path)
    if text is None or not LISTS_WHAT_IT_USES.search(text):
        return None
    named = []
    for word in PATH_WORD.findall(PLACEHOLDER.sub("*", text)):
        if "*" not in word:
            named.append(beside(path, word))
        elif word.strip("*"):
            named += fnmatch.filter([*index.folders, *index.texts], beside(path, word))
    own_folder = posixpath.dirname(path)
    return sorted({one for one in named if _exists(index, one) and one not in (path, own_folder)})


def skipped_mentioning(index: Index, names: Collection[str]) -> list[str]:
    """Returns the skipped files that have any of some names. Templates are not meant to parse, and are left out."""
    mention = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, names))})(?![\w-])")
    paths = [path for path in index.skipped if path not in index.chart_of_template and "helmfile" not in path]
    return [path for path in paths if names and mention.search(f"{path} {index.salvage(path) or ''}")]


def skipped_that_matter(repository: "Repository", names: Collection[str], edited: Collection[str]) -> dict[str, str]:
    """Returns what is wrong with each skipped file that may define one of some names, or use an edited file."""
    index = repository.index
    mentioning = set(skipped_mentioning(index, names))
    matter = {}
    for path, reason in index.skipped.items():
        used: Collection[str] | None = places_named(index, path, index.salvage(path) or "")
        if is_kustomization(path):
            used = named_by_kustomization(index, path)
        may_use_an_edit = used is None or any(is_under(file, place) for file in edited for place in used)
        is_unseen_yaml = index.salvage(path) is None and not NO_WORKLOADS.search(path)
        if path in mentioning or may_use_an_edit or is_unseen_yaml:
            matter[path] = reason
    return matter


def _exists(index: Index, path: str) -> bool:
    return path in index.texts or path in index.folders
