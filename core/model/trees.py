"""Reading what YAML and JSON parse to, where any level may be missing or of another type."""

from collections.abc import Iterator
from typing import Any

Keys = tuple[str | int, ...]


def dig(value: Any, *keys: str | int) -> Any:
    for key in keys:
        if isinstance(value, list):
            value = value[key] if isinstance(key, int) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str | int) -> str:
    found = dig(value, *keys)
    return "" if found is None or isinstance(found, dict | list) else str(found)


def list_at(value: Any, *keys: str | int) -> list[Any]:
    return found if isinstance(found := dig(value, *keys), list) else []


def mapping_at(value: Any, *keys: str | int) -> dict[str, Any]:
    return found if isinstance(found := dig(value, *keys), dict) else {}


def flag_at(value: Any, *keys: str | int) -> bool | None:
    """As YAML 1.1 reads it, which is what Helm and kubectl speak. None if it is no boolean."""
    word = text_at(value, *keys).lower()
    return True if word in ("true", "yes", "on", "y") else False if word in ("false", "no", "off", "n") else None


def entries(value: Any) -> Iterator[tuple[str | int, Any]]:
    yield from value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def walk(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Everything under a value, with the keys that lead to it."""
    for key, child in entries(value):
        yield (*keys, key), child
        yield from walk(child, (*keys, key))
