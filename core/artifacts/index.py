"""Indexes the files of one commit by the kinds of object that they mention. Each is parsed only when it is needed."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from core.artifacts.formats import format_of
from core.artifacts.formats.format import FileFormat, UnreadableError
from core.artifacts.formats.template import TEMPLATE
from core.artifacts.formats.yaml import YAML, YAML_SUFFIXES
from core.artifacts.paths import Links
from core.model.trees import Keys, list_at, text_at

NAME = re.compile(r"""\bname["']?[ \t]*:[ \t]*(?:&\S+[ \t]+)?["']?([\w.-]*)(.?)""")
ANY_NAME = ""


def names_in(text: str) -> set[str]:
    """Returns each value of a `name` in some YAML, with `ANY_NAME` for one that only a parser or a variable tells."""
    return {ANY_NAME if following in ("$", "\\") else name for name, following in NAME.findall(text)}


class Document(NamedTuple):
    """One object in one file."""

    path: str
    keys: Keys
    """Where in the file it is, starting with its document's position."""
    content: dict[str, Any]
    """Its fields, with every scalar as text."""


class Index:
    """The text of a commit's files, and what each of them is."""

    def __init__(
        self,
        files: Mapping[str, bytes],
        skipped: Mapping[str, str] | None = None,
        links: Mapping[str, str] | None = None,
        known_kinds: Mapping[str, tuple[str, ...]] | None = None,
    ) -> None:
        """`known_kinds` has the kinds of object in the files that an earlier index has looked through."""
        self._files = files
        self.links = Links(links or {})
        self.texts: dict[str, str] = {}
        self.skipped = dict(skipped or {})
        """What is wrong with each file that cannot be used."""
        self.charts = {posixpath.dirname(path) for path in files if posixpath.basename(path) == "Chart.yaml"}
        """The folders that hold a Helm chart."""
        self.templates: dict[str, list[str]] = defaultdict(list)
        """The text of each chart's templates, by its folder."""
        self.chart_of_template: dict[str, str] = {}
        """The folder of each template's chart, by the template's path."""
        self.plain_yaml: list[str] = []
        """The YAML files that are no Kubernetes objects, and so may be Helm values."""
        self._kinds_by_path = dict(known_kinds or {})
        self._paths_by_kind: dict[str, list[str]] = defaultdict(list)
        self._paths_by_name: dict[str, dict[str, set[str]]] = {}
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

    def matching(self, pattern: str) -> list[str]:
        """Returns the files and folders that fit a pattern, in which a star stands for one name or a part of it."""
        found = [""]
        for part in pattern.split("/"):
            names = [(folder, fnmatch.filter(self._names_by_folder.get(folder, ()), part)) for folder in found]
            found = [posixpath.join(folder, name) for folder, fitting in names for name in fitting]
        return found

    @cached_property
    def _names_by_folder(self) -> dict[str, list[str]]:
        by_folder = defaultdict(list)
        for path in [*self.texts, *self.folders]:
            folder, _, name = path.rpartition("/")
            by_folder[folder].append(name)
        return by_folder

    def with_texts(self, texts: Mapping[str, str]) -> "Index":
        """Returns a new index in which some files are added or replaced. The others are not parsed again."""
        files = {**self._files, **{path: text.encode() for path, text in texts.items()}}
        known_kinds = {path: kinds for path, kinds in self._kinds_by_path.items() if path not in texts}
        index = Index(files, self.skipped, self.links.as_written, known_kinds)
        index._loaded = {path: documents for path, documents in self._loaded.items() if path not in texts}
        return index

    def format_of(self, path: str) -> FileFormat:
        """Returns a file's format. A file that a manifest names is YAML, whatever it is called."""
        return TEMPLATE if path in self.chart_of_template else format_of(path) or YAML

    def salvage(self, path: str) -> str | None:
        """Returns what can be made out of a file that may not parse, or None if its bytes were never read."""
        data = self._files.get(self.links.resolve(path))
        if data is None:
            return None
        # Dropping the zero bytes makes the ASCII in UTF-16 and UTF-32 legible.
        return data.replace(b"\0", b"").decode(errors="ignore")

    def place_naming(self, name: str) -> str | None:
        """Returns the file and line that give something a name, if just one file does."""
        written = re.escape(name)
        as_a_field = rf"""name\W{{0,2}} *[:=] *["']?{written}["']?(?:,| *}}| *\r?$)"""
        as_a_terraform_key = rf"""(?<![\w.-])"?{written}"? *= *{{"""
        naming = re.compile(f"{as_a_field}|{as_a_terraform_key}", re.MULTILINE | re.IGNORECASE)
        found = [(path, naming.search(text)) for path, text in self.texts.items() if name in text]
        places = [(path, match.string.count("\n", 0, match.start()) + 1) for path, match in found if match]
        return "{}:{}".format(*places[0]) if len(places) == 1 else None

    def load(self, path: str) -> list[Any]:
        """Returns a file's documents. One that is missing or does not parse has none."""
        if path not in self._loaded:
            try:
                self._loaded[path] = self.format_of(path).documents(self.texts.get(path, ""))
            except UnreadableError as error:
                self._loaded[path] = []
                self.skipped[path] = str(error)
        return self._loaded[path]

    def paths_with(self, kind: str) -> list[str]:
        """Returns the files that may define an object of a kind."""
        return self._paths_by_kind.get(kind, [])

    def paths_naming(self, kind: str, name: str) -> list[str]:
        """Returns those of them that may call something by a name or by a part of it, without parsing any."""
        if kind not in self._paths_by_name:
            self._paths_by_name[kind] = defaultdict(set)
            for path in self.paths_with(kind):
                for written in names_in(self.texts[path]):
                    self._paths_by_name[kind][written].add(path)
        by_name = self._paths_by_name[kind]
        parts = {name[start:end] for start in range(len(name)) for end in range(start + 1, len(name) + 1)}
        return sorted({path for part in {ANY_NAME, *parts} for path in by_name.get(part, ())})

    def documents(self, kind: str, paths: Iterable[str] | None = None) -> Iterator[Document]:
        """Yields every object of a kind as it is written, in all files or in some, those inside a List included."""
        for path in self.paths_with(kind) if paths is None else paths:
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
            self.chart_of_template[path] = chart
            return
        if path not in self._kinds_by_path:
            self._kinds_by_path[path] = tuple(self.format_of(path).kinds_in(path, text))
        for kind in self._kinds_by_path[path]:
            self._paths_by_kind[kind].append(path)
        if path.lower().endswith(YAML_SUFFIXES) and not re.search(r"^\ufeff?\W?apiVersion\W?:", text, re.MULTILINE):
            self.plain_yaml.append(path)
