"""An object or a release's values as one environment gets them, with where each of its fields can be set."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from core.actions.changes import Caution, Chart, Definition
from core.artifacts.formats.format import END
from core.artifacts.layers import Layered, Spot
from core.artifacts.steps import Chain, Step, Unfollowed
from core.model.base import replace
from core.model.trees import Keys, dig

if TYPE_CHECKING:
    from core.artifacts.repository import Repository


class Stage(NamedTuple):
    """One step on one object's way."""

    step: Step
    own: bool
    """Whether the step serves this environment alone."""
    name: str
    """The object's name when it gets there."""


@dataclass(frozen=True)
class SourceDefinition:
    """A `Definition` with all that is needed to edit it. Actions see only the narrower interface."""

    repository: "Repository"
    value: Layered
    path: str
    name: str
    namespace: str | None
    stages: tuple[Stage, ...] = ()
    keys: Keys = ()
    """The way from the value's root to the part that this stands for."""
    chart: Chart | None = None
    deployer: str | None = None
    """The name of the Application or Kustomization that applies it."""
    paths: tuple[str, ...] = ()
    """Every file that it is built from."""
    is_loose: bool = False
    """Whether it is a values file that no release names."""
    is_generated: bool = False
    """Whether it is a ConfigMap that a kustomization generates."""
    unfollowed: tuple[Unfollowed, ...] = ()
    unread_layers: tuple[str, ...] = ()
    cautions: tuple[Caution, ...] = ()

    @property
    def content(self) -> Any:
        return dig(self.value.content, *self.keys)

    @property
    def chain(self) -> Chain:
        return tuple(stage.step for stage in self.stages)

    @property
    def top(self) -> str:
        """The last file on its way, which is what tells this environment from the others."""
        return self.stages[-1].step.path if self.stages else self.path

    def at(self, *keys: str) -> "SourceDefinition":
        return replace(self, keys=self.keys + keys)

    def end_of_list(self, keys: Keys) -> Spot | None:
        """Returns where a list can get one more item, without losing the others or reaching another environment."""
        spot = self.value.own_spot(self.keys + keys)
        return spot.at(END) if spot else None


def as_source(definition: Definition) -> SourceDefinition:
    """Returns a definition that an action hands back as what it really is."""
    assert isinstance(definition, SourceDefinition)
    return definition
