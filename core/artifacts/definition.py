"""An object or a release's values as one environment gets them, with where each of its fields can be set."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from core.actions.changes import Caution, Chart, Definition
from core.artifacts.formats.format import END
from core.artifacts.layers import Layered, Spot
from core.artifacts.steps import Chain, DeployerStep, Step, Unfollowed
from core.model.base import replace
from core.model.reasons import Reason
from core.model.trees import Keys, dig, text_at

if TYPE_CHECKING:
    from core.artifacts.repository import Repository


class Stage(NamedTuple):
    """One step on one object's way."""

    step: Step
    own: bool
    """Whether the step serves this environment alone."""
    name: str
    """The object's name when it gets there."""


@dataclass(frozen=True, eq=False)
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
    deployer_path: str = ""
    """The file that has that deployer, if this repository has it."""
    is_live: bool = False
    """Whether the cluster is seen to run that deployer."""
    applied_by: Reason | None = None
    """That deployer, what it applies and at which revision, in words."""
    installed_by: Reason | None = None
    """What makes a Helm release of these values, or has the object in a chart or in Terraform, in words."""
    environment: tuple[str, ...] = ()
    """The names of the environment that it is written for, where its tool has such a thing."""
    destination: str = ""
    """The name of the cluster that its deployer sends it to, if that gives one."""
    doubt: Reason | None = None
    """Why it may be dead code, if its deployer's module sees a reason."""
    shared_because: Reason | None = None
    """Why none of its files may be edited, if a tool gives them all to other environments too."""
    proof: Reason | None = None
    """What shows that it is the source. It is set once a search has chosen it."""
    paths: tuple[str, ...] = ()
    """Every file that it is built from."""
    is_loose: bool = False
    """Whether it is a values file that no release names."""
    is_generated: bool = False
    """Whether it is a ConfigMap that a kustomization generates."""
    unfollowed: tuple[Unfollowed, ...] = ()
    unread_layers: tuple[str, ...] = ()
    inline_values: Any = None
    """The values that its deployer lays over all of its files, and so over the unread ones too."""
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
        return next((step.path for step in reversed(self.chain) if step.is_in_git), self.path)

    def is_built_with(self, other: "SourceDefinition") -> bool:
        """Whether one build, or one file, has both this and another definition."""
        if self.stages and other.stages:
            return self.stages[-1].step is other.stages[-1].step
        return self.top == other.top

    def at(self, *keys: str | int) -> "SourceDefinition":
        return replace(self, keys=self.keys + keys)

    def inside(self, *keys: str | int) -> "SourceDefinition | None":
        text = self.value.find(*self.keys, *keys)
        parsed = text.parsed_as_yaml() if text and text.spots else None
        # No overlay can patch what lies inside a string.
        return replace(self, value=parsed, keys=(), stages=()) if parsed else None

    def place_of(self, *keys: str | int) -> str:
        index = self.repository.index
        trail = self.value.trail(self.keys + keys)
        spots = [spot for value in trail for spot in value.spots if spot.path in index.texts]
        has_none_of_the_keys = bool(keys) and len(trail) <= len(self.keys) + 1
        if not spots or has_none_of_the_keys:
            return self.path
        # A value that is worked out has no line of its own, so the block around it stands in.
        spot = next((spot for spot in reversed(spots) if spot.keys), spots[-1])
        line = (spot.file_format or index.format_of(spot.path)).line_of(index.texts[spot.path], spot.keys)
        return f"{spot.path}:{line}" if line else spot.path

    def doubted(self, doubt: Reason) -> "SourceDefinition":
        return replace(self, doubt=doubt)

    def has_own_place(self, *keys: str | int) -> bool:
        return self.value.own_spot(self.keys + keys) is not None

    def can_add_to(self, *keys: str | int) -> bool:
        return self.end_of_list(keys) is not None

    def why_overlooked(self, field_name: str) -> Reason | None:
        """Says why its deployer would not act on a change to a field, if it would not."""
        kind = text_at(self.value.content, "kind")
        for step in self.chain:
            if isinstance(step, DeployerStep) and (reason := step.overlooks(kind, self.name, field_name)):
                return reason
        return None

    def unfollowed_about(self, field_name: str) -> Unfollowed | None:
        """Returns instructions that may set or copy a field, in a way that is not followed."""
        return next((one for one in self.unfollowed if one.may_touch(field_name)), None)

    def end_of_list(self, keys: Keys) -> Spot | None:
        """Returns where a list can get one more item, without losing the others or reaching another environment."""
        if self.unfollowed_about(str(keys[-1])):
            return None
        present = self.value.find(*self.keys, *keys)
        if present and present.content:
            # A list in any later layer would replace this one, so it can only grow where it is written.
            return next((spot.at(END) for spot in present.spots[-1:] if spot.own), None)
        spot = self.value.own_spot(self.keys + keys)
        return spot.at(END) if spot else None


def as_source(definition: Definition) -> SourceDefinition:
    """Returns a definition that an action hands back as what it really is."""
    assert isinstance(definition, SourceDefinition)
    return definition
