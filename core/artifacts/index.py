"""Indexes the files of one commit by the kinds of object that they mention. Each is parsed only when it is needed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from core.artifacts.formats import format_of
from core.artifacts.formats.format import FileFormat, UnreadableError
from core.artifacts.formats.yaml import YAML, YAML_SUFFIXES
from core.model.trees import Keys, list_at, text_at


class Document(NamedTuple):
    """One object in one file."""

    path: str
    keys: Keys
    """Where in the file it is, starting with its document's position."""
    content: dict[str, Any]
    """Its fields, with every scalar as text."""


class Index:
    """The text of a commit's files, and what each of them is."""

    def __init__(self, files: Mapping[str, bytes], skipped: Mapping[str, str] | None = None) -> None:
        self.texts: dict[str, str] = {}
        self.skipped = dict(skipped or {})
        """What is wrong with each file that cannot be used."""
        self.charts = {posixpath.dirname(path) for path in files if posixpath.basename(path) == "Chart.yaml"}
        """The folders that hold a Helm chart."""
        self.templates: dict[str, list[str]] = defaultdict(list)
        """The text of each chart's templates, by its folder."""
        self.plain_yaml: list[str] = []
        """The YAML files that are no Kubernetes objects, and so may be Helm values."""
        self._paths_by_kind: dict[str, list[str]] = defaultdict(list)
        self._loaded: dict[str, list[Any]] = {}
        for path, data in sorted(files.items()):
            try:
                self._add(path, data.decode())
            except UnicodeDecodeError:
                self.skipped[path] = "it is not UTF-8 text"
            except UnreadableError as error:
                self.skipped[path] = str(error)

    @cached_property
    def folders(self) -> set[str]:
        """Every folder that has a file somewhere below it."""
        return {path[: slash.start()] for path in self.texts for slash in re.finditer("/", path)}

    def with_files(self, files: Mapping[str, bytes]) -> "Index":
        """Returns a new index in which some files are added or replaced."""
        return Index({path: text.encode() for path, text in self.texts.items()} | dict(files), self.skipped)

    def format_of(self, path: str) -> FileFormat:
        """Returns a file's format. A file that a manifest names is YAML, whatever it is called."""
        return format_of(path) or YAML

    def load(self, path: str) -> list[Any]:
        """Returns a file's documents. One that is missing or does not parse has none."""
        if path not in self._loaded:
            try:
                self._loaded[path] = self.format_of(path).documents(self.texts.get(path, ""))
            except UnreadableError as error:
                self._loaded[path] = []
                self.skipped[path] = str(error)
        return self._loaded[path]

    def documents(self, kind: str) -> Iterator[Document]:
        """Yields every object of a kind as it is written, those inside a List included."""
        for path in self._paths_by_kind.get(kind, ()):
            for position, content in enumerate(self.load(path)):
                if text_at(content, "kind") == kind:
                    yield Document(path, (position,), content)
                if text_at(content, "kind") == "List":
                    for item_position, item in enumerate(list_at(content, "items")):
                        if text_at(item, "kind") == kind:
                            yield Document(path, (position, "items", item_position), item)

    def _add(self, path: str, text: str) -> None:
        self.texts[path] = text
        before_templates, is_template, _ = f"/{path}".rpartition("/templates/")
        chart = before_templates.removeprefix("/")
        if is_template and chart in self.charts:
            self.templates[chart].append(text)
            return
        for kind in self.format_of(path).kinds_in(path, text):
            self._paths_by_kind[kind].append(path)
        if path.endswith(YAML_SUFFIXES) and not re.search(r"^\ufeff?\W?apiVersion\W?:", text, re.MULTILINE):
            self.plain_yaml.append(path)
