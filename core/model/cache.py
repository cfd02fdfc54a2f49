"""The interfaces of a cache and of a store of facts, so that code which uses them need not know about Redis."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol


class Cache(Protocol):
    """Keeps answers that are slow or costly to ask for again. Any entry may be lost at any time."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Returns the entry for each key, in order, or None where there is none."""

    def set_many(self, entries: Mapping[str, bytes]) -> None: ...


class FactStore(Protocol):
    """Keeps what cannot be asked for again, such as a deleted namespace's team. Nothing in it expires or is evicted."""

    def read(self) -> dict[str, tuple[float, Any]]:
        """Returns each fact by name: when it was last noted, and its value."""

    def write(self, facts: Mapping[str, tuple[float, Any] | None]) -> None:
        """Stores some facts, and deletes those that are None."""
