"""The life of a proposal on a card: its states, its pull request, and what a merge freed."""

from datetime import datetime, timedelta
from enum import StrEnum

from core.model.base import Frozen, replace
from core.model.remedies.proposals import FileChange, Proposal
from core.model.waste.findings import Finding

# A person who closes a pull request has said no, for this long.
DECLINED_FOR = timedelta(days=90)
# Observed after a merge, before its saving is reported: long enough for a rollout, and for a culler to act.
MEASURED_HOURS = 24


class PullRequest(Frozen):
    branch: str
    title: str
    body: str
    files: tuple[FileChange, ...]


class OfferState(StrEnum):
    OFFERED = "offered"
    APPROVED = "approved"
    OPENED = "opened"
    MERGED = "merged"
    DECLINED = "declined"
    HELD = "held"
    GONE = "gone"


class OfferEvent(StrEnum):
    FOUND = "found"
    NOT_FOUND = "not found"
    APPROVE = "approve"
    OPEN = "open"
    FAIL = "fail"
    MERGE = "merge"
    CLOSE = "close"
    WITHDRAW = "withdraw"
    MEASURE = "measure"
    EXPIRE = "expire"
    HOLD = "hold"
    UNDO = "undo"


# An event that is missing here leaves the state as it is: a second Approve, or one after Keep.
TRANSITIONS = {
    (OfferState.OFFERED, OfferEvent.FOUND): OfferState.OFFERED,
    (OfferState.OFFERED, OfferEvent.NOT_FOUND): OfferState.GONE,
    (OfferState.OFFERED, OfferEvent.APPROVE): OfferState.APPROVED,
    (OfferState.OFFERED, OfferEvent.HOLD): OfferState.HELD,
    (OfferState.OFFERED, OfferEvent.OPEN): OfferState.OPENED,
    (OfferState.OFFERED, OfferEvent.CLOSE): OfferState.DECLINED,
    (OfferState.APPROVED, OfferEvent.OPEN): OfferState.OPENED,
    (OfferState.APPROVED, OfferEvent.FAIL): OfferState.OFFERED,
    (OfferState.APPROVED, OfferEvent.CLOSE): OfferState.DECLINED,
    (OfferState.OPENED, OfferEvent.MERGE): OfferState.MERGED,
    (OfferState.OPENED, OfferEvent.CLOSE): OfferState.DECLINED,
    (OfferState.OPENED, OfferEvent.WITHDRAW): OfferState.GONE,
    (OfferState.MERGED, OfferEvent.MEASURE): OfferState.GONE,
    (OfferState.DECLINED, OfferEvent.OPEN): OfferState.OPENED,
    (OfferState.DECLINED, OfferEvent.MERGE): OfferState.MERGED,
    (OfferState.DECLINED, OfferEvent.EXPIRE): OfferState.GONE,
    (OfferState.HELD, OfferEvent.UNDO): OfferState.OFFERED,
    (OfferState.HELD, OfferEvent.FOUND): OfferState.OFFERED,
    (OfferState.HELD, OfferEvent.NOT_FOUND): OfferState.GONE,
    (OfferState.GONE, OfferEvent.FOUND): OfferState.OFFERED,
}


class Saving(Frozen):
    """What a merged change has freed, added up from one scan to the next."""

    held_before: float
    """GPUs, at the last scan before the merge."""
    sampled_at: datetime | None = None
    freed_then: float = 0
    observed_hours: float = 0
    gpu_hours: float = 0


class Offer(Frozen):
    """A proposal on a card, and what has become of it."""

    proposal: Proposal
    card: str
    state: OfferState = OfferState.OFFERED
    approved_by: str | None = None
    approver_name: str | None = None
    approved_at: datetime | None = None
    pull_url: str | None = None
    closed_at: datetime | None = None
    """When its pull request was merged, or closed by a person."""
    saving: Saving | None = None
    warning: str | None = None
    """Why its open pull request should no longer be merged."""
    setback: str | None = None
    """Why the last Approve opened nothing."""
    returned: str | None = None
    """Why it is back before its Snooze or Keep ran out."""
    ending: str | None = None
    """Why it is gone, unless that is because the waste is."""

    @property
    def number(self) -> int:
        """Of its pull request."""
        return int((self.pull_url or "0").rpartition("/")[2])

    @property
    def is_with_github(self) -> bool:
        """What happens to it next is up to its pull request, and not to what a scan finds."""
        return self.state in (OfferState.OPENED, OfferState.MERGED, OfferState.DECLINED)

    def narrowed_to(self, findings: tuple[Finding, ...]) -> "Offer":
        return replace(self, proposal=replace(self.proposal, findings=findings))

    def accepts(self, event: OfferEvent) -> bool:
        return (self.state, event) in TRANSITIONS

    def after(self, event: OfferEvent, **changes: object) -> "Offer":
        if not self.accepts(event):
            return self
        return self.model_copy(update={**changes, "state": TRANSITIONS[self.state, event]})
