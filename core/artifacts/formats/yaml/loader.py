"""Parses YAML with every scalar as text, just as it was written, so that a team named `no` or `007` stays that."""

import sys
from functools import lru_cache
from typing import Any

import yaml

# Aliases let a small file expand without bound. Without them, no file has more values than characters.
SPARE_VALUES = 10_000
NULLS = ("", "~", "null", "Null", "NULL")
MERGE = "<<"
UNREADABLE = (yaml.YAMLError, UnicodeError, RecursionError)


# An edit reads one text several times. Nothing changes the nodes, so they can be shared.
@lru_cache(maxsize=4)
def compose(text: str | bytes) -> list[yaml.Node]:
    """Parses each document into nodes, which know where in the text they are.

    It uses libyaml, which reads what Kubernetes' own tools read, such as a tab after a colon, and bounds nesting.
    """
    return list(yaml.compose_all(text, yaml.CBaseLoader))


def load(text: str | bytes, *, unique_keys: bool = False) -> list[Any]:
    """Parses each document into plain values. Every alias becomes a copy, so nothing in the result is shared."""
    builder = _Builder(len(text) + SPARE_VALUES, unique_keys)
    return [builder.value(node) for node in compose(text)]


def load_if_readable(text: str) -> list[Any]:
    """Parses text that may or may not be YAML, such as a ConfigMap's value. If it is not, there are no documents."""
    try:
        return load(text)
    except UNREADABLE:
        return []


def check_syntax(text: str) -> None:
    """Raises if text is not YAML. This is many times quicker than loading it, since it builds nothing."""
    yaml.CBaseLoader(text).raw_parse()


class _Builder:
    """Turns nodes into values, and stops at `allowance` values in all."""

    def __init__(self, allowance: int, unique_keys: bool) -> None:
        self._left = allowance
        self._unique_keys = unique_keys

    def value(self, node: yaml.Node) -> Any:
        self._left -= 1
        if self._left < 0:
            raise yaml.MarkedYAMLError(problem="it expands to too many values through its aliases")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        return self._mapping(node)

    def _mapping(self, node: yaml.Node) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(problem="a key is not plain text", problem_mark=key.start_mark)
            if self._unique_keys and key.value in own:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
            own[sys.intern(key.value)] = self.value(value)
        # A merge key brings in one mapping or a list of them. Its own keys win, and then the earlier mapping's.
        merged = own.pop(MERGE, [])
        for inherited in merged if isinstance(merged, list) else [merged]:
            if isinstance(inherited, dict):
                own = inherited | own
        return own
