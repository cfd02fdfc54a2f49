"""Turns a remedy into a proposal: its edits, or the reason why it has none."""

from dataclasses import dataclass, field

from core.actions import ACTIONS
from core.actions.action import DeclinedError
from core.artifacts.find import find
from core.artifacts.index import Index
from core.artifacts.spans import edits_between, set_field
from core.model.findings import Survey
from core.model.proposals import FileChange, Proposal, Remedy, fingerprint


@dataclass(frozen=True)
class Rendered:
    proposal: Proposal
    files: list[FileChange] = field(default_factory=list)


def render(remedy: Remedy, cluster: str, index: Index, survey: Survey) -> Rendered:
    proposal = Proposal(**dict(remedy), id=fingerprint(cluster, remedy.target.key, remedy.action))
    if not ACTIONS[remedy.action].edits_files:
        return Rendered(proposal)
    try:
        change = _change(remedy, index, survey)
    except DeclinedError as reason:
        return Rendered(proposal.model_copy(update={"no_edit_because": str(reason)}))
    edits = tuple(edits_between(change.path, change.before, change.after))
    return Rendered(proposal.model_copy(update={"edits": edits}), [change])


def _change(remedy: Remedy, index: Index, survey: Survey) -> FileChange:
    place = find(remedy.target, index, survey.inventory)
    path = place.document.path
    text = index.texts[path]
    try:
        for keys, value in ACTIONS[remedy.action].changes(remedy, place.content, survey).items():
            text = set_field(text, place.document.position, place.keys + keys, value)
    except DeclinedError as reason:
        raise DeclinedError(f"in {path}, {reason}") from None
    return FileChange(path=path, before=index.texts[path], after=text)
