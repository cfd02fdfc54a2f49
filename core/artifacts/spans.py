"""Sets one field by replacing the span that the parser found, so that every other byte stays."""

import difflib
import json
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from core.actions.action import DeclinedError
from core.artifacts.index import dig
from core.artifacts.loader import TextLoader, load
from core.model.proposals import Edit

BYTE_ORDER_MARK = "\ufeff"


class Span(NamedTuple):
    start: int
    end: int
    text: str


def set_field(text: str, position: int, keys: tuple[str, ...], value: str) -> str:
    """`value` is a plain scalar. The mapping that holds the field must exist; the field need not."""
    if text.startswith(BYTE_ORDER_MARK):  # the parser's offsets leave it out
        return BYTE_ORDER_MARK + set_field(text[1:], position, keys, value)
    root = list(yaml.compose_all(text, TextLoader))[position]
    span = _span(text, root, keys, value)
    edited = text[: span.start] + span.text + text[span.end :]
    if not _changes_only(text, edited, position, keys, value):
        raise DeclinedError(f"{'.'.join(keys)} is shared through a YAML anchor, so other values would change too")
    return edited


def edits_between(path: str, before: str, after: str) -> Iterator[Edit]:
    old, new = (text.replace("\r\n", "\n").split("\n") for text in (before, after))
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield Edit(path=path, line=i + 1, removed=tuple(old[i:j]), added=tuple(new[k:m]))


def _span(text: str, node: yaml.Node, keys: tuple[str, ...], value: str) -> Span:
    parent_key = node
    for name in keys[:-1]:
        if not (entry := _entry(node, name)):
            raise DeclinedError(f"{name} is not written out in the file")
        parent_key, node = entry
    if entry := _entry(node, keys[-1]):
        return _replacement(entry[1], keys, value)
    if not isinstance(node, yaml.MappingNode) or not node.value:
        raise DeclinedError(f"{'.'.join(keys[:-1])} is empty")
    first = node.value[0][0].start_mark
    if node.flow_style:
        quote = node.value[0][0].style  # so that JSON stays JSON
        return Span(first.index, first.index, f"{quote}{keys[-1]}{quote}: {value}, ")
    # Straight under the parent's line, so that no comment is parted from the key that it is about.
    line_end = text.index("\n", parent_key.end_mark.index) + 1
    newline = "\r\n" if text.endswith("\r\n", 0, line_end) else "\n"
    return Span(line_end, line_end, f"{' ' * first.column}{keys[-1]}: {value}{newline}")


def _replacement(node: yaml.Node, keys: tuple[str, ...], value: str) -> Span:
    if not isinstance(node, yaml.ScalarNode) or node.style not in ("", "'", '"') or not node.value:
        raise DeclinedError(f"{'.'.join(keys)} is not a simple value")
    # Counted from the end, which leaves any anchor, tag and quotes in place.
    end = node.end_mark.index - bool(node.style)
    return Span(end - len(node.value), end, value)


def _entry(node: yaml.Node, name: str) -> tuple[yaml.Node, yaml.Node] | None:
    entries = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(entries) if key.value == name), None)  # the last wins


def _changes_only(before: str, after: str, position: int, keys: tuple[str, ...], value: str) -> bool:
    expected = json.loads(json.dumps(load(before)))  # a copy in which aliases no longer share anything
    dig(expected[position], *keys[:-1])[keys[-1]] = value
    try:
        return bool(load(after) == expected)
    except yaml.YAMLError:
        return False
