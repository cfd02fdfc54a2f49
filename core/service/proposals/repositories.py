"""The latest commit of each repository in the settings, read and indexed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from core.artifacts.find import Repository
from core.artifacts.index import Index
from core.repos.github_repo import GitHubRepo
from core.repos.pulls import Base, Pulls

log = structlog.get_logger()

MOST_LOGGED = 20


class Heads(NamedTuple):
    bases: dict[str | None, Base]
    indexed: list[Repository]


@dataclass
class Repositories:
    repos: Sequence[GitHubRepo]
    _latest: dict[str, tuple[Base, Repository]] = field(default_factory=dict, init=False)

    def heads(self) -> Heads:
        """All or none, since a repository that is left out could hide that a source is ambiguous."""
        heads = [self._head(repo) for repo in self.repos]
        return Heads({indexed.name: base for base, indexed in heads}, [indexed for _, indexed in heads])

    def pulls(self, name: str | None) -> Pulls | None:
        """None for a repository that is no longer in the settings."""
        return next((Pulls(repo) for repo in self.repos if repo.name.lower() == (name or repo.name).lower()), None)

    def _head(self, repo: GitHubRepo) -> tuple[Base, Repository]:
        commit, latest = repo.head(), self._latest.get(repo.name)
        if not latest or latest[0].commit != commit:
            files = repo.read(commit)
            index = Index(files.contents, files.skipped)
            for path, reason in list(index.skipped.items())[:MOST_LOGGED]:
                log.warning("skipped a file", repo=repo.name, path=path, reason=reason)
            latest = self._latest[repo.name] = Base(commit, files.executable), Repository(repo.name, index)
        return latest
