"""Reads and indexes the latest commit of each repository in the settings, once for each commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from core.artifacts.formats import is_readable
from core.artifacts.index import Index
from core.artifacts.repository import Repository
from core.repos.github_repo import GitHubRepo
from core.repos.pulls import BaseCommit, Pulls

log = structlog.get_logger()

MOST_LOGGED = 20


class Heads(NamedTuple):
    """The latest commit of every repository."""

    bases: dict[str | None, BaseCommit]
    """What a pull request is built on, by the repository's name."""
    indexed: list[Repository]


@dataclass
class Repositories:
    repos: Sequence[GitHubRepo]
    _latest: dict[str, tuple[BaseCommit, Repository]] = field(default_factory=dict, init=False)

    def heads(self) -> Heads:
        """Returns them all, or raises. A repository that was left out could hide that a source is ambiguous."""
        heads = Heads({}, [])
        for repo in self.repos:
            base, indexed = self._head(repo)
            heads.bases[repo.name] = base
            heads.indexed.append(indexed)
        return heads

    def pulls(self, name: str | None) -> Pulls | None:
        """Returns a repository's pull requests, or None if it is no longer in the settings. No name means the first."""
        for repo in self.repos:
            if not name or repo.name.lower() == name.lower():
                return Pulls(repo)
        return None

    def _head(self, repo: GitHubRepo) -> tuple[BaseCommit, Repository]:
        commit = repo.head()
        known = self._latest.get(repo.name)
        if known and known[0].commit == commit:
            return known
        files = repo.read(commit, is_readable)
        index = Index(files.contents, files.skipped)
        for path, reason in list(index.skipped.items())[:MOST_LOGGED]:
            log.warning("skipped a file", repo=repo.name, path=path, reason=reason)
        self._latest[repo.name] = BaseCommit(commit, files.executable), Repository(repo.name, index)
        return self._latest[repo.name]
