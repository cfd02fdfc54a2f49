"""Our own new values as YAML, laid out like the file that they go into."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Words and Kubernetes quantities that every YAML version reads as text.
PLAIN = re.compile(r"[A-Za-z][\w./=~-]*|\./[\w./-]+|/[\w./~-]+|[1-9]\d*([smh]|[KMGTP]i)", re.ASCII)
KEYWORDS = ("true", "false", "yes", "no", "on", "off", "y", "n", "null")


class Layout(NamedTuple):
    step: int = 2
    indents_lists: bool = True

    @classmethod
    def of(cls, text: str) -> "Layout":
        openers = re.findall(r"^( *)[\w\"'][^\n#]*:[ \t]*\r?\n(?: *(?:#.*)?\r?\n)*(?=( *)(\S))", text, re.MULTILINE)
        steps = [len(inner) - len(outer) for outer, inner, first in openers if first != "-" and inner > outer]
        lists = [inner > outer for outer, inner, first in openers if first == "-"]
        return cls(steps[0] if steps else 2, lists[0] if lists else True)

    def lines(self, value: Any) -> Iterator[str]:
        """A mapping or a list, in block style."""
        if isinstance(value, list):
            for item in value:
                first, *rest = self.lines(item) if is_nested(item) else [flow(item)]
                yield from [f"- {first}", *(f"  {line}" for line in rest)]
        else:
            for key, child in value.items():
                yield from self._entry(flow(key), child)

    def _entry(self, key: str, value: Any) -> list[str]:
        indent = " " * self.step
        if is_nested(value):
            indent *= self.indents_lists or isinstance(value, dict)
            return [f"{key}:", *(indent + line for line in self.lines(value))]
        if isinstance(value, str) and "\n" in value:
            return [f"{key}: |-", *(indent + line for line in value.split("\n"))]
        return [f"{key}: {flow(value)}"]


def is_nested(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def flow(value: Any) -> str:
    """On one line. Whatever is not plainly a word is written as JSON, which is also YAML."""
    is_word = isinstance(value, str) and PLAIN.fullmatch(value) and value.lower() not in KEYWORDS
    return value if is_word else json.dumps(value)


def block(value: Any) -> str:
    return "\n".join(Layout().lines(value))


def as_loaded(value: Any) -> Any:
    """What the loader gives back for it, with every scalar as text."""
    if isinstance(value, dict):
        return {key: as_loaded(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(as_loaded, value))
    return value if isinstance(value, str) else json.dumps(value)
