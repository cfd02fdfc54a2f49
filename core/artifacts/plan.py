"""Turns a remedy into a proposal, which has either its edits or the reason why it has none."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from core.actions import ACTIONS
from core.actions.changes import AddFile, AddItem, Caution, Change, DeclinedError, HandOver, NotFoundError, SetField
from core.artifacts.definition import as_source
from core.artifacts.find import Finder
from core.artifacts.formats.yaml.emit import block
from core.artifacts.handover import hand_over
from core.artifacts.write import Writer
from core.model.base import replace
from core.model.reasons import Wording
from core.model.remedies.proposals import Edit, FileChange, Proposal, Remedy
from core.model.waste.findings import LEAVE_ALONE

# A comment with a figure in it may restate the value beside it.
COMMENT_WITH_A_FIGURE = re.compile(r"#.*(\d|\b(one|two|three|four|an? (hour|day|week))\b)", re.IGNORECASE)
COMMENT_LINES_ABOVE = 3


class PlanDecline(Wording):
    SEVERAL_REPOSITORIES = "it takes changes in {repositories:listing}, and half of it would do nothing"
    ALREADY_SO = "{paths:listing} says so already, so the cluster has not caught up with it, or does not follow it"
    CANNOT_FOLLOW = "its source is laid out in a way that gpuwaste cannot follow"


class PlanCaution(Wording):
    UNREAD_VALUES = "Some of the release's values come from {layer}, which gpuwaste cannot read, and may overrule this."
    STALE_COMMENT = "A comment at line {line} of {path} may be out of date after this."


@dataclass(frozen=True)
class PlannedProposal:
    """A proposal, with the whole new text of each file that it changes."""

    proposal: Proposal
    files: list[FileChange] = field(default_factory=list)


def plan_edits(remedy: Remedy, finder: Finder) -> PlannedProposal:
    """Asks a remedy's action for its changes, and works out the lines that make them."""
    proposal = without_edits(remedy, finder.cluster)
    if remedy.action == LEAVE_ALONE:
        return PlannedProposal(proposal)
    action = ACTIONS[remedy.action]
    try:
        return _with_edits(proposal, list(action.changes(remedy, finder, finder.inventory)))
    except NotFoundError as error:
        snippet = "\n---\n".join(map(block, action.snippet(remedy, finder.inventory)))
        pointer = _how_to_point_at(error.search.name)
        return PlannedProposal(replace(proposal, no_edit_because=error.reason, snippet=snippet, pointer=pointer))
    except DeclinedError as error:
        return PlannedProposal(replace(proposal, no_edit_because=error.reason))


def without_edits(remedy: Remedy, cluster: str) -> Proposal:
    """Returns the proposal that is just a remedy's advice."""
    fields = {name: getattr(remedy, name) for name in Remedy.model_fields}
    return Proposal(**fields, id=remedy.id_in(cluster))


def edits_of(file: FileChange) -> Iterator[Edit]:
    """Yields each run of lines that differs between a file's old and new text."""
    old = _lines(file.before)
    new = _lines(file.after)
    differences = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in differences:
        if tag != "equal":
            removed = tuple(old[old_start:old_end])
            yield Edit(path=file.path, line=old_start + 1, removed=removed, added=tuple(new[new_start:new_end]))


def _with_edits(proposal: Proposal, asked: Sequence[Change]) -> PlannedProposal:
    changes: list[SetField | AddItem | AddFile | Caution] = []
    for wish in asked:
        changes += hand_over(wish) if isinstance(wish, HandOver) else [wish]
    definitions = [as_source(change.where) for change in changes if not isinstance(change, Caution)]
    repository = definitions[0].repository
    if any(definition.repository is not repository for definition in definitions):
        names = sorted({str(definition.repository.name) for definition in definitions})
        raise DeclinedError(PlanDecline.SEVERAL_REPOSITORIES, repositories=names)

    writer = Writer(repository.index)
    cautions = []
    for change in changes:
        if isinstance(change, SetField):
            writer.set_field(change)
        elif isinstance(change, AddItem):
            writer.add_item(change)
        elif isinstance(change, AddFile):
            writer.add_file(change)
        else:
            cautions.append(change)
    files = writer.files()
    if not files:
        raise DeclinedError(PlanDecline.ALREADY_SO, paths=sorted({definition.top for definition in definitions}))

    for definition in definitions:
        cautions += [Caution(PlanCaution.UNREAD_VALUES, layer=layer) for layer in definition.unread_layers]
        cautions += definition.cautions
    edits: list[Edit] = []
    for file in files:
        file_edits = list(edits_of(file))
        cautions += _stale_comments(file, file_edits)
        edits += file_edits
    proposal = replace(proposal, repo=repository.name, edits=tuple(edits), cautions=tuple(dict.fromkeys(cautions)))
    return PlannedProposal(proposal, files)


def _lines(text: str | None) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def _stale_comments(file: FileChange, edits: Sequence[Edit]) -> Iterator[Caution]:
    """Yields a caution for each comment with a figure that is on a changed line, or just above it at the same depth."""
    lines = _lines(file.before)
    for edit in edits:
        if not edit.removed:
            continue
        indent = " " * (len(edit.removed[0]) - len(edit.removed[0].lstrip()))
        above = lines[max(0, edit.line - 1 - COMMENT_LINES_ABOVE) : edit.line - 1]
        near = [*edit.removed, *(line for line in above if line.startswith(f"{indent}#"))]
        if any(COMMENT_WITH_A_FIGURE.search(line) for line in near):
            yield Caution(PlanCaution.STALE_COMMENT, line=edit.line, path=edit.path)


def _how_to_point_at(name: str) -> str:
    """Says how a person can show gpuwaste where something is defined. Only what has a namespace can be annotated."""
    ways = f'add "{name}: PATH" to the sources setting'
    if "/" in name:
        ways = f"annotate it or its namespace with gpu-waste/source: PATH, or {ways}"
    return f"To show gpuwaste the file or overlay, {ways}. For another repository, write OWNER/NAME:PATH."
