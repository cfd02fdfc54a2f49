"""Terraform's values, each of which remembers the literals that it comes from.

That memory is what shows whether a literal serves one pool alone, or whether an edit would change something else too.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from core.artifacts.formats.format import is_computed
from core.model.trees import Keys

UNKNOWN = "${unknown}"


class Place(NamedTuple):
    """Where a literal, a map or a block is written. With no keys, it is a whole file."""

    path: str
    keys: Keys
    line: int

    def lies_in(self, other: "Place") -> bool:
        return self.path == other.path and self.keys[: len(other.keys)] == other.keys


@dataclass(frozen=True, eq=False)
class Value:
    content: Any
    """A dict or a list of values, None, or a scalar as text, in which `UNKNOWN` stands for what is not known."""
    place: Place | None = None
    """Where it is written, if it came from there unchanged."""
    uses: frozenset[Place] = frozenset()
    """The other literals that it was worked out from, or that chose it."""
    merged_in: tuple["Value", ...] = ()
    """Those of its children that `merge` took from an earlier map than the one at `place`."""
    has_more: bool = False
    """Whether it is a map of which only some keys are known, as another resource is."""

    @property
    def is_unknown(self) -> bool:
        return is_computed(self.content)

    @property
    def entries(self) -> list[tuple[str | int, "Value"]]:
        """The children of a map or a list, each with its key. A scalar has none."""
        if isinstance(self.content, dict):
            return list(self.content.items())
        return list(enumerate(self.content)) if isinstance(self.content, list) else []

    @cached_property
    def literals(self) -> frozenset[Place]:
        """Everything written that has a say in it, or in anything under it."""
        own = frozenset([self.place] if self.place else [])
        return united([self.uses, own, *(child.literals for _, child in self.entries)])

    def child(self, key: str) -> "Value":
        """Returns an attribute or an item, `ABSENT` if there surely is none, or else an unknown value."""
        if self is ABSENT or self.is_unknown:
            return self
        found = next((child for its_key, child in self.entries if str(its_key) == key), None)
        if found:
            return found.also_using(self.uses)
        return Value(UNKNOWN, None, self.uses) if self.has_more else ABSENT

    def with_zero_at(self, place: Place) -> "Value":
        """Returns the value as it would be if one literal were 0."""
        children = {key: child.with_zero_at(place) for key, child in self.entries}
        if not children:
            return Value("0") if self.place == place else self
        return replace(self, content=list(children.values()) if isinstance(self.content, list) else children)

    def also_using(self, uses: frozenset[Place]) -> "Value":
        return replace(self, uses=united([self.uses, uses])) if uses and self is not ABSENT else self


ABSENT = Value(UNKNOWN)
"""What an expression gives where Terraform would fail, as for a key that is not there. Only `try` gets past it."""


def united(sets: Iterable[frozenset[Place]]) -> frozenset[Place]:
    """Returns the union of some sets, without a copy if one has them all. Thousands of values may share a large set."""
    every_set = list(sets)
    largest = max(every_set, key=len, default=frozenset())
    more = [other for other in every_set if other is not largest and not other <= largest]
    return largest.union(*more) if more else largest


def computed(content: Any, sources: Iterable[Value]) -> Value:
    """Returns a value that was worked out from others, and so cannot itself be edited."""
    if isinstance(content, bool):
        content = str(content).lower()
    return Value(content, None, united(source.literals for source in sources))


def unknown(sources: Iterable[Value] = ()) -> Value:
    return computed(UNKNOWN, sources)
