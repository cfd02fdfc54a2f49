"""One commit of one repository, as all deployers together see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers import DEPLOYERS
from core.artifacts.deployers.deployer import Deployer
from core.artifacts.formats.format import as_loaded
from core.artifacts.index import Index
from core.artifacts.mentions import Mentions
from core.artifacts.paths import RemotePath
from core.model.base import replace
from core.model.cluster.inventory import repo_named

SomeDeployer = TypeVar("SomeDeployer", bound=Deployer)

# With one of these revisions, a deployer gets a commit as soon as it is merged.
DEFAULT_BRANCHES = ("", "HEAD", "main", "master")


class OutsideObject(NamedTuple):
    """A deployer that is not written in this repository, though it may apply its files."""

    content: dict[str, Any]
    repo: str | None
    """The other repository that has it, or None if the cluster does."""


@dataclass(eq=False)
class Repository:
    name: str | None
    """Its OWNER/NAME, or None for a local checkout."""
    index: Index
    branch: str | None = None
    """The branch that pull requests go to, if it is not the default one."""
    remotes: tuple[str, ...] = ()
    """The Git addresses of a local checkout."""
    is_unreadable: bool = False
    live: Sequence[dict[str, Any]] = ()
    """The deployers that the cluster runs now."""
    neighbours: Sequence[tuple[str, Index]] = ()
    """The other repositories in the settings, each with its name."""
    _latest_view: list["Repository"] = field(default_factory=list, init=False)

    def seen_with(self, live: Sequence[dict[str, Any]], everyone: Sequence["Repository"]) -> "Repository":
        """Returns this commit together with the deployers outside it. What is worked out lasts until those change."""
        neighbours = [(one.name or "", one.index) for one in everyone if one is not self and not one.is_unreadable]
        if not live and not neighbours:
            return self
        for view in self._latest_view:
            if (view.live is live or view.live == live) and view.neighbours == neighbours:
                return view
        view = replace(self, live=live, neighbours=neighbours)
        self._latest_view = [view]
        return view

    @cached_property
    def deployers(self) -> list[Deployer]:
        """One of each deployer. They keep what they have worked out about this commit."""
        return [deployer_type(self) for deployer_type in DEPLOYERS]

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.index)

    def deployer(self, deployer_type: type[SomeDeployer]) -> SomeDeployer:
        """Returns one deployer, for another that builds on it."""
        return next(deployer for deployer in self.deployers if isinstance(deployer, deployer_type))

    def objects(self, kind: str) -> list[SourceDefinition]:
        """Returns every object of a kind, once for each environment that gets it."""
        return [definition for deployer in self.deployers for definition in deployer.objects(kind)]

    def ever_named(self, kind: str, name: str) -> list[SourceDefinition]:
        """Returns the objects of a kind that have a name, or had it before a kustomization renamed them."""
        alike = [definition for deployer in self.deployers for definition in deployer.objects_like(kind, name)]
        return [one for one in alike if one.name == name or any(stage.name == name for stage in one.stages)]

    def named(self, kind: str, name: str) -> list[SourceDefinition]:
        return [definition for definition in self.ever_named(kind, name) if definition.name == name]

    def deployer_of(self, source: SourceDefinition, kind: str) -> SourceDefinition | None:
        """Returns the object of some kind that deploys a definition, if Git has it for just one environment."""
        found = [one for one in self.named(kind, source.deployer or "") if one.path == source.deployer_path]
        return found[0] if len(found) == 1 else None

    def values(self, words: tuple[str, ...]) -> list[SourceDefinition]:
        """Returns the values of every Helm release, and each values file of no release that has any of some words."""
        return [definition for deployer in self.deployers for definition in deployer.values(words)]

    def outside(self, kind: str) -> Iterator[OutsideObject]:
        """Yields the objects of a kind that the cluster has, and then those of the other repositories."""
        for content in self.live:
            if content["kind"] == kind:
                yield OutsideObject(as_loaded(content), None)
        for name, index in self.neighbours:
            for document in index.documents(kind):
                yield OutsideObject(document.content, name)

    def may_be_at(self, url: str) -> bool:
        """Whether a Git address may be this repository's."""
        named = repo_named(url)
        return named is None or self.may_be(named)

    def may_be(self, repo: str) -> bool:
        """Whether an OWNER/NAME may be this repository. A checkout may be a fork, and one with no remote may be any."""
        if self.name:
            return repo.lower() == self.name.lower()
        own_names = {named.partition("/")[2] for named in map(repo_named, self.remotes) if named}
        return not own_names or repo.lower().partition("/")[2] in own_names

    def path_at(self, address: str) -> str | None:
        """Returns the file or folder that a remote address names, if that points back at this repository."""
        remote = RemotePath.parse(address)
        if not remote or not self.may_be(remote.repo):
            return None
        return remote.path if remote.path in self.index.texts or remote.path in self.index.folders else None

    def follows_merges(self, revision: str) -> bool:
        """Whether a deployer that reads some revision gets a pull request as soon as it is merged."""
        branch = revision.removeprefix("refs/heads/")
        return branch in ("", "HEAD", self.branch) if self.branch else branch in DEFAULT_BRANCHES
