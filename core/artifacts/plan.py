"""Turns a remedy into a proposal: its edits, or the reason why it has none."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from core.actions import ACTIONS
from core.actions.changes import Add, Caution, Change, DeclinedError, NotFoundError, Set
from core.artifacts.definition import SourceDefinition
from core.artifacts.emit import block
from core.artifacts.find import Finder
from core.artifacts.write import Writer
from core.model.remedies.proposals import Edit, FileChange, Proposal, Remedy
from core.model.waste.findings import LEAVE_ALONE, ScanResult
from core.model.words import listing

# A comment with one of these may restate the value beside it.
FIGURE = re.compile(r"#.*(\d|\b(one|two|three|four|an? (hour|day|week))\b)", re.IGNORECASE)
COMMENT_LINES = 3


@dataclass(frozen=True)
class PlannedProposal:
    proposal: Proposal
    files: list[FileChange] = field(default_factory=list)


def plan_edits(remedy: Remedy, finder: Finder, scan_result: ScanResult) -> PlannedProposal:
    proposal = without_edits(remedy, finder.cluster).proposal
    if remedy.action == LEAVE_ALONE:
        return PlannedProposal(proposal)
    action = ACTIONS[remedy.action]
    try:
        return _with_edits(proposal, list(action.changes(remedy, finder, scan_result)), finder)
    except NotFoundError as missing:
        snippet = "\n---\n".join(map(block, action.snippet(remedy, scan_result)))
        advice = {"no_edit_because": str(missing), "snippet": snippet, "pointer": _how_to_point(missing.name)}
        return PlannedProposal(proposal.model_copy(update=advice))
    except DeclinedError as reason:
        return without_edits(remedy, finder.cluster, str(reason))


def without_edits(remedy: Remedy, cluster: str, because: str | None = None) -> PlannedProposal:
    fields = {name: getattr(remedy, name) for name in Remedy.model_fields}
    return PlannedProposal(Proposal(**fields, id=remedy.id_in(cluster), no_edit_because=because))


def _with_edits(proposal: Proposal, changes: Sequence[Change], finder: Finder) -> PlannedProposal:
    places = [cast(SourceDefinition, change[0]) for change in changes if not isinstance(change, Caution)]
    names = sorted({str(place.builds.repo) for place in places})
    if len(names) > 1:
        raise DeclinedError(f"it takes changes in {listing(names)}, and half of it would do nothing")
    repository = next(one for one in finder.repositories if not names or str(one.name) == names[0])
    writer = Writer(repository.objects)
    for change in changes:
        if isinstance(change, Set):
            writer.set(change)
        elif isinstance(change, Add):
            writer.add(change)
    if not (files := writer.files()):
        where = listing(sorted({place.top for place in places}))
        raise DeclinedError(f"{where} says so already, so the cluster has not caught up with it, or does not follow it")
    edits = tuple(edit for file in files for edit in edits_of(file))
    cautions = [
        *(change.text for change in changes if isinstance(change, Caution)),
        *(caution for place in places for caution in place.cautions),
        *_stale_comments(files, edits),
    ]
    made = {"repo": repository.name, "edits": edits, "cautions": tuple(dict.fromkeys(cautions))}
    return PlannedProposal(proposal.model_copy(update=made), files)


def edits_of(file: FileChange) -> Iterator[Edit]:
    old, new = map(_lines, (file.before or "", file.after))
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag != "equal":
            yield Edit(path=file.path, line=i + 1, removed=tuple(old[i:j]), added=tuple(new[k:m]))


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _stale_comments(files: Sequence[FileChange], edits: Sequence[Edit]) -> Iterator[str]:
    """On a changed line, or just above it at the same depth."""
    lines = {file.path: _lines(file.before or "") for file in files}
    for edit in (edit for edit in edits if edit.removed):
        depth = len(edit.removed[0]) - len(edit.removed[0].lstrip())
        above = lines[edit.path][max(0, edit.line - 1 - COMMENT_LINES) : edit.line - 1]
        near = [*edit.removed, *(line for line in above if line.startswith(" " * depth + "#"))]
        if any(FIGURE.search(line) for line in near):
            yield f"A comment at line {edit.line} of {edit.path} may be out of date after this."


def _how_to_point(name: str) -> str:
    setting = f'add "{name}: PATH" to the sources setting'
    annotation = "annotate it or its namespace with gpu-waste/source: PATH, or " if "/" in name else ""
    return (
        f"To show gpuwaste the file or overlay, {annotation}{setting}. For another repository, write OWNER/NAME:PATH."
    )
