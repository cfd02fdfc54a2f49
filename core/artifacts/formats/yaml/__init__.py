"""YAML, and JSON as a part of it, read as Kubernetes' own tools read them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import yaml

from core.artifacts.formats.format import FieldValue, FileFormat, UnreadableError
from core.artifacts.formats.yaml.loader import UNREADABLE, check_syntax, load
from core.artifacts.formats.yaml.sections import set_fields_in_sections
from core.artifacts.formats.yaml.spans import line_of
from core.model.trees import Keys

YAML_SUFFIXES = (".yaml", ".yml")
KIND = re.compile(r"""\bkind["']?[ \t]*:[ \t]*(?:&\S+[ \t]+)?["']?(\w+)""")


class YamlFormat(FileFormat):
    def claims(self, path: str) -> bool:
        return path.lower().endswith((*YAML_SUFFIXES, ".json")) or posixpath.basename(path) == "Kustomization"

    def documents(self, text: str) -> list[Any]:
        with _own_errors():
            return load(text)

    def with_fields(self, text: str, fields: Sequence[FieldValue]) -> str:
        return set_fields_in_sections(text, fields)

    def line_of(self, text: str, keys: Keys) -> int | None:
        return line_of(text, keys)

    def kinds_in(self, path: str, text: str) -> set[str]:
        # Most JSON in a repository is no manifest, so it is not checked until it is needed.
        if path.lower().endswith(YAML_SUFFIXES):
            with _own_errors():
                check_syntax(text)
        return set(KIND.findall(text))


@contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except yaml.MarkedYAMLError as error:
        where = f", on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UnreadableError(f"{error.problem}{where}") from None
    except RecursionError:
        raise UnreadableError("it is nested too deeply") from None
    except UNREADABLE:
        raise UnreadableError("it is not UTF-8 text") from None


FORMAT = YAML = YamlFormat()
