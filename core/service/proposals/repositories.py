"""Reads and indexes the latest commit of each repository in the settings, once for each commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import structlog

from core.artifacts.formats import is_readable
from core.artifacts.index import Index
from core.artifacts.repository import Repository
from core.model.errors import GpuWasteError
from core.repos.github_repo import GitHubRepo
from core.repos.pulls import BaseCommit, Pulls

log = structlog.get_logger()

MOST_LOGGED = 20


class Heads(NamedTuple):
    """The latest commit of every repository."""

    bases: dict[str | None, BaseCommit]
    """What a pull request is built on, by the repository's name."""
    indexed: list[Repository]
    """All of them. One that could not be read is there too, empty and marked, since it could hide a rival source."""
    failure: GpuWasteError | None = None
    """Why some of them could not be read."""


@dataclass
class Repositories:
    repos: Sequence[GitHubRepo]
    _latest: dict[str, tuple[BaseCommit, Repository]] = field(default_factory=dict, init=False)

    def heads(self) -> Heads:
        """Returns them all. It raises only if none of them can be read."""
        bases: dict[str | None, BaseCommit] = {}
        indexed = []
        failure = None
        for repo in self.repos:
            try:
                bases[repo.name], repository = self._head(repo)
            except GpuWasteError as error:
                failure = failure or error
                repository = Repository(repo.name, Index({}), is_unreadable=True)
            indexed.append(repository)
        if failure and not bases:
            raise failure
        return Heads(bases, indexed, failure)

    def pulls(self, name: str | None) -> Pulls | None:
        """Returns a repository's pull requests, or None if it is no longer in the settings. No name means the first."""
        for repo in self.repos:
            if not name or repo.name.lower() == name.lower():
                return Pulls(repo)
        return None

    def base_of(self, repo: GitHubRepo) -> BaseCommit:
        """Returns one repository's latest commit."""
        base, _ = self._head(repo)
        return base

    def _head(self, repo: GitHubRepo) -> tuple[BaseCommit, Repository]:
        commit = repo.head()
        known = self._latest.get(repo.name)
        if known and known[0].commit == commit:
            return known
        files = repo.read(commit, is_readable)
        index = Index(files.contents, files.skipped, files.links)
        for path, reason in list(index.skipped.items())[:MOST_LOGGED]:
            log.warning("skipped a file", repo=repo.name, path=path, reason=reason)
        self._latest[repo.name] = BaseCommit(commit, files.executable), Repository(repo.name, index, repo.base_branch)
        return self._latest[repo.name]
