"""Adds to a proposal what a reader needs and no decision does: where its lines are."""

from core.artifacts.plan import PlannedProposal
from core.model.base import replace
from core.model.remedies.outline import Outline


def with_context(planned: PlannedProposal) -> PlannedProposal:
    """Gives each edit the keys that it is under, and marks those that are a whole new file."""
    edits = []
    for file in planned.files:
        lines = file.after.replace("\r\n", "\n").split("\n")
        outline = Outline(lines)
        lines_gained = 0
        for edit in planned.proposal.edits:
            if edit.path == file.path:
                position = min(edit.line - 1 + lines_gained, len(lines) - 1)
                parents = tuple(lines[parent] for parent in outline.parents(position))
                edits.append(replace(edit, parents=parents, is_new_file=file.before is None))
                lines_gained += len(edit.added) - len(edit.removed)
    return replace(planned, proposal=replace(planned.proposal, edits=tuple(edits)))
