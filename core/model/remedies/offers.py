"""The life of a proposal on a card: its states, its pull request, and what a merge freed."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import TypedDict, Unpack

from core.model.base import Frozen, fingerprint, replace
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import FileChange, Proposal
from core.model.waste.findings import Finding

# A person who closes a pull request has said no, for this long.
DECLINED_FOR = timedelta(days=90)
# How long an offer that is gone stays on its card. A merged one stays longer, for its Restore.
RECORD_LASTS = timedelta(days=7)
RECORD_OF_A_MERGE_LASTS = timedelta(days=90)
# Any autoscaler lets requests wait while a replica starts. More waiting than both of these is worth telling.
LEAST_NOTABLE_QUEUED_HOURS = 0.5
NOTABLE_QUEUED_SHARE = 0.01


class PullRequest(Frozen):
    """A pull request that is ready to be opened."""

    branch: str
    title: str
    body: str
    files: tuple[FileChange, ...]
    deleted: tuple[str, ...] = ()
    """The paths of the files that it removes."""


class OfferState(StrEnum):
    """Where a proposal stands. Declined means that a person closed its pull request, and held is a Snooze or Keep."""

    OFFERED = "offered"
    APPROVED = "approved"
    OPENED = "opened"
    MERGED = "merged"
    DECLINED = "declined"
    HELD = "held"
    GONE = "gone"


class OfferEvent(StrEnum):
    """Something that can move an offer to another state."""

    FOUND = "found"
    """A scan has proposed it."""
    NOT_FOUND = "not found"
    """A scan no longer proposes it."""
    APPROVE = "approve"
    OPEN = "open"
    """Its pull request was opened, or was found open on GitHub."""
    FAIL = "fail"
    """No pull request could be opened for its approval."""
    MERGE = "merge"
    CLOSE = "close"
    """A person closed its pull request."""
    WITHDRAW = "withdraw"
    """gpuwaste closed its pull request."""
    MEASURE = "measure"
    """The saving of its merge has been measured to the end."""
    EXPIRE = "expire"
    """It was declined so long ago that it may be proposed again."""
    HOLD = "hold"
    """Its workloads were snoozed or kept."""
    UNDO = "undo"


# An event that is missing here leaves the state as it is: a second Approve, or one after Keep.
TRANSITIONS = {
    (OfferState.OFFERED, OfferEvent.FOUND): OfferState.OFFERED,
    (OfferState.OFFERED, OfferEvent.NOT_FOUND): OfferState.GONE,
    (OfferState.OFFERED, OfferEvent.APPROVE): OfferState.APPROVED,
    (OfferState.OFFERED, OfferEvent.HOLD): OfferState.HELD,
    # These two skip Approve: after Redis has lost its data, a pull request is found again on GitHub.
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
    """The GPUs held at the last scan before the merge."""
    sampled_at: datetime | None = None
    freed_then: float = 0
    """The GPUs that were freed at the time of the last sample."""
    observed_hours: float = 0
    gpu_hours: float = 0
    queued_hours: float | None = None
    """For how much of the observed time a model server's requests were waiting, if that could be seen."""
    queueing_was_told: bool = False


class MeasuredSaving(Frozen):
    """What a merged change did in the hours that have been observed since."""

    title: str
    pull_url: str
    observed_hours: float
    gpu_hours: float
    estimated_gpu_hours: float
    usd_per_gpu_hour: float
    queued_hours: float | None = None
    queued_hours_before: float = 0
    """For how long requests used to wait in as many hours."""

    @property
    def requests_now_wait(self) -> bool:
        """Whether requests have waited for notably longer than they did before the merge."""
        allowed = max(LEAST_NOTABLE_QUEUED_HOURS, NOTABLE_QUEUED_SHARE * self.observed_hours)
        return (self.queued_hours or 0) - self.queued_hours_before >= allowed


class Ending(Wording):
    """Why an offer is gone, where that is not simply because its waste is."""

    UNDER_THRESHOLD = "now under the threshold, or otherwise not for a card"
    HELD_BACK = "held back, since it would reach {names:listing}, which someone has snoozed or kept"
    MAY_COME_AGAIN = "may be proposed again"
    REPOSITORY_REMOVED = "no longer followed, as its repository is not in the settings"
    WITHDRAWN = "withdrawn"
    WITHDRAWN_BECAUSE = "withdrawn. {objection}"
    MERGED = "merged"
    FREED = "merged, and freed {gpu_hours:count GPU-hour} in {hours:duration}"
    FREED_NOTHING = "merged, and freed nothing in {hours:duration}"


class RestoreState(StrEnum):
    ASKED = "asked"
    OPENED = "opened"
    MERGED = "merged"
    FAILED = "failed"
    """Nothing could be opened, or a person closed it. It can be asked for again."""


class Restore(Frozen):
    """Someone's wish to have a merged change undone, and how far its pull request has come."""

    by: str
    by_name: str
    at: datetime
    state: RestoreState = RestoreState.ASKED
    pull_url: str | None = None
    setback: Reason | None = None

    @property
    def number(self) -> int:
        """The number of its pull request."""
        return _number_in(self.pull_url)


def _number_in(pull_url: str | None) -> int:
    return int((pull_url or "0").rpartition("/")[2])


def merge_id(pull_url: str | None) -> str:
    """Returns the id by which a button names a merged change. A proposal's id will not do, as it can be made anew."""
    return fingerprint(pull_url)


class OfferChanges(TypedDict, total=False):
    """The fields of an offer that an event may change."""

    proposal: Proposal
    approved_by: str
    approver_name: str
    approved_at: datetime
    pull_url: str
    closed_at: datetime | None
    saving: Saving
    warning: Reason | None
    setback: Reason | None
    ending: Reason | None
    waiting_for: Reason | None


class Offer(Frozen):
    """A proposal on a card, and what has become of it."""

    proposal: Proposal
    card: str
    """The id of the Slack card that shows it."""
    state: OfferState = OfferState.OFFERED
    approved_by: str | None = None
    approver_name: str | None = None
    approved_at: datetime | None = None
    pull_url: str | None = None
    closed_at: datetime | None = None
    """When its pull request was merged, or closed by a person."""
    saving: Saving | None = None
    warning: Reason | None = None
    """Why its open pull request should no longer be merged."""
    setback: Reason | None = None
    """Why the last Approve opened nothing."""
    returned: Reason | None = None
    """Why it is back before its Snooze or Keep ran out."""
    ending: Reason | None = None
    """Why it is gone, unless that is because the waste is."""
    ended_at: datetime | None = None
    """When a scan first saw that it is gone."""
    waiting_for: Reason | None = None
    """The outage that keeps its pull request, or its Restore's, from being opened."""
    restore: Restore | None = None
    keepers_told: tuple[str, ...] = ()
    """An id for each message that has gone to someone whose Snooze or Keep it overrides."""

    @property
    def number(self) -> int:
        """The number of its pull request."""
        return _number_in(self.pull_url)

    @property
    def is_with_github(self) -> bool:
        """Whether its pull request decides what happens to it next, whatever a scan finds."""
        return self.state in (OfferState.OPENED, OfferState.MERGED, OfferState.DECLINED)

    @property
    def is_live(self) -> bool:
        """Whether it still awaits a decision, in Slack or on GitHub."""
        return self.state in (OfferState.OFFERED, OfferState.APPROVED, OfferState.OPENED)

    @property
    def rank(self) -> tuple[bool, bool, float, str]:
        """Sorts first what starts a waiting job, then what is urgent, then the costliest."""
        proposal = self.proposal
        return not proposal.starts, not proposal.is_urgent, -proposal.weekly_cost_usd, proposal.id

    def narrowed_to(self, findings: tuple[Finding, ...]) -> "Offer":
        """Returns the offer for only some of its findings, as after a Snooze of the others."""
        if findings == self.proposal.findings:
            return self
        return replace(self, proposal=replace(self.proposal, findings=findings, enough_to_start=None, starts=None))

    def accepts(self, event: OfferEvent) -> bool:
        return (self.state, event) in TRANSITIONS

    @property
    def was_merged(self) -> bool:
        """Whether its pull request was merged. Of the offers that are gone, only those still have a time of closing."""
        return self.state in (OfferState.MERGED, OfferState.GONE) and self.closed_at is not None

    @property
    def can_be_restored(self) -> bool:
        return self.was_merged and (self.restore is None or self.restore.state is RestoreState.FAILED)

    @property
    def awaits_restore(self) -> bool:
        """Whether someone has pressed Restore, and its pull request is still to be opened."""
        return self.restore is not None and self.restore.state is RestoreState.ASKED

    def after(self, event: OfferEvent, **changes: Unpack[OfferChanges]) -> "Offer":
        """Returns the offer in its next state and with some changes, or as it is if its state ignores the event."""
        if not self.accepts(event):
            return self
        return replace(self, state=TRANSITIONS[self.state, event], **changes)
