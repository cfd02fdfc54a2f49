"""Joins and compares paths inside a repository, whose root is the empty path."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

REMOTE_ADDRESS = re.compile(
    r"(git::)?(\w+://)?([\w.-]+@)?(?P<host>[\w-]+(\.[\w-]+)+)(:\d+)?[:/](?P<repo>[\w.-]+/[\w.-]+?)(\.git)?(/+(?P<path>.*))?"
)
MOST_HOPS = 8
KUSTOMIZATION_FILES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def is_kustomization(path: str) -> bool:
    return path.rpartition("/")[2] in KUSTOMIZATION_FILES


def within(folder: str, relative: str) -> str:
    """Returns the path of something that is named relative to a folder."""
    joined = posixpath.normpath(posixpath.join(folder, relative)).lstrip("/")
    return "" if joined == "." else joined


def beside(path: str, relative: str) -> str:
    """Returns the path of something that a file names relative to itself."""
    return within(posixpath.dirname(path), relative)


def is_under(path: str, folder: str) -> bool:
    """Whether a path is a folder itself, or anywhere below it."""
    return not folder or f"{path}/".startswith(f"{folder}/")


def folders_above(path: str) -> Iterator[str]:
    """Yields a path itself, and then each folder that it lies in, down to the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield ""


class RemotePath(NamedTuple):
    """A file or folder that is named by its repository's address."""

    repo: str
    """OWNER/NAME, in lower case."""
    path: str

    @classmethod
    def parse(cls, address: str) -> "RemotePath | None":
        """Reads a Kustomize remote base, a Terraform module's Git source, or the link to a raw file."""
        match = REMOTE_ADDRESS.fullmatch(address.partition("?")[0][:500])
        if not match:
            return None
        path = match["path"] or ""
        if match["host"].startswith("raw."):
            path = path.removeprefix("refs/heads/").partition("/")[2]  # the revision comes first
        return cls(match["repo"].lower(), within("", path))


class Links:
    """A repository's symbolic links. What a link leads to is used from two places, so an edit there reaches both."""

    def __init__(self, as_written: Mapping[str, str]) -> None:
        self.as_written = as_written
        self._targets = {link: beside(link, target) for link, target in as_written.items()}
        # A link to one of its own parents is a shortcut, and no second environment.
        self._by_target = {target: link for link, target in self._targets.items() if not is_under(link, target)}

    def resolve(self, path: str) -> str:
        """Returns where a path really is. A loop of links ends wherever it has got to."""
        for _ in range(MOST_HOPS if self._targets else 0):
            link = next((folder for folder in folders_above(path) if folder in self._targets), None)
            if link is None:
                break
            path = within(self._targets[link], path[len(link) + 1 :])
        return path

    def leading_to(self, path: str) -> str | None:
        """Returns a link to a file or to a folder above it, if there is one."""
        if not self._by_target:
            return None
        return next((self._by_target[folder] for folder in folders_above(path) if folder in self._by_target), None)
