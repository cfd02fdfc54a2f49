"""Sets fields by replacing spans that the parser found, so that every other byte stays.

Each result is parsed again, and is refused unless just the fields that were asked for differ.
"""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import yaml

from core.actions.changes import DeclinedError
from core.artifacts.emit import Layout, as_loaded, flow, is_nested
from core.artifacts.loader import MERGE, UNREADABLE, compose, load
from core.model.trees import Keys, dig

BYTE_ORDER_MARK = "\ufeff"
# As keys: go on in the YAML that a string holds, and add to the end of a list.
INSIDE, END = "\0inside", "\0end"

Field = tuple[Keys, Any]
"""Keys that start with the document's position, and the value to put there."""


def set_fields(text: str, fields: Sequence[Field]) -> str:
    """Missing parents are added too."""
    if text.startswith(BYTE_ORDER_MARK):  # the parser's offsets leave it out
        return BYTE_ORDER_MARK + set_fields(text[1:], fields)
    expected = load(text) or [None]
    try:
        # An anchor goes first, since its aliases may then need nothing.
        for keys, value in sorted(_outermost(expected, fields), key=lambda field: _Source(text).is_alias(field[0])):
            _put(expected, keys, as_loaded(value))
            if END in keys or dig(load(text), *keys) != as_loaded(value):
                text = _Source(text).with_field(keys, value)
        if load(text) == expected:
            return text
    except UNREADABLE:
        pass
    names = " and ".join(dict.fromkeys(_named(keys) for keys, _ in fields))
    raise DeclinedError(f"{names} cannot be set without changing other values, as when a YAML anchor shares it")


def _outermost(documents: list[Any], fields: Sequence[Field]) -> Iterator[Field]:
    """Fields inside a string become one new value of that string."""
    inner: dict[Keys, list[Field]] = defaultdict(list)
    for keys, value in fields:
        if INSIDE in keys:
            inner[keys[: keys.index(INSIDE)]].append((keys[keys.index(INSIDE) + 1 :], value))
        else:
            yield keys, value
    for keys, its_fields in inner.items():
        yield keys, set_fields(dig(documents, *keys), its_fields)


def _put(parent: Any, keys: Keys, value: Any) -> None:
    key: Any = keys[0]
    rest = keys[1:]
    if key == END and isinstance(parent, list):
        parent.append(value)
    elif not isinstance(parent, list if isinstance(key, int) else dict) or key == END:
        raise DeclinedError(f"what should hold {_named(keys)} is of another type")
    elif rest and dig(parent, key) is not None:
        _put(parent[key], rest, value)
    else:
        parent[key] = _wrapped(rest, value)


def _wrapped(keys: Keys, value: Any) -> Any:
    for key in reversed(keys):
        value = [value] if key == END else {key: value}
    return value


def _named(keys: Keys) -> str:
    return next((key for key in reversed(keys) if isinstance(key, str) and key not in (INSIDE, END)), "the value")


class _Found(NamedTuple):
    """The deepest node that is written out along some keys."""

    node: yaml.Node
    key: yaml.Node | None
    in_flow: bool
    rest: Keys


class _Source:
    def __init__(self, text: str) -> None:
        self.text, self.layout = text, Layout.of(text)
        self.newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"

    def is_alias(self, keys: Keys) -> bool:
        """The parser gives an alias its anchor's node, which lies before the key."""
        found = self._find(keys)
        return bool(found and found.key and found.node.start_mark.index < found.key.start_mark.index)

    def with_field(self, keys: Keys, value: Any) -> str:
        found = self._find(keys)
        if found is None or (found.key is None and not found.node.value and not found.in_flow and len(found.rest)):
            return self._at_root(found, _wrapped(keys[1:], value))
        node, new = found.node, _wrapped(found.rest, value)
        if not found.rest and found.key and self.is_alias(keys):
            return self._replace_match(found.key.end_mark.index, r"\*[^\s,\]}]+", flow(value))
        if not isinstance(node, yaml.ScalarNode) and not found.rest:
            raise DeclinedError(f"{_named(keys)} is not a simple value")
        if not found.rest and node.value:
            return self._replace_scalar(node, value)
        if not found.rest and isinstance(node, yaml.ScalarNode) and node.style in ("'", '"') and "\n" not in str(new):
            return self._replace_scalar(node, value)
        if isinstance(node, yaml.ScalarNode) or not node.value:
            return self._fill(found, new)
        return self._add_in_flow(node, new) if getattr(node, "flow_style", False) else self._add_in_block(found, new)

    def _find(self, keys: Keys) -> _Found | None:
        roots = compose(self.text)
        found = _Found(roots[int(keys[0])], None, False, keys[1:]) if roots else None
        while found and found.rest and (entry := _entry(found.node, found.rest[0])):
            found = _Found(entry[1], entry[0], bool(getattr(found.node, "flow_style", False)), found.rest[1:])
        return found

    def _replace(self, start: int, end: int, new: str) -> str:
        return self.text[:start] + new + self.text[end:]

    def _replace_match(self, start: int, pattern: str, new: str) -> str:
        match = re.compile(pattern).search(self.text, start)
        return self._replace(*match.span(), new) if match else self.text

    def _replace_scalar(self, node: Any, value: Any) -> str:
        if node.style == "|":
            return self._rewrite_literal(node, str(value))
        if node.style == ">" or "\n" in node.value + str(value):
            raise DeclinedError("YAML inside a string can only be changed where it is written as a | block")
        # Counted from the end, which leaves any anchor, tag and quotes in place.
        end = node.end_mark.index - bool(node.style)
        return self._replace(end - len(node.value), end, as_loaded(value) if node.style else flow(value))

    def _rewrite_literal(self, node: yaml.Node, value: str) -> str:
        """Its lines are the file's own, one for one, under an indent."""
        start = self._line_end(self.text.index("|", node.start_mark.index))
        old, new = (string.rstrip("\n").split("\n") for string in (node.value, value))
        lines = self.text[start:].split("\n")[1 : len(old) + 1]
        end = start + sum(len(line) + 1 for line in lines) + self.text.startswith("\r", start)
        end -= lines[-1].endswith("\r")
        lines = [line.removesuffix("\r") for line in lines]
        indent = next(" " * (len(line) - len(inner)) for line, inner in zip(lines, old, strict=True) if inner)
        for tag, i, j, k, m in reversed(difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()):
            lines[i:j] = lines[i:j] if tag == "equal" else [indent + line for line in new[k:m]]
        return self._replace(start, end, "".join(self.newline + line for line in lines))

    def _at_root(self, empty: _Found | None, new: Any) -> str:
        text = self._replace(empty.node.start_mark.index, empty.node.end_mark.index, "") if empty else self.text
        gap = self.newline * (text[-1:] not in ("", "\n"))
        return text + gap + "".join(line + self.newline for line in self.layout.lines(new))

    def _fill(self, found: _Found, new: Any) -> str:
        """In place of nothing, null, {} or []."""
        start, end = found.node.start_mark.index, found.node.end_mark.index
        if found.in_flow or not found.key or not (is_nested(new) or "\n" in str(new)):
            return self._replace(start, end, " " * (start == end) + flow(new))
        head, *body = self.layout.lines({"key": new})
        start = len(self.text[:start].rstrip(" "))
        line_end = self._line_end(end)
        lines = self._indented(body, found.key.start_mark.column)
        return self._replace(start, line_end, head.removeprefix("key:") + self.text[end:line_end] + lines)

    def _add_in_flow(self, node: yaml.Node, new: Any) -> str:
        if isinstance(new, list):
            end = len(self.text[: node.end_mark.index - 1].rstrip())
            return self._replace(end, end, f"{'' if self.text[end - 1] == ',' else ','} {flow(new[0])}")
        first, ((key, value),) = node.value[0][0], new.items()
        write = json.dumps if first.style == '"' else flow  # so that JSON stays JSON
        return self._replace(first.start_mark.index, first.start_mark.index, f"{write(key)}: {write(value)}, ")

    def _add_in_block(self, found: _Found, new: Any) -> str:
        node, lines = found.node, list(self.layout.lines(new))
        if isinstance(new, list):
            dash = re.compile(r"^( *)-", re.MULTILINE).search(self.text, self.text.rfind("\n", 0, _start(node)) + 1)
            column, at = (len(dash[1]), dash.end()) if dash else (0, 0)
        else:
            column, at = node.value[0][0].start_mark.column, _start(node.value[0][0])
        # One line goes straight under its parent, so that no comment is parted from the key that it is about.
        # Some parsers let a merge overrule the keys before it, though.
        leads = found.key and len(lines) == 1 and isinstance(new, dict) and not _entry(node, MERGE)
        at = self._line_end(found.key.end_mark.index) if leads and found.key else self._block_end(at, column, new)
        return self._replace(at, at, self._indented(lines, column))

    def _block_end(self, start: int, column: int, new: Any) -> int:
        """The end of the last line of the collection that starts here."""
        end = self._line_end(start)
        for line in re.compile(r"\n( *)([^\r\n]*)").finditer(self.text, end):
            depth, words = len(line[1]), line[2].strip()
            if not words or (words.startswith("#") and depth <= column):
                continue
            is_next = re.match(r"-(\s|$)", words) if isinstance(new, list) else not re.match(r"---|\.\.\.", words)
            if depth < column or (depth == column and not is_next):
                break
            end = line.end()
        return end

    def _indented(self, lines: Sequence[str], column: int) -> str:
        return "".join(self.newline + " " * column + line for line in lines)

    def _line_end(self, index: int) -> int:
        match = re.compile(r"\r?\n").search(self.text, index)
        return match.start() if match else len(self.text)


def _start(node: yaml.Node) -> int:
    return int(node.start_mark.index)


def _entry(node: yaml.Node, name: str | int) -> tuple[yaml.Node | None, yaml.Node] | None:
    if isinstance(node, yaml.SequenceNode):
        return (None, node.value[name]) if isinstance(name, int) and name < len(node.value) else None
    entries = node.value if isinstance(node, yaml.MappingNode) else []
    return next(((key, value) for key, value in reversed(entries) if key.value == name), None)  # the last wins
