"""Somewhere to keep what is slow or costly to ask again. Anything in it may be lost."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Cache(Protocol):
    def get_many(self, keys: Sequence[str]) -> list[bytes | None]: ...

    def set_many(self, entries: Mapping[str, bytes]) -> None: ...
