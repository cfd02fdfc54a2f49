"""Says in words what a proposal's edits do: which value goes from what to what, and what a new file holds."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from core.model.base import DAY, HOUR
from core.model.remedies.outline import Outline
from core.model.remedies.proposals import Edit, Proposal
from core.model.words import count, listing

# A key and its value in YAML, JSON, Terraform or an env file, without quotes or a comment.
ASSIGNMENT = re.compile(r"""\s*(?:- +)?["']?([\w./-]+)["']?\s*[:=]\s*["']?([^\s"',#]*)""")
# The units, in seconds, in which a file may give the size `timeout`.
TIMEOUT_UNITS = (1, 60, HOUR)


class ValueChange(NamedTuple):
    path: str
    key: str
    """The key, after those that it is under, with dots between."""
    old: str
    new: str


def value_changes(proposal: Proposal) -> Iterator[ValueChange]:
    """Yields each key whose value an edit replaces. A timeout is given as a length of time."""
    for edit in proposal.edits:
        parents = [parent[1] for parent in map(ASSIGNMENT.match, edit.parents) if parent and not parent[2]]
        old_values = {old[1]: old[2] for old in map(ASSIGNMENT.match, edit.removed) if old}
        for new in map(ASSIGNMENT.match, edit.added):
            if new and new[2] and old_values.get(new[1]) not in (None, "", new[2]):
                old_value, new_value = _as_lengths(old_values[new[1]], new[2], proposal.advice.sizes.get("timeout"))
                yield ValueChange(edit.path, ".".join([*parents, new[1]]), old_value, new_value)


def new_file_summary(edit: Edit) -> str:
    """Returns words such as "ScaledObject chat, in 34 lines"."""
    lines = count(len(edit.added), "line")
    objects = Outline(edit.added).objects()
    return f"{listing(objects, 5)}, in {lines}" if objects else lines


def _as_lengths(old: str, new: str, timeout_seconds: int | None) -> tuple[str, str]:
    """Returns two values as lengths of time if the new one is the timeout in some unit, and otherwise as they are."""
    if timeout_seconds and old.isdecimal() and new.isdecimal() and int(old):
        for unit in TIMEOUT_UNITS:
            if int(new) * unit == timeout_seconds:
                return _length(int(old) * unit), _length(timeout_seconds)
    return old, new


def _length(seconds: int) -> str:
    if seconds >= 2 * DAY:
        return count(seconds / DAY, "day")
    return count(seconds / HOUR, "hour") if seconds >= HOUR else count(seconds / 60, "minute")
