"""Turns a remedy into a proposal, which has either its edits or the reason why it has none."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from core.actions import ACTIONS
from core.actions.changes import (
    AddFile,
    AddItem,
    Caution,
    Change,
    DeclinedError,
    HandOver,
    NotFoundError,
    ReplaceObject,
    SetField,
)
from core.artifacts.definition import as_source
from core.artifacts.formats.yaml.emit import block
from core.artifacts.handover import hand_over
from core.artifacts.refusals import PlanDecline, declined, not_found
from core.artifacts.repository import Repository
from core.artifacts.search.choose import NotFound
from core.artifacts.search.find import Finder
from core.artifacts.search.proof import cautions_for_editing_deployer
from core.artifacts.write import Writer
from core.model.base import replace
from core.model.reasons import Wording
from core.model.remedies.proposals import Edit, FileChange, Proposal, Remedy
from core.model.waste.findings import LEAVE_ALONE

# A comment with a figure in it may restate the value beside it.
COMMENT_WITH_A_FIGURE = re.compile(r"#.*(\d|\b(one|two|three|four|an? (hour|day|week))\b)", re.IGNORECASE)
COMMENT_LINES_ABOVE = 3


class PlanCaution(Wording):
    UNREAD_VALUES = "Some of the release's values come from {layer}, which gpuwaste cannot read, and may overrule this."
    STALE_COMMENT = "A comment at line {line} of {path} may be out of date after this."


Touched = tuple[str, str, str | None]
"""A definition that a proposal changes, by its file, name and namespace."""


@dataclass(frozen=True)
class PlannedProposal:
    """A proposal, with the whole new text of each file that it changes."""

    proposal: Proposal
    files: list[FileChange] = field(default_factory=list)
    touched: frozenset[Touched] = frozenset()


def plan_edits(remedy: Remedy, finder: Finder, edited: Mapping[str, str] | None = None) -> PlannedProposal:
    """Asks a remedy's action for its changes, and works out the lines that make them.

    `edited` has the text of files that have changed since they were indexed, in other objects than this remedy's.
    """
    proposal = without_edits(remedy, finder.cluster)
    if remedy.action == LEAVE_ALONE:
        return PlannedProposal(proposal)

    def with_hints(pointers: Mapping[str, str]) -> Proposal:
        return attempt_edits(remedy, replace(finder, pointers={**finder.pointers, **pointers}), edited).proposal

    try:
        return attempt_edits(remedy, finder, edited)
    except NotFoundError as error:
        snippet = "\n---\n".join(map(block, ACTIONS[remedy.action].snippet(remedy, finder.inventory)))
        return PlannedProposal(not_found(proposal, error, snippet, with_hints))
    except DeclinedError as error:
        return PlannedProposal(declined(proposal, error))


def attempt_edits(remedy: Remedy, finder: Finder, edited: Mapping[str, str] | None = None) -> PlannedProposal:
    """Returns a remedy with its edits, or raises DeclinedError."""
    changes = list(ACTIONS[remedy.action].changes(remedy, finder, finder.inventory))
    return _with_edits(without_edits(remedy, finder.cluster), changes, edited or {})


def is_held_back(proposal: Proposal, repositories: Sequence[Repository]) -> bool:
    """Whether a proposal lacks its edit only because a repository cannot be read, which says nothing against it."""
    reason = proposal.no_edit_because
    return reason is not None and (not repositories or reason.kind is NotFound.REPOSITORY_UNREADABLE)


def without_edits(remedy: Remedy, cluster: str) -> Proposal:
    """Returns the proposal that is just a remedy's advice."""
    fields = {name: getattr(remedy, name) for name in Remedy.model_fields}
    return Proposal(**fields, id=remedy.id_in(cluster))


def edits_of(file: FileChange) -> Iterator[Edit]:
    """Yields each run of lines that differs between a file's old and new text."""
    old = _lines(file.before)
    new = _lines(file.after)
    # Comparing is slow for a long file of like lines, so only what lies between the same start and end is compared.
    start = _length_in_common(old, new)
    end = _length_in_common(old[start:][::-1], new[start:][::-1])
    old = old[start : len(old) - end]
    new = new[start : len(new) - end]
    differences = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for tag, old_start, old_end, new_start, new_end in differences:
        if tag != "equal":
            removed = tuple(old[old_start:old_end])
            yield Edit(path=file.path, line=start + old_start + 1, removed=removed, added=tuple(new[new_start:new_end]))


def _length_in_common(old: Sequence[str], new: Sequence[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _with_edits(proposal: Proposal, asked: Sequence[Change], edited: Mapping[str, str]) -> PlannedProposal:
    changes: list[SetField | AddItem | AddFile | ReplaceObject | Caution] = []
    for wish in asked:
        changes += hand_over(wish) if isinstance(wish, HandOver) else [wish]
    definitions = [as_source(change.where) for change in changes if not isinstance(change, Caution)]
    repository = definitions[0].repository
    if any(definition.repository is not repository for definition in definitions):
        names = sorted({str(definition.repository.name) for definition in definitions})
        raise DeclinedError(PlanDecline.SEVERAL_REPOSITORIES, repositories=names)

    writer = Writer(repository, edited)
    cautions = []
    for change in changes:
        if isinstance(change, SetField):
            writer.set_field(change)
        elif isinstance(change, AddItem):
            writer.add_item(change)
        elif isinstance(change, AddFile):
            writer.add_file(change)
        elif isinstance(change, ReplaceObject):
            writer.replace_object(change)
        else:
            cautions.append(change)
    files = writer.files()
    if not files:
        raise DeclinedError(
            PlanDecline.ALREADY_SO,
            paths=[one.where.place_of(*one.keys) for one in changes if isinstance(one, SetField)][:1],
        ).advising("Find out why the cluster does not have what Git says.")

    for definition in definitions:
        cautions += [Caution(PlanCaution.UNREAD_VALUES, layer=layer) for layer in definition.unread_layers]
        cautions += definition.cautions
        if any(file.path == definition.deployer_path for file in files):
            cautions += cautions_for_editing_deployer(definition)
    edits: list[Edit] = []
    for file in files:
        file_edits = list(edits_of(file))
        cautions += _stale_comments(file, file_edits)
        edits += file_edits
    proposal = replace(proposal, repo=repository.name, edits=tuple(edits), cautions=tuple(dict.fromkeys(cautions)))
    proofs = dict.fromkeys(definition.proof for definition in definitions if definition.proof)
    touched = frozenset((definition.path, definition.name, definition.namespace) for definition in definitions)
    return PlannedProposal(replace(proposal, proofs=tuple(proofs)), files, touched)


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
