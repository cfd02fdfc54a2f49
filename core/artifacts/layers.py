"""Lays values over one another, as patches and Helm values are, while remembering where each part is written.

That memory is what lets an edit go into the file that has the last word, and that no other environment shares.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from core.artifacts.formats.format import INSIDE, FileFormat
from core.artifacts.formats.yaml.loader import load_if_readable
from core.model.base import replace
from core.model.reasons import Reason
from core.model.trees import Keys, dig, entries, text_at


class Spot(NamedTuple):
    """One place in one file where a value is written."""

    path: str
    keys: Keys
    own: bool
    """Whether nothing but this one object, in this one environment, is built from it."""
    depth: int = 0
    """How many kustomizations had been applied before it."""
    final: bool = False
    """Whether it replaces what lies beneath, so that no earlier layer can have a say."""
    file_format: FileFormat | None = None
    """The format that the file is read in here, if that does not go by its name."""
    in_literals: bool = False
    """Whether its last key is that of an item "KEY=VALUE" in a list, as a generator's literals are."""
    why_not_own: Reason | None = None
    """Why it cannot be edited, where that is not simply because another environment has the same file."""
    instead: str = ""
    """What a person can do about that, where the action's usual advice would do the same harm as the edit."""

    def at(self, *keys: str | int) -> "Spot":
        """Returns the spot of something below this one."""
        return self._replace(keys=self.keys + keys)


@dataclass(frozen=True, slots=True)
class Layered:
    """A value, with every place that has a say in it."""

    content: Any
    spots: tuple[Spot, ...]
    """Where it is written, from the lowest layer up. The last one wins."""
    parts: Mapping[str | int, "Layered"] | None = None
    """Its children. It is None where they all come from these same spots."""

    @classmethod
    def joined(cls, parts: Mapping[str | int, "Layered"], spots: tuple[Spot, ...], is_list: bool = False) -> "Layered":
        """Makes a mapping, or a list, of children that each have their own spots."""
        contents = {key: part.content for key, part in parts.items()}
        return cls(list(contents.values()) if is_list else contents, spots, parts)

    def child(self, key: str | int) -> "Layered | None":
        if self.parts is not None:
            return self.parts.get(key)
        is_null_in_a_mapping = isinstance(self.content, dict) and key in self.content
        if dig(self.content, key) is None and not is_null_in_a_mapping:
            return None
        return Layered(self.content[key], tuple(spot.at(key) for spot in self.spots))

    def children(self) -> dict[str | int, "Layered"]:
        children = {key: self.child(key) for key, _ in entries(self.content)}
        return {key: child for key, child in children.items() if child}

    def trail(self, keys: Keys) -> list["Layered"]:
        """Returns this value, and each one along some keys for as far as they exist."""
        trail = [self]
        for key in keys:
            child = trail[-1].child(key)
            if child is None:
                break
            trail.append(child)
        return trail

    def find(self, *keys: str | int) -> "Layered | None":
        """Returns the value at some keys, or None if there is none."""
        trail = self.trail(keys)
        return trail[-1] if len(trail) > len(keys) else None

    def parsed_as_yaml(self) -> "Layered | None":
        """Returns the YAML that this string holds, as a ConfigMap's value or an Application's `values` may."""
        content = dig(load_if_readable(self.content), 0) if isinstance(self.content, str) else None
        if not content:
            return None
        spot = self.spots[-1]
        is_a_whole_file = not spot.keys
        return Layered(content, (spot.at(0) if is_a_whole_file else spot.at(INSIDE, 0),))

    def under(self, upper: "Layered", by_name: bool = False) -> "Layered":
        """Returns this value with another laid over it.

        Mappings merge, and anything else is replaced. With `by_name`, lists of named items merge too, as in a
        strategic merge patch, which puts its own items first.
        """
        spots = self.spots + upper.spots
        if isinstance(self.content, dict) and isinstance(upper.content, dict):
            parts = self.children()
            for key, new in upper.children().items():
                parts[key] = parts[key].under(new, by_name) if key in parts else new
            return Layered.joined(parts, spots)
        if by_name and _is_list_of_named(self.content) and _is_list_of_named(upper.content):
            lower_items = self._items_by_name()
            items = []
            for name, item in upper._items_by_name().items():
                items.append(lower_items.pop(name).under(item, by_name=True) if name in lower_items else item)
            return Layered.joined(dict(enumerate([*items, *lower_items.values()])), spots, is_list=True)
        return upper

    def with_value(self, keys: Keys, value: "Layered | None", inserts: bool = False) -> "Layered":
        """Returns this value with one field replaced, as a JSON patch or a Helm parameter does it. None removes it.

        With `inserts`, a list's item goes before the one at its position, and not in its place.
        """
        if not keys:
            return replace(value, spots=tuple(spot._replace(final=True) for spot in value.spots)) if value else self
        parts = self.children()
        key = keys[0]
        deeper = keys[1:]
        if isinstance(self.content, list):
            key = int(key) if str(key).isdecimal() else len(parts)  # "-" stands for the end
        new = None
        if value or deeper:
            new = parts.get(key, Layered({}, ())).with_value(deeper, value, inserts)

        if isinstance(self.content, list):
            items = list(parts.values())
            replaced = 0 if inserts and not deeper else 1
            items[int(key) : int(key) + replaced] = [new] if new else []
            return Layered.joined(dict(enumerate(items)), self.spots, is_list=True)
        if new:
            parts[key] = new
        else:
            parts.pop(key, None)
        return Layered.joined(parts, self.spots)

    def own_spot(self, keys: Keys) -> Spot | None:
        """Returns where a field can be set so that it takes effect and reaches nothing else, if
        there is such a place.
        """
        trail = self.trail(keys)
        exists = len(trail) > len(keys)
        for depth, value in reversed(list(enumerate(trail))):
            remaining = keys[depth:]
            if any(isinstance(key, int) for key in remaining):
                return None  # a list's item cannot be added to a layer that lacks the list
            # A field that exists can only be changed in the layer that has the last word.
            for spot in value.spots[-1:] if exists else value.spots:
                if spot.own:
                    return spot.at(*remaining)
            if any(spot.final for spot in value.spots):
                return None
        return None

    def _items_by_name(self) -> dict[str, "Layered"]:
        return {text_at(item.content, "name"): item for item in self.children().values()}


def _is_list_of_named(value: Any) -> bool:
    return isinstance(value, list) and all(text_at(item, "name") for item in value)
