"""Remembers which fields of which resources each literal reaches."""

from collections import defaultdict
from typing import NamedTuple

from core.artifacts.deployers.terraform.environments import Environment
from core.artifacts.deployers.terraform.values import Place
from core.model.trees import Keys


class Field(NamedTuple):
    """One field of one resource in one environment."""

    environment: Environment
    address: str
    keys: Keys


class Readers:
    """The fields that read each literal.

    Every field that comes out of a loop reads all that went into it, so fields that read the same literals are kept
    as one group. A pair for each field and literal would take gigabytes in a large repository.
    """

    def __init__(self) -> None:
        self._group_by_places: dict[frozenset[Place], list[Field]] = {}
        self._groups_by_place: dict[Place, list[list[Field]]] = defaultdict(list)

    def add(self, reader: Field, places: frozenset[Place]) -> None:
        """Notes that a field reads some literals."""
        if places not in self._group_by_places:
            group: list[Field] = []  # both tables hold this very list, so a later reader is added to it only once
            self._group_by_places[places] = group
            for place in places:
                self._groups_by_place[place].append(group)
        self._group_by_places[places].append(reader)

    def of(self, place: Place) -> set[Field]:
        """Returns every field that reads a literal."""
        return {reader for group in self._groups_by_place.get(place, ()) for reader in group}
