"""An object or a release's values as one environment gets them, and where each of its fields can be set."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from core.actions.changes import Chart
from core.artifacts.builds import Builds, Chain, Step
from core.artifacts.layers import Layered
from core.model.trees import Keys, dig


class Stage(NamedTuple):
    """A step on an object's way, and the object's name when it gets there."""

    step: Step
    own: bool
    name: str


@dataclass(frozen=True)
class SourceDefinition:
    builds: Builds
    value: Layered
    path: str
    name: str
    namespace: str | None
    stages: tuple[Stage, ...] = ()
    keys: Keys = ()
    """From the value's root to the part that this stands for."""
    chart: Chart | None = None
    deployer: str | None = None
    paths: tuple[str, ...] = ()
    """Every file that it is built from."""
    is_loose: bool = False
    """Whether it is a values file that no release names."""
    is_generated: bool = False
    unfollowed: tuple[tuple[str, str], ...] = ()
    """Files with instructions that gpuwaste cannot follow, and their text. No text means that it is missing."""
    cautions: tuple[str, ...] = ()

    @property
    def content(self) -> Any:
        return dig(self.value.content, *self.keys)

    @property
    def chain(self) -> Chain:
        return tuple(stage.step for stage in self.stages)

    @property
    def top(self) -> str:
        """The file that tells this environment from the others."""
        return self.stages[-1].step.path if self.stages else self.path

    def at(self, *keys: str) -> "SourceDefinition":
        return replace(self, keys=self.keys + keys)
