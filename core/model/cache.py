"""The interface of a cache, so that code which caches need not know about Redis."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Cache(Protocol):
    """Keeps answers that are slow or costly to ask for again. Any entry may be lost at any time."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Returns the entry for each key, in order, or None where there is none."""

    def set_many(self, entries: Mapping[str, bytes]) -> None: ...
