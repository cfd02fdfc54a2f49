"""Takes a merged change back out of a file that may have changed since, and leaves every other line as it is."""

import difflib
import io

from core.model.remedies.outline import Outline

# How many lines on each side may be needed to tell a changed line from a like one in the same place.
MOST_CONTEXT = 20


def undone(before: str, after: str, today: str) -> str | None:
    """Returns today's text without the change from `before` to `after`, or None if its lines are not surely there."""
    if today == after:
        return before
    old, merged, lines = _lines(before), _lines(after), _lines(today)
    merged_file, todays_file = _File(merged), _File(lines)
    replacements = []
    for tag, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, merged).get_opcodes():
        if tag == "equal":
            continue
        shift = _shift(merged_file, todays_file, start, end)
        if shift is None:
            return None
        replacements.append((start + shift, end + shift, old[old_start:old_end]))

    for start, end, original in sorted(replacements, reverse=True):
        lines[start:end] = original
    # What was a file's last line may have no line ending, and be its last no longer.
    ended = [line if line.endswith("\n") else f"{line}\n" for line in lines[:-1]]
    return "".join([*ended, *lines[-1:]])


class _File:
    def __init__(self, lines: list[str]) -> None:
        self.lines = [line.rstrip("\r\n") for line in lines]
        self.outline = Outline(self.lines)

    def places_of(self, run: list[str], offset: int, address: tuple[object, ...]) -> list[int]:
        """Returns where a run of lines starts, of those places at which its line at `offset` has some address."""
        starts = [at for at in range(len(self.lines)) if self.lines[at : at + len(run)] == run]
        return [at for at in starts if self.outline.address(at + offset) == address]


def _shift(merged: _File, today: _File, start: int, end: int) -> int | None:
    """Returns how far some lines have moved since the merge, if they are in exactly one place and the same object."""
    if start == end:  # the change only removed lines, so the place is known by its neighbours
        start, end = max(0, start - 1), end + 1
    address = merged.outline.address(start)
    for context in range(MOST_CONTEXT):
        first = max(0, start - context)
        run = merged.lines[first : end + context]
        if len(merged.places_of(run, start - first, address)) == 1:
            places = today.places_of(run, start - first, address)
            return places[0] - first if len(places) == 1 else None
    return None


def _lines(text: str) -> list[str]:
    """Splits text at LF alone, as Git does, and keeps the line ends."""
    return list(io.StringIO(text, newline="\n"))
