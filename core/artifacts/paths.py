"""Joins and compares paths inside a repository, whose root is the empty path."""

import posixpath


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
