"""Finds the files and folders that are named by files which gpuwaste cannot read, or does not follow.

Such a file counts as one more user of all that it names. It is excused only where it may be the very deployer of the
object in hand, as an app-of-apps chart is for the Application that the cluster runs.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from core.artifacts.index import Index
from core.artifacts.paths import is_kustomization, within
from core.model.reasons import Wording

PLACEHOLDER = re.compile(r"\{\{.{0,200}?\}\}|\$\{.{0,200}?\}|\$\w+")
COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# A word is taken for a path if it has a slash or a dot, or if it is the value of a key that takes one.
PATH = re.compile(
    r"""(?:path|chart|dir|directory|folder)["']?[ \t]*[:=][ \t]*["']?([\w*./-]+)|(?<![\w*./-])([\w*-]*[./][\w*./-]+)""",
    re.IGNORECASE,
)
DEPLOYER_KIND = re.compile(r"\bkind\W+(Application|ApplicationSet|Kustomization|HelmRelease)\b")
MAKES_SEVERAL = re.compile(r"\{\{-?\s*range\b|\bkind\W+ApplicationSet\b")
TERRAFORM = re.compile(r"\.(tf|tofu)(\.json)?$")
APPLIES_FILES = re.compile(r"kubectl|kubernetes_manifest|kustomiz|argo|helm", re.IGNORECASE)
MODULE_SOURCE = re.compile(r"^\s*source\s*=.*", re.MULTILINE)


class Unproved(Wording):
    MAY_USE = "{user} may give {path} to another environment too, in a way that gpuwaste cannot follow"


class Mention(NamedTuple):
    """One file's naming of one file or folder."""

    path: str
    copies: int
    """How many environments it may give that place to. It is 0 where a deployer's module counts them."""
    words: frozenset[str]
    """The words from which it could make a deployer's name. A broken file has none, since it makes nothing."""


class Mentions:
    """All that the unfollowed files of one commit name."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._by_place: dict[str, list[Mention]] = defaultdict(list)
        for kind in ("Application", "ApplicationSet", "HelmRelease"):
            for path in index.paths_with(kind):
                index.load(path)  # some faults show only now
        for path, text, words in self._unfollowed():
            is_a_set = path in index.paths_with("ApplicationSet") and path not in index.skipped
            for place, times in places_named(index, path, text).items():
                copies = 2 if MAKES_SEVERAL.search(text) and place in text else times
                self._by_place[place].append(Mention(path, 0 if is_a_set else copies, words))

    def of(self, places: Iterable[str]) -> list[Mention]:
        return [mention for place in places for mention in self._by_place.get(place, ())]

    def other_user(
        self, places: Collection[str], deployer_names: Collection[str] | None, followed: Collection[str] = ()
    ) -> str | None:
        """Returns a file that may give some places to another environment than the one in hand.

        `deployer_names` has the name and namespace of that environment's deployer, if it comes from outside Git. It is
        empty if no deployer is known, and None if Git has it. The files in `followed` are counted already.
        """
        copies: Counter[str] = Counter()
        for mention in self.of(places):
            if mention.path in followed or not mention.copies:
                continue
            if deployer_names is None or not _words(*deployer_names) <= mention.words | _words(*places):
                return mention.path
            if deployer_names and not mention.words:
                return mention.path
            copies[mention.path] = max(copies[mention.path], mention.copies)
        return max(copies) if copies.total() > 1 else None

    def _unfollowed(self) -> Iterator[tuple[str, str, frozenset[str]]]:
        """Yields each file that may use others unseen, with its text and the words that it could make a name of."""
        index = self._index
        deployer_templates: dict[str, str] = defaultdict(str)
        for path, chart in index.chart_of_template.items():
            if DEPLOYER_KIND.search(index.texts[path]):
                deployer_templates[chart] += index.texts[path]
                values = index.texts.get(within(chart, "values.yaml"), "")
                yield path, index.texts[path], _words(index.texts[path], values)

        sets = set(index.paths_with("ApplicationSet"))
        for path in dict.fromkeys([*index.texts, *index.skipped]):
            folder, _, name = path.rpartition("/")
            if path in index.chart_of_template or is_kustomization(path) or path in index.links.as_written:
                continue
            text = index.texts.get(path) or index.salvage(path) or ""
            if TERRAFORM.search(name):
                if APPLIES_FILES.search(text):
                    yield path, MODULE_SOURCE.sub("", text), _words(text)
            elif path in index.skipped or "helmfile" in path:
                yield path, text, frozenset()
            elif name in ("Chart.yaml", "requirements.yaml"):
                yield path, "\n".join(f"./{chart}" for chart in re.findall(r"file://(\S+)", text)), frozenset()
            elif path in sets or folder in deployer_templates:
                yield path, text, _words(text, deployer_templates.get(folder, ""))


def places_named(index: Index, path: str, text: str) -> Counter[str]:
    """Returns how often a text names each file and folder: from its own folder, the root, or a folder that it names."""
    text = PLACEHOLDER.sub("*", COMMENT_LINE.sub("", text))
    words = Counter(keyed or bare for keyed, bare in PATH.findall(text))
    own_folder = posixpath.dirname(path)
    named: Counter[str] = Counter()
    for word, times in words.items():
        named.update(dict.fromkeys(_places(index, word, {own_folder, ""}), times))
    charts = index.charts.intersection(named) - {own_folder}
    for word, times in words.items():
        if word.lower().endswith((".yaml", ".yml")):
            named |= Counter(dict.fromkeys(_places(index, word, charts), times))
    for place in (path, own_folder, ""):
        del named[place]
    return named


def _places(index: Index, word: str, folders: Collection[str]) -> set[str]:
    """Returns what a word may stand for in some folders. A star in it is any one name, or at its start a folder."""
    if not re.search(r"\w", posixpath.splitext(word)[0].replace("*.yaml", "").replace("*.yml", "")):
        return set()
    # After two slashes comes the path inside a repository, if an address is before them.
    spellings = {word, word.removeprefix("*/"), word.rpartition("//")[2]}
    places: set[str] = set()
    for place in {within(folder, spelling.lstrip("/")) for folder in folders for spelling in spellings}:
        if "*" in place:
            places.update(index.matching(place))
        elif place in index.texts or place in index.folders:
            places.add(index.links.resolve(place))
    return places


def _words(*texts: str) -> frozenset[str]:
    return frozenset(re.findall(r"[a-z0-9]+", " ".join(texts).lower()))
