"""Sets fields in a Terraform file by replacing the spans that the parser found, so that every other byte stays.

Each result is parsed again, and is refused unless just the field that was asked for differs.
"""

import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from core.actions.changes import DeclinedError
from core.artifacts.formats.format import INSIDE, FieldValue, UnreadableError, as_loaded
from core.artifacts.formats.hcl.parser import parse
from core.artifacts.formats.hcl.syntax import Block, HclFile, Literal, MapOf
from core.artifacts.formats.template import TEMPLATE
from core.model.reasons import Wording
from core.model.trees import Keys, nested

IDENTIFIER = re.compile(r"[A-Za-z_][\w-]*")


class HclDecline(Wording):
    CANNOT_SET = "{name} cannot be set without changing other values"


def set_fields(text: str, fields: Sequence[FieldValue]) -> str:
    for keys, value in fields:
        text = _with_field(text, keys, value)
    return text


def nearest_part(file: HclFile, keys: Keys) -> Literal | MapOf | Block:
    """Returns the part at some keys, or else the deepest one on the way to them."""
    return next(file.parts[keys[:depth]] for depth in range(len(keys), 0, -1) if keys[:depth] in file.parts)


def _with_field(text: str, keys: Keys, value: Any) -> str:
    source = text.encode()
    before = parse(text)
    part = nearest_part(before, keys)
    missing = keys[len(part.span.keys) :]
    expected = {keys: as_loaded(value)}
    if isinstance(part, Literal):
        old = source[part.span.start : part.span.end].decode()
        if part.is_heredoc and missing[:1] == (INSIDE,) and part.text:
            inner = TEMPLATE.with_fields(part.text, [(missing[1:], value)])
            expected = {part.span.keys: inner}
            new = textwrap.indent(inner, " " * (_margin(old) - _margin(part.text)))
        else:
            new = _written(as_loaded(value) if old.startswith('"') else value)
        after = source[: part.span.start] + new.encode() + source[part.span.end :]
    elif span := before.expressions.get(keys):
        after = source[: span.start] + _written(value).encode() + source[span.end :]
    else:
        after = _with_entry(source, part, str(missing[0]), nested(missing[1:], value)) if missing else source

    try:
        if _literals(parse(after.decode())) == _literals(before) | expected:
            return after.decode()
    except UnreadableError:
        pass
    raise DeclinedError(HclDecline.CANNOT_SET, name=keys[-1])


def _with_entry(source: bytes, parent: MapOf | Block, key: str, value: Any) -> bytes:
    """Adds an attribute to the end of a block, or an entry to a map."""
    entry = f"{_key(key)} = {_written(value)}".encode()
    closing = parent.span.end - 1
    line_start = source.rfind(b"\n", 0, closing) + 1
    if source[line_start:closing].strip():  # its last line has more than the brace
        opening = parent.span.start + 1
        is_empty = isinstance(parent, MapOf) and not parent.entries
        return source[:opening] + b" " + entry + (b" " if is_empty else b",") + source[opening:]
    newline = b"\r\n" if b"\r\n" in source else b"\n"
    return source[:line_start] + source[line_start:closing] + b"  " + entry + newline + source[line_start:]


def _margin(text: str) -> int:
    """Returns the indent of a text's first line that is not blank."""
    line = next(line for line in text.splitlines() if line.strip())
    return len(line) - len(line.lstrip())


def _key(key: str) -> str:
    return key if IDENTIFIER.fullmatch(key) else json.dumps(key)


def _written(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_written(child)}" for key, child in value.items()) + " }"
    return json.dumps(value)


def _literals(file: HclFile) -> dict[Keys, str | None]:
    """Returns every literal value. A map's keys are left out, since they are numbered by their position."""
    literals = {keys: part for keys, part in file.parts.items() if isinstance(part, Literal)}
    return {keys: literal.text for keys, literal in literals.items() if keys[-2] != "key" or isinstance(keys[-1], str)}
