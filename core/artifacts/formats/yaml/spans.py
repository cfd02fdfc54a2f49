"""Sets fields in YAML by replacing the spans that the parser found, so that comments and every other byte stay.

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
from core.artifacts.formats.format import END, INSIDE, FieldValue, as_loaded
from core.artifacts.formats.yaml.emit import Layout, flow, is_nested
from core.artifacts.formats.yaml.loader import MERGE, UNREADABLE, compose, load
from core.model.reasons import Wording
from core.model.trees import Keys, dig

BYTE_ORDER_MARK = "\ufeff"


class YamlDecline(Wording):
    WOULD_CHANGE_MORE = "{names} cannot be set without changing other values, as when a YAML anchor shares it"
    PARENT_OF_OTHER_TYPE = "what should hold {name} is of another type"
    NOT_A_SCALAR = "{name} is not a simple value"
    NOT_A_LITERAL_BLOCK = "YAML inside a string can only be changed where it is written as a | block"


def set_fields(text: str, fields: Sequence[FieldValue], layout: Layout | None = None) -> str:
    """Returns a file with some fields set, and any parents that they lack. `layout` is for a part of a file."""
    if text.startswith(BYTE_ORDER_MARK):  # the parser's offsets leave it out
        return BYTE_ORDER_MARK + set_fields(text[1:], fields)
    expected = load(text) or [None]
    original = _YamlText(text)
    try:
        # An anchor goes first, since its aliases may then need nothing.
        for keys, value in sorted(
            _with_embedded_yaml_edited(expected, fields), key=lambda field: original.is_alias(field[0])
        ):
            _put(expected, keys, as_loaded(value))
            if END in keys or dig(load(text), *keys) != as_loaded(value):
                text = _YamlText(text, layout).with_field(keys, value)
        if load(text) == expected:
            return text
    except UNREADABLE:
        pass
    names = " and ".join(dict.fromkeys(_name_of(keys) for keys, _ in fields))
    raise DeclinedError(YamlDecline.WOULD_CHANGE_MORE, names=names)


def line_of(text: str, keys: Keys) -> int | None:
    """Returns the line of a field, or of its nearest parent that is written out."""
    found = _YamlText(text).find(keys) if keys else None
    return int((found.key or found.node).start_mark.line) + 1 if found else None


def _with_embedded_yaml_edited(documents: list[Any], fields: Sequence[FieldValue]) -> Iterator[FieldValue]:
    """Yields the fields to set in the file itself.

    A field whose keys go `INSIDE` a string of YAML is set in that string first, which gives one new value for the
    string.
    """
    inside_strings: dict[Keys, list[FieldValue]] = defaultdict(list)
    for keys, value in fields:
        if INSIDE in keys:
            split = keys.index(INSIDE)
            inside_strings[keys[:split]].append((keys[split + 1 :], value))
        else:
            yield keys, value
    for keys, inner_fields in inside_strings.items():
        yield keys, set_fields(dig(documents, *keys), inner_fields)


def _put(parent: Any, keys: Keys, value: Any) -> None:
    """Sets a field in parsed values, which gives what the edited text must then parse to."""
    key: Any = keys[0]
    rest = keys[1:]
    needed_type = list if key == END or isinstance(key, int) else dict
    if not isinstance(parent, needed_type):
        raise DeclinedError(YamlDecline.PARENT_OF_OTHER_TYPE, name=_name_of(keys))
    if key == END and isinstance(parent, list):
        parent.append(value)
    elif rest and dig(parent, key) is not None:
        _put(parent[key], rest, value)
    else:
        parent[key] = _wrapped(rest, value)


def _wrapped(keys: Keys, value: Any) -> Any:
    """Wraps a value in the mappings and lists that some keys stand for."""
    for key in reversed(keys):
        value = [value] if key == END else {key: value}
    return value


def _name_of(keys: Keys) -> str:
    """Returns the last key that a person would recognise, for a message."""
    return next((key for key in reversed(keys) if isinstance(key, str) and key not in (INSIDE, END)), "the value")


class _Found(NamedTuple):
    """The deepest node that is written out along some keys."""

    node: yaml.Node
    key: yaml.Node | None
    """The node of its key, or None for a document's root or a list's item."""
    in_flow: bool
    """Whether its parent is written between brackets."""
    missing: Keys
    """The keys below it that are not in the file."""


class _YamlText:
    """A file's text, and the ways to splice one new value into it. Each returns the whole new text."""

    def __init__(self, text: str, layout: Layout | None = None) -> None:
        self.text = text
        self.layout = layout or Layout.of(text)
        self.newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"

    def is_alias(self, keys: Keys) -> bool:
        """Whether a field is written as an alias.

        The parser then gives its anchor's node, which lies before its key.
        """
        found = self.find(keys)
        return bool(found and found.key and _start(found.node) < _start(found.key))

    def with_field(self, keys: Keys, value: Any) -> str:
        """Returns the text with one value set. The first key is the position of its document in the file."""
        found = self.find(keys)
        if found is None:
            return self._fill_empty_file(self.text, _wrapped(keys[1:], value))
        if not found.missing:
            return self._replace_value(found, keys, value)

        node = found.node
        new = _wrapped(found.missing, value)
        is_empty_root = found.key is None and not node.value and not found.in_flow
        if is_empty_root:
            return self._fill_empty_file(self._replace(_start(node), _end(node), ""), _wrapped(keys[1:], value))
        if isinstance(node, yaml.ScalarNode) or not node.value:
            return self._fill_empty(found, new)
        return self._add_in_flow(node, new) if _is_in_brackets(node) else self._add_in_block(found, new)

    def find(self, keys: Keys) -> _Found | None:
        """Follows some keys as far as the file has them. Returns None if it has no document at all."""
        roots = compose(self.text)
        if not roots:
            return None
        found = _Found(roots[int(keys[0])], None, False, keys[1:])
        while found.missing and (entry := _entry(found.node, found.missing[0])):
            key, node = entry
            found = _Found(node, key, _is_in_brackets(found.node), found.missing[1:])
        return found

    def _replace(self, start: int, end: int, new: str) -> str:
        return self.text[:start] + new + self.text[end:]

    def _replace_value(self, found: _Found, keys: Keys, value: Any) -> str:
        """Sets a field that is already in the file."""
        node = found.node
        if found.key and self.is_alias(keys):
            alias = re.compile(r"\*[^\s,\]}]+").search(self.text, _end(found.key))
            return self._replace(*alias.span(), flow(value)) if alias else self.text
        if found.key and not isinstance(node, yaml.ScalarNode) and is_nested(value):
            return _YamlText(self._without_value(found.key, node), self.layout).with_field(keys, value)
        if not isinstance(node, yaml.ScalarNode):
            raise DeclinedError(YamlDecline.NOT_A_SCALAR, name=_name_of(keys))
        # An empty value has no text to replace, unless it is a pair of quotes that the new value fits into.
        stays_in_its_quotes = node.style in ("'", '"') and "\n" not in str(value)
        return (
            self._replace_scalar(node, value) if node.value or stays_in_its_quotes else self._fill_empty(found, value)
        )

    def _without_value(self, key: yaml.Node, node: yaml.Node) -> str:
        """Returns the text with a key's whole list or mapping taken out."""
        if _is_in_brackets(node):
            return self._replace(_start(node), _end(node), "null")
        is_list = isinstance(node, yaml.SequenceNode)
        return self._replace(
            self._line_end(_end(key)), self._block_end(_start(node), node.start_mark.column, is_list), ""
        )

    def _replace_scalar(self, node: yaml.ScalarNode, value: Any) -> str:
        if node.style == "|":
            return self._rewrite_literal(node, str(value))
        if node.style == ">" or "\n" in node.value + str(value):
            raise DeclinedError(YamlDecline.NOT_A_LITERAL_BLOCK)
        # The span is counted back from the end, which leaves any anchor, tag and quotes in place.
        if node.style:
            closing_quote = _end(node) - 1
            return self._replace(closing_quote - len(node.value), closing_quote, as_loaded(value))
        return self._replace(_end(node) - len(node.value), _end(node), flow(value))

    def _rewrite_literal(self, node: yaml.Node, value: str) -> str:
        """Changes the lines of a | block that differ. Its lines are the file's own, one for one, under an indent."""
        old = node.value.rstrip("\n").split("\n")
        new = value.rstrip("\n").split("\n")
        start = self._line_end(self.text.index("|", _start(node)))
        end = start
        lines = []
        for _ in old:
            line_start = self.text.index("\n", end) + 1
            end = self._line_end(line_start)
            lines.append(self.text[line_start:end])

        indent = next(" " * (len(line) - len(inner)) for line, inner in zip(lines, old, strict=True) if inner)
        differences = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
        for tag, old_start, old_end, new_start, new_end in reversed(differences):
            if tag != "equal":
                lines[old_start:old_end] = [indent + line for line in new[new_start:new_end]]
        return self._replace(start, end, "".join(self.newline + line for line in lines))

    def _fill_empty_file(self, text: str, content: Any) -> str:
        """Writes the whole content of a file that has only comments, or nothing."""
        if text and not text.endswith("\n"):
            text += self.newline
        return text + "".join(line + self.newline for line in self.layout.lines(content))

    def _fill_empty(self, found: _Found, new: Any) -> str:
        """Writes a value in place of nothing, null, {} or []."""
        start = _start(found.node)
        end = _end(found.node)
        needs_lines = is_nested(new) or "\n" in str(new)
        if found.in_flow or not found.key or not needs_lines:
            space = " " if start == end else ""
            return self._replace(start, end, space + flow(new))

        head, *body = self.layout.lines({"key": new})
        after_colon = len(self.text[:start].rstrip(" "))
        line_end = self._line_end(end)
        comment = self.text[end:line_end]
        lines = self._indented(body, found.key.start_mark.column)
        return self._replace(after_colon, line_end, head.removeprefix("key:") + comment + lines)

    def _add_in_flow(self, node: yaml.Node, new: Any) -> str:
        """Adds an item to the end of a [list], or a key to the start of a {mapping}."""
        if isinstance(new, list):
            end = len(self.text[: _end(node) - 1].rstrip())
            comma = "" if self.text[end - 1] == "," else ","
            return self._replace(end, end, f"{comma} {flow(new[0])}")
        first_key, _ = node.value[0]
        ((key, value),) = new.items()
        write = json.dumps if first_key.style == '"' else flow  # so that JSON stays JSON
        return self._replace(_start(first_key), _start(first_key), f"{write(key)}: {write(value)}, ")

    def _add_in_block(self, found: _Found, new: Any) -> str:
        """Adds an item or a key to a list or mapping that is written over several lines."""
        node = found.node
        lines = list(self.layout.lines(new))
        if isinstance(new, list):
            line_start = self.text.rfind("\n", 0, _start(node)) + 1
            dash = re.compile(r"^( *)-", re.MULTILINE).search(self.text, line_start)
            column = len(dash[1]) if dash else 0
            at = self._block_end(dash.end() if dash else 0, column, is_list=True)
        else:
            first_key, _ = node.value[0]
            column = first_key.start_mark.column
            # One line goes straight under its parent, so that no comment is parted from the key that it is about.
            # Some parsers let a merge overrule the keys before it, though.
            if found.key and len(lines) == 1 and not _entry(node, MERGE):
                at = self._line_end(_end(found.key))
            else:
                at = self._block_end(_start(first_key), column, is_list=False)
        return self._replace(at, at, self._indented(lines, column))

    def _block_end(self, start: int, column: int, is_list: bool) -> int:
        """Returns where the last line ends of the list or mapping that starts at some place and column."""
        end = self._line_end(start)
        for line in re.compile(r"\n( *)([^\r\n]*)").finditer(self.text, end):
            depth = len(line[1])
            words = line[2].strip()
            if not words or (words.startswith("#") and depth <= column):
                continue
            is_a_sibling = re.match(r"-(\s|$)", words) if is_list else not re.match(r"---|\.\.\.", words)
            if depth < column or (depth == column and not is_a_sibling):
                break
            end = line.end()
        return end

    def _indented(self, lines: Sequence[str], column: int) -> str:
        """Returns lines that can be put at the end of an existing one."""
        return "".join(self.newline + " " * column + line for line in lines)

    def _line_end(self, index: int) -> int:
        match = re.compile(r"\r?\n").search(self.text, index)
        return match.start() if match else len(self.text)


def _start(node: yaml.Node) -> int:
    return int(node.start_mark.index)


def _end(node: yaml.Node) -> int:
    return int(node.end_mark.index)


def _is_in_brackets(node: yaml.Node) -> bool:
    return isinstance(node, yaml.CollectionNode) and bool(node.flow_style)


def _entry(node: yaml.Node, name: str | int) -> tuple[yaml.Node | None, yaml.Node] | None:
    """Returns the nodes of one child's key and value. Of a key that is written twice, the last wins."""
    if isinstance(node, yaml.SequenceNode):
        return (None, node.value[name]) if isinstance(name, int) and name < len(node.value) else None
    if isinstance(node, yaml.MappingNode):
        return next(((key, value) for key, value in reversed(node.value) if key.value == name), None)
    return None
