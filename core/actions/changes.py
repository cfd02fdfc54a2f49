"""What an action may ask of the repositories, and the changes that it answers with."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from core.model.cluster.inventory import Origin, Workload
from core.model.trees import Keys

GPU = "nvidia.com/gpu"


class DeclinedError(Exception):
    """No edit would be both safe and effective. The text tells the team why."""


class NotFoundError(DeclinedError):
    """The source is missing, or there are several. `name` is what a person can point at it by."""

    def __init__(self, reason: str, name: str) -> None:
        super().__init__(reason)
        self.name = name


class AmbiguousError(NotFoundError):
    pass


class Chart(NamedTuple):
    names: tuple[str, ...] = ()
    """Its own, and those of the charts that it wraps."""
    templates: tuple[str, ...] = ()
    """Their text, if the chart is in the repository."""
    wrapped: Mapping[str, tuple[str, ...]] = {}
    """The same for each chart that it wraps."""


class Definition(Protocol):
    """An object or a Helm release's values, as one environment gets them, with every scalar as text."""

    @property
    def content(self) -> Any: ...
    @property
    def path(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def namespace(self) -> str | None: ...
    @property
    def chart(self) -> Chart | None:
        """None for an object."""

    @property
    def cautions(self) -> tuple[str, ...]: ...

    def at(self, *keys: str) -> "Definition": ...


class Wanted(NamedTuple):
    what: str
    name: str
    """Its key in the `sources` setting."""
    namespace: str | None = None
    origin: Origin = Origin()
    namesakes: Mapping[str, Origin] = {}
    """By namespace: what else is running that a file with no namespace could be for."""


class Sources(Protocol):
    def objects(self, kind: str) -> list[Definition]: ...

    def values(self, *words: str) -> list[Definition]:
        """Every Helm release, and each values file that no release names and that has one of these words."""

    def only(self, candidates: Sequence[Definition], wanted: Wanted) -> Definition:
        """The one that this cluster runs."""

    def workload(self, workload: Workload) -> Definition: ...

    def built_with(self, definition: Definition, kind: str, surely: bool = False) -> list[Definition]:
        """Objects that reach the same cluster as this one, or unless `surely`, that may."""


class Set(NamedTuple):
    where: Definition
    keys: Keys
    value: Any


class Add(NamedTuple):
    """A new file, which is applied together with an object."""

    beside: Definition
    file_name: str
    comment: str
    objects: Sequence[Mapping[str, Any]]


class Caution(NamedTuple):
    """What a reviewer should know, and only the source shows."""

    text: str


Change = Set | Add | Caution


def plain_number(text: str, name: str, where: Definition) -> int:
    """Anything else may be a variable or a template, whose value is not known."""
    if not text.isdecimal():
        raise DeclinedError(f"in {where.path}, {name} is not a plain number")
    return int(text)
