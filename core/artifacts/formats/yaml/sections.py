"""Sets fields in a long file by working on one top-level key's lines alone.

An overlay that lists thousands of apps would otherwise be parsed whole, several times, for each edit to it.
"""

import re
from collections.abc import Sequence

from core.artifacts.formats.format import FieldValue
from core.artifacts.formats.yaml.emit import Layout
from core.artifacts.formats.yaml.loader import UNREADABLE, check_syntax
from core.artifacts.formats.yaml.spans import set_fields

LONG_CHARACTERS = 20_000
TOP_LEVEL_KEY = re.compile(r"^([A-Za-z][\w.-]*):(?=\s)", re.MULTILINE)
# An anchor, a second document or an unusual key would tie one section to another.
TIES_SECTIONS = re.compile(r"""[\s\[{,]&\w|\n(---|\.\.\.|[^A-Za-z\s#-])""")


def set_fields_in_sections(text: str, fields: Sequence[FieldValue]) -> str:
    """Does what `set_fields` does. A file that is short, or whose sections do not stand alone, is left to that."""
    names = {keys[1] for keys, _ in fields}
    if (
        len(text) < LONG_CHARACTERS
        or len(names) > 1
        or not text.endswith("\n")
        or "\r" in text
        or TIES_SECTIONS.search(text)
    ):
        return set_fields(text, fields)
    starts = [(key[1], key.start()) for key in TOP_LEVEL_KEY.finditer(text)]
    start = next((at for name, at in reversed(starts) if name in names), len(text))
    end = next((at for _, at in starts if at > start), len(text))
    if not starts or not _parses(text[:start]) or not _parses(text[start:end]):
        return set_fields(text, fields)
    section = set_fields(text[start:end], fields, Layout.of(text[:LONG_CHARACTERS]))
    return text[:start] + section + text[end:]


def _parses(text: str) -> bool:
    """Whether some lines are YAML by themselves, which shows that they do not end inside quotes or brackets."""
    try:
        check_syntax(text)
    except UNREADABLE:
        return False
    return True
