"""The files of one commit, by the kinds of object that they mention. Each is parsed when it is first needed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import yaml

from core.artifacts.loader import UNREADABLE, check_syntax, load
from core.model.trees import Keys, list_at, text_at

KIND = re.compile(r"""\bkind["']?[ \t]*:[ \t]*(?:&\S+[ \t]+)?["']?(\w+)""")
YAML = (".yaml", ".yml")


class Document(NamedTuple):
    path: str
    keys: Keys
    content: dict[str, Any]
    """With every scalar as text, just as it was written."""


class Index:
    def __init__(self, files: Mapping[str, bytes], skipped: Mapping[str, str] | None = None) -> None:
        self.texts: dict[str, str] = {}
        self.skipped = dict(skipped or {})
        """The reason against each file that cannot be used."""
        self.charts = {posixpath.dirname(path) for path in files if posixpath.basename(path) == "Chart.yaml"}
        self.kindless: list[str] = []
        """YAML files that may be Helm values, since they are no Kubernetes objects."""
        self.templates: dict[str, list[str]] = defaultdict(list)
        """Their text, by the chart's folder."""
        self._by_kind: dict[str, list[str]] = defaultdict(list)
        self._loaded: dict[str, list[Any]] = {}
        for path, data in sorted(files.items()):
            try:
                self._add(path, data.decode())
            except UNREADABLE as error:
                self.skipped[path] = _reason(error)

    @cached_property
    def folders(self) -> set[str]:
        return {path[: slash.start()] for path in self.texts for slash in re.finditer("/", path)}

    def with_files(self, files: Mapping[str, bytes]) -> "Index":
        return Index({path: text.encode() for path, text in self.texts.items()} | dict(files), self.skipped)

    def _add(self, path: str, text: str) -> None:
        self.texts[path] = text
        chart, is_template, _ = f"/{path}".rpartition("/templates/")
        if is_template and chart[1:] in self.charts:
            self.templates[chart[1:]].append(text)
            return
        if path.endswith(".env"):
            return
        if path.endswith(YAML):
            check_syntax(text)
            self.kindless += [path] * (not re.search(r"^\ufeff?\W?apiVersion\W?:", text, re.MULTILINE))
        for kind in set(KIND.findall(text)):
            self._by_kind[kind].append(path)

    def load(self, path: str) -> list[Any]:
        """Its documents; none if it is missing or does not parse."""
        if path not in self._loaded:
            try:
                self._loaded[path] = load(self.texts.get(path, ""))
            except UNREADABLE as error:
                self._loaded[path], self.skipped[path] = [], _reason(error)
        return self._loaded[path]

    def documents(self, kind: str) -> Iterator[Document]:
        for path in self._by_kind.get(kind, ()):
            for position, content in enumerate(self.load(path)):
                if text_at(content, "kind") == kind:
                    yield Document(path, (position,), content)
                for n, item in enumerate(list_at(content, "items") if text_at(content, "kind") == "List" else ()):
                    if text_at(item, "kind") == kind:
                        yield Document(path, (position, "items", n), item)


def beside(path: str, relative: str) -> str:
    return within(posixpath.dirname(path), relative)


def within(folder: str, relative: str) -> str:
    """The repository's root is the empty path."""
    joined = posixpath.normpath(posixpath.join(folder, relative)).lstrip("/")
    return "" if joined == "." else joined


def is_under(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _reason(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError):
        return f"{error.problem}{f', on line {error.problem_mark.line + 1}' if error.problem_mark else ''}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "it is not UTF-8 text"
