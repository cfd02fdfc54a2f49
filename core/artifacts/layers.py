"""Values laid over one another, as patches and Helm values are, that remember where each part is written."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from core.artifacts.loader import load_if_readable
from core.artifacts.spans import INSIDE
from core.model.trees import Keys, dig, entries, text_at


class Spot(NamedTuple):
    path: str
    keys: Keys
    own: bool
    """Whether nothing but this one object, in this one environment, is built from it."""
    depth: int = 0
    """How many kustomizations had been applied before it."""
    final: bool = False
    """Whether it replaces what lies beneath, so that no earlier layer can have a say."""
    form: Literal["yaml", "env", "literals"] = "yaml"

    def at(self, *keys: str | int) -> "Spot":
        return self._replace(keys=self.keys + keys)


@dataclass(frozen=True, slots=True)
class Layered:
    content: Any
    spots: tuple[Spot, ...]
    """The last one wins."""
    parts: Mapping[str | int, "Layered"] | None = None
    """Only where the children do not all come from these same spots."""

    @classmethod
    def joined(cls, parts: Mapping[str | int, "Layered"], spots: tuple[Spot, ...], is_list: bool = False) -> "Layered":
        contents = {key: part.content for key, part in parts.items()}
        return cls(list(contents.values()) if is_list else contents, spots, parts)

    def child(self, key: str | int) -> "Layered | None":
        if self.parts is not None:
            return self.parts.get(key)
        if dig(self.content, key) is None and not (isinstance(self.content, dict) and key in self.content):
            return None
        return Layered(self.content[key], tuple(spot.at(key) for spot in self.spots))

    def children(self) -> dict[str | int, "Layered"]:
        return {key: child for key, _ in entries(self.content) if (child := self.child(key))}

    def trail(self, keys: Keys) -> list["Layered"]:
        """Itself, and each value along the keys for as far as they exist."""
        trail = [self]
        while len(trail) <= len(keys) and (child := trail[-1].child(keys[len(trail) - 1])):
            trail.append(child)
        return trail

    def find(self, *keys: str | int) -> "Layered | None":
        trail = self.trail(keys)
        return trail[-1] if len(trail) > len(keys) else None

    def inside(self) -> "Layered | None":
        """The YAML that this string holds."""
        content = dig(load_if_readable(self.content), 0) if isinstance(self.content, str) else None
        spot = self.spots[-1]
        return Layered(content, (spot.at(INSIDE, 0) if spot.keys else spot.at(0),)) if content else None

    def under(self, upper: "Layered", by_name: bool = False) -> "Layered":
        """Mappings merge. Lists do only `by_name`, as in a strategic merge, which puts the patch's items first."""
        spots = self.spots + upper.spots
        if isinstance(self.content, dict) and isinstance(upper.content, dict):
            parts = self.children()
            for key, new in upper.children().items():
                parts[key] = parts[key].under(new, by_name) if key in parts else new
            return Layered.joined(parts, spots)
        if by_name and _has_names(self.content) and _has_names(upper.content):
            old = {text_at(item.content, "name"): item for item in self.children().values()}
            new_items = {text_at(item.content, "name"): item for item in upper.children().values()}
            items = [old.pop(name).under(item, True) if name in old else item for name, item in new_items.items()]
            return Layered.joined(dict(enumerate([*items, *old.values()])), spots, is_list=True)
        return upper

    def with_value(self, keys: Keys, value: "Layered | None", inserts: bool = False) -> "Layered":
        """As a JSON patch or a Helm parameter does it. None removes."""
        if not keys:
            return replace(value, spots=tuple(s._replace(final=True) for s in value.spots)) if value else self
        key, parts, is_list = keys[0], self.children(), isinstance(self.content, list)
        if is_list:
            key = int(key) if str(key).isdecimal() else len(parts)
        new = parts.get(key, Layered({}, ())).with_value(keys[1:], value, inserts) if value or keys[1:] else None
        if not is_list:
            others = {name: part for name, part in parts.items() if name != key}
            return Layered.joined(parts | {key: new} if new else others, self.spots)
        items = list(parts.values())
        items[int(key) : int(key) + (not inserts or len(keys) > 1)] = [new] if new else []
        return Layered.joined(dict(enumerate(items)), self.spots, is_list=True)

    def own_spot(self, keys: Keys) -> Spot | None:
        """Where a field can be set so that it takes effect, and reaches nothing else."""
        trail = self.trail(keys)
        exists = len(trail) > len(keys)
        for depth, value in reversed(list(enumerate(trail))):
            if any(isinstance(key, int) for key in keys[depth:]):
                break
            if spot := next((spot for spot in value.spots[-exists:] if spot.own), None):
                return spot.at(*keys[depth:])
            if any(spot.final for spot in value.spots):
                break
        return None


def _has_names(value: Any) -> bool:
    return isinstance(value, list) and all(text_at(item, "name") for item in value)
