"""One commit of one repository, as all deployers together see it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers import DEPLOYERS
from core.artifacts.deployers.deployer import Deployer
from core.artifacts.index import Index
from core.model.cluster.inventory import repo_named

SomeDeployer = TypeVar("SomeDeployer", bound=Deployer)


@dataclass(eq=False)
class Repository:
    name: str | None
    """Its OWNER/NAME, or None for a local checkout."""
    index: Index

    @cached_property
    def deployers(self) -> list[Deployer]:
        """One of each deployer. They keep what they have worked out about this commit."""
        return [deployer_type(self) for deployer_type in DEPLOYERS]

    def deployer(self, deployer_type: type[SomeDeployer]) -> SomeDeployer:
        """Returns one deployer, for another that builds on it."""
        return next(deployer for deployer in self.deployers if isinstance(deployer, deployer_type))

    def objects(self, kind: str) -> list[SourceDefinition]:
        """Returns every object of a kind, once for each environment that gets it."""
        return [definition for deployer in self.deployers for definition in deployer.objects(kind)]

    def deployer_of(self, source: SourceDefinition, kind: str) -> SourceDefinition | None:
        """Returns the object of some kind that deploys a definition, if Git has it for just one environment."""
        found = [one for one in self.objects(kind) if one.name == source.deployer and one.path == source.top]
        return found[0] if len(found) == 1 else None

    def values(self, words: tuple[str, ...]) -> list[SourceDefinition]:
        """Returns the values of every Helm release, and each values file of no release that has any of some words."""
        return [definition for deployer in self.deployers for definition in deployer.values(words)]

    def may_be_at(self, url: str) -> bool:
        """Whether a Git address may be this repository's. A local checkout may be any."""
        return self.name is None or repo_named(url) in (None, self.name.lower())
