"""Writes gpuwaste's own new values as YAML, laid out like the file that they go into."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Words and Kubernetes quantities that every YAML version reads as text.
PLAIN = re.compile(r"[A-Za-z][\w./=~-]*|\./[\w./-]+|/[\w./~-]+|[1-9]\d*([smh]|[KMGTP]i)", re.ASCII)
KEYWORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "null")


# A key with nothing after it, and the start of the next line that is no comment: both indents, and its first character.
OPENER = re.compile(r"^( *)[\w\"'][^\n#]*:[ \t]*\r?\n(?: *(?:#.*)?\r?\n)*(?=( *)(\S))", re.MULTILINE)


class Layout(NamedTuple):
    """How a file indents."""

    step: int = 2
    indents_lists: bool = True
    """Whether a list's dashes are further in than its key."""

    @classmethod
    def of(cls, text: str) -> "Layout":
        """Returns the layout of a file's first nested mapping and first list."""
        steps = []
        lists = []
        for outer, inner, first_character in OPENER.findall(text):
            if first_character == "-":
                lists.append(len(inner) > len(outer))
            elif len(inner) > len(outer):
                steps.append(len(inner) - len(outer))
        return cls(steps[0] if steps else 2, lists[0] if lists else True)

    def lines(self, value: Any) -> Iterator[str]:
        """Yields the lines of a mapping or a list, in block style."""
        if isinstance(value, list):
            for item in value:
                first, *rest = self.lines(item) if is_nested(item) else [flow(item)]
                yield f"- {first}"
                yield from (f"  {line}" for line in rest)
        else:
            for key, child in value.items():
                yield from self._entry(flow(key), child)

    def _entry(self, key: str, value: Any) -> list[str]:
        """Returns the lines of one key with its value."""
        indent = " " * self.step
        if is_nested(value):
            if isinstance(value, list) and not self.indents_lists:
                indent = ""
            return [f"{key}:", *(indent + line for line in self.lines(value))]
        if isinstance(value, str) and "\n" in value:
            return [f"{key}: |-", *(indent + line for line in value.split("\n"))]
        return [f"{key}: {flow(value)}"]


def is_nested(value: Any) -> bool:
    """Whether a value is a mapping or a list with something in it, and so needs lines of its own."""
    return isinstance(value, dict | list) and bool(value)


def flow(value: Any) -> str:
    """Writes a value on one line. Whatever is not plainly a word is quoted, mostly as JSON, which is also YAML."""
    is_word = isinstance(value, str) and PLAIN.fullmatch(value) and value.lower() not in KEYWORDS
    # A query is easier to review without a backslash before each of its quotes.
    if isinstance(value, str) and '"' in value and "'" not in value and value.isascii() and value.isprintable():
        return f"'{value}'"
    return value if is_word else json.dumps(value)


def block(value: Any) -> str:
    """Writes a mapping or a list in block style, with the usual indents."""
    return "\n".join(Layout().lines(value))
