"""Checks on the shape of JSON. Each yields what is wrong, and where."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sandbox.loopback import Json

Problems = Iterator[str]
Check = Callable[[Json, str], Problems]


def string(value: object, at: str, most: float = math.inf) -> Problems:
    """Yields a problem unless the value is a string of 1 to `most` characters."""
    if not isinstance(value, str):
        yield f"{at}: must be a string"
    elif not value:
        yield f"{at}: must not be empty"
    elif len(value) > most:
        yield f"{at}: {len(value)} characters, over the limit of {most}"


def optional(owner: Json, key: str, at: str, most: float = math.inf) -> Problems:
    """Checks `owner[key]` as a string, if the key is there."""
    if key in owner:
        yield from string(owner[key], f"{at}.{key}", most)


def choice(value: object, at: str, allowed: Iterable[str]) -> Problems:
    """Yields a problem unless the value is one of `allowed`."""
    if value not in tuple(allowed):
        yield f"{at}: {value!r} is not one of {', '.join(allowed)}"


def nested(value: object, at: str, check: Check) -> Problems:
    """Checks that the value is an object, and then runs `check` on it."""
    if isinstance(value, dict):
        yield from check(value, at)
    else:
        yield f"{at}: must be an object"


def count(items: object, at: str, least: int, most: float) -> Problems:
    """Yields a problem unless `items` is a list of `least` to `most` items."""
    if not isinstance(items, list):
        yield f"{at}: must be a list"
    elif len(items) < least:
        yield f"{at}: must not be empty"
    elif len(items) > most:
        yield f"{at}: {len(items)} items, over the limit of {most}"


def each(items: object, at: str, check: Check, least: int = 1, most: float = math.inf) -> Problems:
    """Checks the length of a list, and runs `check` on each object in it."""
    yield from count(items, at, least, most)
    for position, item in enumerate(listed(items)):
        yield from nested(item, f"{at}[{position}]", check)


def one_of(checks: Mapping[str, Check]) -> Check:
    """Returns a check that picks one of `checks` by an object's `type`, and refuses any other type."""

    def check(item: Json, at: str) -> Problems:
        yield from choice(item.get("type"), f"{at}.type", checks)
        if chosen := checks.get(str(item.get("type"))):
            yield from chosen(item, at)

    return check


def listed(items: object) -> list[Any]:
    """Returns `items` if it is a list, and otherwise an empty list."""
    return items if isinstance(items, list) else []


def values_of(items: object, key: str) -> list[str]:
    """Returns, as text, the value of `key` in each object of a list that has it."""
    return [str(item[key]) for item in listed(items) if isinstance(item, dict) and key in item]


def repeats(values: Iterable[str], at: str, what: str) -> Problems:
    """Yields a problem for each value that occurs more than once."""
    return (f"{at}: {what} {value!r} is repeated" for value, times in Counter(values).items() if times > 1)
