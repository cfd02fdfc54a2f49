"""Files of KEY=VALUE lines, as Kustomize makes ConfigMaps from."""

import re
from collections.abc import Sequence
from typing import Any

from core.artifacts.formats.format import FieldValue, FileFormat, as_loaded

ENV_LINE = re.compile(r"^\ufeff?[ \t]*([\w.-]+)=([^\r\n]*)", re.MULTILINE)


class EnvFormat(FileFormat):
    def claims(self, path: str) -> bool:
        return path.endswith(".env")

    def documents(self, text: str) -> list[Any]:
        return [dict(ENV_LINE.findall(text))]

    def with_fields(self, text: str, fields: Sequence[FieldValue]) -> str:
        for keys, value in fields:
            text = _with_variable(text, str(keys[-1]), as_loaded(value))
        return text


def _with_variable(text: str, key: str, value: str) -> str:
    """Sets a variable on the last line that has it, which is the one that wins, or else on a new line at the end."""
    lines = [line for line in ENV_LINE.finditer(text) if line[1] == key]
    if lines:
        return text[: lines[-1].start(2)] + value + text[lines[-1].end(2) :]
    newline = "\r\n" if "\r\n" in text else "\n"
    if text and not text.endswith("\n"):
        text += newline
    return f"{text}{key}={value}{newline}"


FORMAT = ENV = EnvFormat()
