"""Reads parsed YAML and JSON, in which any level may be missing or of another type than expected."""

from collections.abc import Iterator
from typing import Any

Keys = tuple[str | int, ...]
"""The way to a value: a name for each mapping, and a position for each list."""


def dig(value: Any, *keys: str | int) -> Any:
    """Returns the value at some keys, or None if there is none."""
    for key in keys:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and key < len(value):
            value = value[key]
        else:
            return None
    return value


def text_at(value: Any, *keys: str | int) -> str:
    """Returns the scalar at some keys as text, or "" if there is no scalar there."""
    found = dig(value, *keys)
    return "" if found is None or isinstance(found, dict | list) else str(found)


def list_at(value: Any, *keys: str | int) -> list[Any]:
    """Returns the list at some keys, or an empty one."""
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def mapping_at(value: Any, *keys: str | int) -> dict[str, Any]:
    """Returns the mapping at some keys, or an empty one."""
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def flag_at(value: Any, *keys: str | int) -> bool | None:
    """Returns the boolean at some keys, or None if there is none. Like Helm and kubectl, it goes by YAML 1.1."""
    word = text_at(value, *keys).lower()
    if word in ("true", "yes", "on", "y"):
        return True
    if word in ("false", "no", "off", "n"):
        return False
    return None


def entries(value: Any) -> Iterator[tuple[str | int, Any]]:
    """Yields the children of a mapping or a list, each with its key. A scalar has none."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        yield from enumerate(value)


def walk(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields everything under a value, at any depth, with the keys that lead to it."""
    for key, child in entries(value):
        yield (*keys, key), child
        yield from walk(child, (*keys, key))


def nested(keys: Keys, value: Any) -> Any:
    """Wraps a value in one mapping for each key, so that ("a", "b") and 1 give {"a": {"b": 1}}."""
    for key in reversed(keys):
        value = {key: value}
    return value
