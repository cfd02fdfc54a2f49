"""What a file format's module has to say."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from core.model.trees import Keys

FieldValue = tuple[Keys, Any]
"""The keys of a field, which start with its document's position in the file, and the value to put there."""

# Two keys with a meaning of their own: to go on in the text that a string holds, and to add to the end of a list.
INSIDE = "\0inside"
END = "\0end"


class UnreadableError(Exception):
    """A file is not valid in its format. The text says what is wrong, and where."""


class FileFormat(ABC):
    @abstractmethod
    def claims(self, path: str) -> bool:
        """Whether a file's name shows that it is in this format."""

    @abstractmethod
    def documents(self, text: str) -> list[Any]:
        """Parses a file, with every scalar as text. Raises UnreadableError if it is not valid."""

    @abstractmethod
    def with_fields(self, text: str, fields: Sequence[FieldValue]) -> str:
        """Returns a file with some fields set and every other byte as it was. Raises DeclinedError if it cannot."""

    def line_of(self, text: str, keys: Keys) -> int | None:
        """Returns the line on which a field is written, if the format can tell."""
        return None

    def kinds_in(self, path: str, text: str) -> set[str]:
        """Returns the kinds of object that a file may define. It is asked of every file, so it must be quick.

        It may raise UnreadableError.
        """
        return set()


def is_computed(value: Any) -> bool:
    """Whether a scalar has a variable or a template in it, so that what the cluster gets is not known."""
    return isinstance(value, str) and ("${" in value or "{{" in value)


def as_loaded(value: Any) -> Any:
    """Returns a new value as it will be read back from a file, with every scalar as text."""
    if isinstance(value, dict):
        return {key: as_loaded(child) for key, child in value.items()}
    if isinstance(value, list):
        return [as_loaded(item) for item in value]
    return value if isinstance(value, str) else json.dumps(value)
