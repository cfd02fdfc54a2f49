"""What an action may ask of the repositories, and the changes that it answers with. An action never sees a file."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

from core.actions.targets.charts import ChartKeys
from core.model.cluster.inventory import Origin, Workload
from core.model.reasons import Reason, Wording
from core.model.trees import Keys, text_at


class NextStep(NamedTuple):
    """Advice that takes the place of an action's own."""

    how: str
    title: str | None = None
    """A new title, where the change itself is no longer advised. Its risks are then left out too."""
    snippet: str | None = None
    objects: Sequence[Mapping[str, Any]] = ()
    """Manifests for a person to apply, which are shown as the snippet."""


class DeclinedError(Exception):
    """No edit would be both safe and effective. Its reason tells the team why."""

    def __init__(self, kind: Wording, /, **facts: Any) -> None:
        self.reason = Reason(kind, **facts)
        self.step: NextStep | None = None
        super().__init__(self.reason)

    def advising(
        self, how: str, title: str | None = None, snippet: str | None = None, objects: Sequence[Mapping[str, Any]] = ()
    ) -> Self:
        """Adds what to do instead, for a decline that makes the action's usual advice wrong."""
        self.step = NextStep(how, title, snippet, objects)
        return self


class NotFoundError(DeclinedError):
    """The definition that was searched for is not in the repositories, or not surely."""

    def __init__(self, kind: Wording, search: "Search", /, **facts: Any) -> None:
        super().__init__(kind, **facts)
        self.search = search
        self.likeliest: Sequence[str] = ()
        """The entries of the `sources` setting that would each settle the search, the likeliest first."""
        self.mention: str | None = None
        """A file and line with the name, for a search that found no definition at all."""

    def suggesting(self, likeliest: Sequence[str]) -> Self:
        self.likeliest = likeliest
        return self


class AmbiguousError(NotFoundError):
    """Several definitions fit, and nothing tells which of them this cluster runs."""


class Chart(NamedTuple):
    """What is known of a Helm release's chart."""

    names: tuple[str, ...] = ()
    """Its own name, and then those of the charts that it wraps."""
    templates: tuple[str, ...] = ()
    """The text of its templates, if the chart is in the repository."""
    wrapped: Mapping[str, tuple[str, ...]] = {}
    """The templates of each chart that it wraps, by name."""
    folder: str | None = None
    """Where it is, if it is in the repository."""


class Definition(Protocol):
    """An object or a Helm release's values, as one environment gets them."""

    @property
    def content(self) -> Any:
        """Its fields after all patches and layers, with every scalar as text."""

    @property
    def path(self) -> str:
        """The file that first defines it."""

    @property
    def name(self) -> str: ...

    @property
    def namespace(self) -> str | None: ...

    @property
    def chart(self) -> Chart | None:
        """The chart that these values are for, or None if this is an object."""

    @property
    def is_generated(self) -> bool:
        """Whether it is a ConfigMap that a kustomization generates, whose name then changes with its data."""

    @property
    def unread_layers(self) -> tuple[str, ...]:
        """The names of the places with more of its values that gpuwaste cannot read, such as a Secret."""

    def at(self, *keys: str | int) -> "Definition":
        """Returns a part of it as a definition of its own."""

    def inside(self, *keys: str | int) -> "Definition | None":
        """Returns the YAML that one of its strings holds, or None if that is not YAML."""

    def place_of(self, *keys: str | int) -> str:
        """Returns the file and line that have the last word on a field, or on its nearest parent, for a message."""

    def has_own_place(self, *keys: str | int) -> bool:
        """Whether a field can be set in a file that no other environment gets, and so needs no patch."""

    def can_add_to(self, *keys: str | int) -> bool:
        """Whether a list can get one more item, without losing the others or reaching another environment."""

    def doubted(self, doubt: Reason) -> "Definition":
        """Returns it marked as not proved to be the source, so that only the `sources` setting can vouch for it."""


class Search(NamedTuple):
    """What is being looked for, with all that could tell it from its namesakes."""

    what: str
    """It in words, such as "source of ml/ranker"."""
    name: str
    """Its key in the `sources` setting."""
    namespace: str | None = None
    origin: Origin = Origin()
    namesakes: Mapping[str, Origin] = {}
    """By namespace, what else is running that a file with no namespace could be for."""
    is_applied_by_hand: bool = False
    """Whether no deployer is to be expected, as with eksctl."""
    takes_hints: bool = True
    """Whether an entry in the `sources` setting could help."""


class DefinitionFinder(Protocol):
    """Looks definitions up in the repositories."""

    @property
    def cluster(self) -> str:
        """The `cluster` setting."""

    def objects(self, kind: str) -> list[Definition]:
        """Returns every object of a kind, once for each environment that gets it."""

    def named(self, kind: str, name: str) -> list[Definition]:
        """Returns those of them that have a name."""

    def values(self, *words: str) -> list[Definition]:
        """Returns the values of every Helm release, and each values file of no release that has any of some words."""

    def only(self, candidates: Sequence[Definition], search: Search, guesses: Sequence[Definition] = ()) -> Definition:
        """Returns the one candidate that is proved to be this cluster's. Raises NotFoundError if there is none.

        `guesses` only resemble what is sought. One is taken only if the `sources` setting vouches for it.
        """

    def known_chart(self, name: str) -> ChartKeys | None:
        """Returns the keys of a chart that gpuwaste or the `charts` setting knows."""

    def workload(self, workload: Workload) -> Definition:
        """Returns a workload's manifest, or the values of its release. Raises NotFoundError likewise."""

    def built_with(self, definition: Definition, kind: str, surely: bool = False) -> list[Definition]:
        """Returns the objects of a kind that reach the same cluster as a definition, or unless `surely`, that may."""


class SetField(NamedTuple):
    """A field to set in a definition. The file that it goes into is chosen later."""

    where: Definition
    keys: Keys
    value: Any


class AddFile(NamedTuple):
    """A new file with some objects, to be applied together with a definition."""

    where: Definition
    file_name: str
    comment: str
    objects: Sequence[Mapping[str, Any]]


class AddItem(NamedTuple):
    """An item to add to the end of a list in a definition. The list is made if it is missing."""

    where: Definition
    keys: Keys
    item: Any


class ReplaceObject(NamedTuple):
    """Makes an object into one of another kind, in its place and under its name."""

    where: Definition
    api_version: str
    kind: str
    spec: Mapping[str, Any]


class HandOver(NamedTuple):
    """Leaves a workload's replicas to an autoscaler, so that what deploys it does not put Git's count back.

    Any action that lets an autoscaler choose the count yields one. `where` is the workload's own source.
    """

    where: Definition
    workload: Workload
    least_replicas: int = 0
    """The count that Git must have at least, so that applying it can take no replica away."""
    count_keys: Keys | None = None
    """Where the source has its count, if that is known."""


class Caution(Reason):
    """Something that a reviewer should know, and that only the repository shows."""


Change = SetField | AddItem | AddFile | ReplaceObject | HandOver | Caution


class BadValue(Wording):
    NOT_A_NUMBER = "in {path}, {name} is not a plain number"


def number_at(where: Definition, keys: Keys, default: int) -> int:
    """Reads a definition's field as a whole number, or declines and names its line."""
    text = text_at(where.content, *keys) or str(default)
    if not text.isdecimal():
        raise DeclinedError(BadValue.NOT_A_NUMBER, path=where.place_of(*keys), name=keys[-1])
    return int(text)


def plain_number(text: str, name: str, where: Definition) -> int:
    """Reads a field as a whole number, or declines. Anything else may be a variable or a template of unknown value."""
    if not text.isdecimal():
        raise DeclinedError(BadValue.NOT_A_NUMBER, path=where.path, name=name)
    return int(text)
