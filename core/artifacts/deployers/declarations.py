"""Joins the deployers that a repository declares with those that the cluster runs or another repository declares.

Those from outside matter twice. They show which environment this cluster is, and who else would get an edit.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from core.artifacts.index import Document
from core.model.trees import Keys, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import OutsideObject


@dataclass
class Declaration:
    """One deployer, wherever it is declared."""

    path: str
    """Its file, or in words where it is if this repository lacks it."""
    keys: Keys
    content: dict[str, Any]
    is_in_git: bool = True
    repo: str | None = None
    """The other repository that declares it."""
    live: dict[str, Any] | None = None
    """The same deployer as the cluster has it."""

    @property
    def name(self) -> str:
        return text_at(self.content, "metadata", "name") or "?"


def declarations(
    documents: Iterable[Document], outside: Iterable["OutsideObject"], identity: Callable[[Any], Hashable]
) -> list[Declaration]:
    """Returns each of a repository's deployers, and each from outside that is not one of those by `identity`."""
    found = [Declaration(*document) for document in documents]
    by_identity: dict[Hashable, list[Declaration]] = {}
    for declaration in found:
        by_identity.setdefault(identity(declaration.content), []).append(declaration)
    for content, repo in outside:
        same = by_identity.setdefault(identity(content), [])
        if not same:
            place = f"the {content['kind']} {text_at(content, 'metadata', 'name')} in {repo or 'the cluster'}"
            same.append(Declaration(place, (), content, is_in_git=False, repo=repo))
            found.append(same[0])
        if repo is None:
            for declaration in same:
                declaration.live = content
    return found
