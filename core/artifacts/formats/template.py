"""YAML with template expressions in it: a chart's templates, helmfile's `.gotmpl` values and Terraform's templates.

Nothing is rendered. Each expression is hidden while the rest is read or edited, and then put back as it was.
"""

import re
from collections.abc import Sequence
from typing import Any

from core.artifacts.formats.format import FieldValue, FileFormat, UnreadableError
from core.artifacts.formats.yaml import YAML
from core.artifacts.formats.yaml.loader import UNREADABLE, load

EXPRESSION = re.compile(r"\{\{.*?\}\}|%\{.*?\}", re.DOTALL)
PLACEHOLDER = re.compile(r"(?:#ALONE_)?HIDDEN_EXPRESSION_(\d+)_")
ALONE_ON_ITS_LINE = re.compile(r"^([ \t]*)(?=(?:HIDDEN_EXPRESSION_\d+_[ \t]*)+\r?$)", re.MULTILINE)
LOOP = re.compile(r"(\{\{-?\s*range|%\{~?\s*for)\b")


class TemplateFormat(FileFormat):
    def claims(self, path: str) -> bool:
        return path.endswith((".gotmpl", ".tftpl", ".tpl"))

    def documents(self, text: str) -> list[Any]:
        if LOOP.search(text):
            raise UnreadableError("it is a template with a loop")
        hidden, expressions = _hide(text)
        try:
            # A key that is written twice lies in two branches, and which of them counts is not known.
            documents = load(hidden, unique_keys=True)
        except UNREADABLE:
            raise UnreadableError("it is a template that is not YAML until it is rendered") from None
        return [_restored(document, expressions) for document in documents]

    def with_fields(self, text: str, fields: Sequence[FieldValue]) -> str:
        hidden, expressions = _hide(text)
        return str(_restored(YAML.with_fields(hidden, fields), expressions))


def _hide(text: str) -> tuple[str, list[str]]:
    """Returns a text with a word in place of each expression, or a comment where it fills a line,
    and the expressions.
    """
    expressions: list[str] = []

    def placeholder(expression: re.Match[str]) -> str:
        expressions.append(expression[0])
        return f"HIDDEN_EXPRESSION_{len(expressions) - 1}_"

    return ALONE_ON_ITS_LINE.sub(r"\1#ALONE_", EXPRESSION.sub(placeholder, text)), expressions


def _restored(value: Any, expressions: Sequence[str]) -> Any:
    if isinstance(value, dict):
        return {key: _restored(child, expressions) for key, child in value.items()}
    if isinstance(value, list):
        return [_restored(item, expressions) for item in value]
    return PLACEHOLDER.sub(lambda match: expressions[int(match[1])], value) if value else value


FORMAT = TEMPLATE = TemplateFormat()
