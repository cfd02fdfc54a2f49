"""From what should be done about findings to the lines that do it, and the life of that offer."""

import hashlib
import json
from datetime import datetime
from enum import StrEnum

from core.model.base import Frozen
from core.model.findings import Finding, Kind, Subject


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


class Advice(Frozen):
    """An action's wording and sizing for the findings that it covers."""

    title: str
    how: str
    """What a person would do by hand, with fields between backticks and no name from the cluster."""
    risks: tuple[str, ...] = ()
    sizes: dict[str, int] = {}


class Remedy(Frozen):
    """An action for some findings. It needs no repository."""

    action: str
    target: Subject
    teams: tuple[str, ...]
    """Every team that the change would reach, whether or not it has a finding."""
    node_pool: str | None
    channel: str | None = None
    findings: tuple[Finding, ...]
    advice: Advice
    weekly_cash_usd: float = 0

    @property
    def team(self) -> str | None:
        """Whose decision it is. None is the platform team."""
        return self.teams[0] if len(self.teams) == 1 else None

    @property
    def is_urgent(self) -> bool:
        """Someone is waiting for a stalled job's result, so its team is told at once."""
        return any(finding.kind is Kind.STALLED for finding in self.findings)

    @property
    def weekly_cost_usd(self) -> float:
        return sum(finding.weekly_cost_usd for finding in self.findings)

    @property
    def weekly_rate_usd(self) -> float:
        return sum(finding.weekly_rate_usd for finding in self.findings)


class Edit(Frozen):
    """Changed lines of one file, as they are shown."""

    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def diff(self) -> list[str]:
        return [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)]


class Proposal(Remedy):
    """A remedy with its edits, or with the reason why there are none."""

    id: str
    edits: tuple[Edit, ...] = ()
    no_edit_because: str | None = None

    @property
    def revision(self) -> str:
        """Changes with the lines or the workloads, but not with the figures, which move every hour."""
        lines = [(edit.path, edit.removed, edit.added) for edit in self.edits]
        return fingerprint(lines, sorted(finding.key for finding in self.findings))


class FileChange(Frozen):
    path: str
    before: str
    after: str


class PullRequest(Frozen):
    branch: str
    title: str
    body: str
    files: tuple[FileChange, ...]


class State(StrEnum):
    OFFERED = "offered"
    APPROVED = "approved"
    OPENED = "opened"
    HELD = "held"
    GONE = "gone"


class Event(StrEnum):
    FOUND = "found"
    NOT_FOUND = "not found"
    APPROVE = "approve"
    OPEN = "open"
    FAIL = "fail"
    HOLD = "hold"
    UNDO = "undo"


# An event that is missing here leaves the state as it is: a second Approve, or one after Keep.
TRANSITIONS = {
    (State.OFFERED, Event.FOUND): State.OFFERED,
    (State.OFFERED, Event.NOT_FOUND): State.GONE,
    (State.OFFERED, Event.APPROVE): State.APPROVED,
    (State.OFFERED, Event.HOLD): State.HELD,
    (State.APPROVED, Event.OPEN): State.OPENED,
    (State.APPROVED, Event.FAIL): State.OFFERED,
    (State.OPENED, Event.NOT_FOUND): State.GONE,
    (State.HELD, Event.UNDO): State.OFFERED,
    (State.HELD, Event.FOUND): State.OFFERED,
    (State.HELD, Event.NOT_FOUND): State.GONE,
    (State.GONE, Event.FOUND): State.OFFERED,
}


class Offer(Frozen):
    """A proposal on a card, and what has become of it."""

    proposal: Proposal
    card: str
    state: State = State.OFFERED
    approved_by: str | None = None
    approver_name: str | None = None
    approved_at: datetime | None = None
    pull_url: str | None = None
    setback: str | None = None
    """Why the last Approve opened nothing."""
    ending: str | None = None
    """Why it is gone, unless that is because the waste is."""

    def accepts(self, event: Event) -> bool:
        return (self.state, event) in TRANSITIONS

    def after(self, event: Event, **changes: object) -> "Offer":
        if not self.accepts(event):
            return self
        return self.model_copy(update={**changes, "state": TRANSITIONS[self.state, event]})


class HoldKind(StrEnum):
    SNOOZE = "snooze"
    KEEP = "keep"


HOLD_DAYS = {HoldKind.SNOOZE: 7, HoldKind.KEEP: 90}


class Hold(Frozen):
    """A Snooze or Keep of one workload, so that regrouping never revives it."""

    subject: Subject
    kind: HoldKind
    by: str
    at: datetime
    until: datetime
    decision: str
    """The same for every hold that one click made; Undo names it."""
    proposal: str
    card: str
