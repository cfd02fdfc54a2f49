"""The file formats that gpuwaste can read and edit, one module each.

A module says only how text becomes values, and how to set one of them. It is found by its `FORMAT`, and need not be
listed anywhere.
"""

from core.artifacts.formats.format import FileFormat
from core.model.discovery import found_in

FORMATS: list[FileFormat] = found_in(__name__, "FORMAT")


def format_of(path: str) -> FileFormat | None:
    """Returns the format that a file's name shows, or None for a file that gpuwaste does not read."""
    return next((file_format for file_format in FORMATS if file_format.claims(path)), None)


def is_readable(path: str) -> bool:
    return format_of(path) is not None
