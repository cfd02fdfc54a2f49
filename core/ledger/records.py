"""The shapes that are stored in Redis. They repeat the types of `core.model` on purpose, so that changing those cannot
change these.

What a release stored must open in every later one. A new field needs a default, and anything else needs a new version
and a migration.
"""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from core.model.base import Frozen
from core.model.reasons import Reason

# What a key in `messages` starts with, unless it is a card's id or a workload's key.
REMINDER = "reminder:"
SAVING = "saving:"
KEEPER = "keeper:"
SHADOW = "shadow:"
INCIDENT = "incident:"
LOOKING = "looking:"


# The first release kept these two facts only as words, so its records are mended as they are read.
WEEKLY_RHYTHM_NOTE = "With under 15 days of history, a weekly rhythm cannot be ruled out."
EXPIRED_ENDING = "may be proposed again"


def _in_words(value: object) -> object:
    return str(value) if isinstance(value, Reason) else value


# A `Reason` is stored as its words, so that its kind and facts are free to change between releases.
Words = Annotated[str, BeforeValidator(_in_words)]


def _as_json(value: object) -> object:
    return value.model_dump(mode="json") if isinstance(value, Frozen) else value


# A value whose fields are public JSON needs no copy here, since those never change either.
PublicJson = Annotated[dict[str, Any], BeforeValidator(_as_json)]


class Record(Frozen):
    """A whole value in Redis. The classes named Stored are parts of one."""

    version: Literal[1] = 1


class StoredSubject(Frozen):
    namespace: str | None
    name: str
    object_kind: str


class StoredDailyUsage(Frozen):
    day: date
    held: float
    busy: float


class StoredEvidence(Frozen):
    summary: Words
    notes: tuple[Words, ...]
    days: tuple[StoredDailyUsage, ...]
    since: datetime | None
    hours: float | None
    is_open_ended: bool = False
    foremost_note: Words | None = None
    replay: PublicJson | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_foremost_note(cls, stored: object) -> object:
        if isinstance(stored, dict) and "foremost_note" not in stored and WEEKLY_RHYTHM_NOTE in stored.get("notes", ()):
            return stored | {"foremost_note": WEEKLY_RHYTHM_NOTE}
        return stored


class StoredPrice(Frozen):
    usd_per_gpu_hour: float
    source: str


class StoredFinding(StoredSubject):
    kind: str
    node_pool: str | None
    team: str | None
    user: str | None
    gpus: float
    gpu_model: str | None
    wasted_gpu_hours: float
    weekly_cost_usd: float
    weekly_rate_usd: float
    costed_hours: float
    price: StoredPrice
    evidence: StoredEvidence
    action: str
    decided_by: str = "rules"
    decision_note: str | None = None
    referred_about: StoredSubject | None = None
    held_gpus: float = 0
    idle_gpus_by_node: dict[str, float] = {}


class StoredAdvice(Frozen):
    title: str
    how: str
    risks: tuple[Words, ...]
    sizes: dict[str, int]
    what: str = ""
    freed_gpus: float | None = None


class StoredEdit(Frozen):
    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]
    parents: tuple[str, ...] = ()
    is_new_file: bool = False


class StoredKeptWorkload(Frozen):
    subject: StoredSubject
    name: str
    keeping: Words
    keeper: str | None
    finding: StoredFinding | None


class StoredUnblockedJob(Frozen):
    job: str
    waited_hours: float
    unless: tuple[Words, ...]


class StoredProposal(Frozen):
    id: str
    action: str
    target: StoredSubject
    teams: tuple[str, ...]
    node_pool: str | None
    channel: str | None
    findings: tuple[StoredFinding, ...]
    advice: StoredAdvice
    weekly_cash_usd: float
    edits: tuple[StoredEdit, ...]
    no_edit_because: Words | None
    repo: str | None = None
    cautions: tuple[Words, ...] = ()
    proofs: tuple[Words, ...] = ()
    snippet: str | None = None
    pointer: str | None = None
    starts: StoredUnblockedJob | None = None
    enough_to_start: int | None = None
    kept: tuple[StoredKeptWorkload, ...] = ()
    is_gentler: bool = False
    gentler: "StoredProposal | None" = None


class StoredSaving(Frozen):
    held_before: float
    sampled_at: datetime | None
    freed_then: float
    observed_hours: float
    gpu_hours: float
    queued_hours: float | None = None
    queueing_was_told: bool = False


class StoredRestore(Frozen):
    by: str
    by_name: str
    at: datetime
    state: str
    pull_url: str | None
    setback: Words | None


class OfferRecord(Record):
    proposal: StoredProposal
    card: str
    state: str
    approved_by: str | None
    approver_name: str | None
    approved_at: datetime | None
    pull_url: str | None
    setback: Words | None
    ending: Words | None
    closed_at: datetime | None = None
    saving: StoredSaving | None = None
    warning: Words | None = None
    returned: Words | None = None
    ended_at: datetime | None = None
    waiting_for: Words | None = None
    restore: StoredRestore | None = None
    keepers_told: tuple[str, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _without_an_expired_closing(cls, stored: object) -> object:
        """Drops the time at which a declined offer was closed once that has expired, or it would pass for merged."""
        if isinstance(stored, dict) and stored.get("ending") == EXPIRED_ENDING:
            return stored | {"closed_at": None}
        return stored


class HoldRecord(Record):
    subject: StoredSubject
    kind: str
    by: str
    at: datetime
    until: datetime
    decision: str
    proposal: str
    card: str
    reason: str = ""
    team: str | None = None
    gpus: float = 0
    owner: str | None = None
    by_name: str = ""


class AuditRecord(Record):
    at: datetime
    what: str
    who: str | None
    who_name: str | None
    title: str
    workloads: tuple[str, ...]
    teams: tuple[str, ...]
    why: str
    until: datetime | None
    pull_url: str | None
    observed_hours: float | None
    freed_gpu_hours: float | None
    freed_usd: float | None


class StoredTotals(Frozen):
    fleet_gpus: float
    idle_gpus: float
    jobs_waiting: int
    wasted_gpu_hours: float
    weekly_cost_usd: float
    weekly_rate_usd: float
    weekly_cash_usd: float


class StoredSkippedSubject(StoredSubject):
    reason: Words


class ReportRecord(Record):
    at: datetime
    window_hours: float
    totals: StoredTotals
    findings: tuple[StoredFinding, ...]
    kept: tuple[StoredSkippedSubject, ...]
    unjudged: tuple[StoredSkippedSubject, ...]
    notes: tuple[Words, ...]


class DayRecord(Record):
    """One day's scans, and what the last of them found, for the digest's trend."""

    first_at: datetime
    at: datetime
    weekly_cost_usd: float


class StoredOwned(StoredSubject):
    """A workload that has an owner."""

    user: str
    team: str
    gpus: float


class OwnersRecord(Record):
    """Every workload that has an owner, wasteful or not."""

    workloads: tuple[StoredOwned, ...]


class StoredListedWorkload(StoredSubject):
    team: str
    user: str | None
    pods: tuple[str, ...]
    nodes: tuple[str, ...]


class DirectoryRecord(Record):
    workloads: tuple[StoredListedWorkload, ...]
    pool_of_node: dict[str, str]
    model_of_node: dict[str, str] = {}


class FindingRecord(Record, StoredFinding):
    """The latest finding on one workload."""


class ScansRecord(Record):
    """The last scan that went all the way, and those that have failed since."""

    succeeded_at: datetime | None = None
    failures: int = 0
    cause: str = ""


class CardRecord(Record):
    """What one team is told about one node pool."""

    team: str | None
    node_pool: str | None
    channel: str | None
    proposals: tuple[str, ...]
    jobs_waiting: int
    round: int = 1
    """The number of its message. It goes up when a settled card has news, which gets a new message."""
    news_at: datetime | None = None
    """When this round began."""
    stake: float | None = None
    """What its undecided proposals have wasted, or None if it has none."""
    is_urgent: bool = False
    starts_a_job: bool = False
    bill: str | None = None
    """A sentence on the team's bill, which only its first card has."""
    order: tuple[str, ...] = ()
    """The offers that have been open in this round, in their places on its message."""

    @property
    def rank(self) -> tuple[bool, float]:
        """Its place in the order of posting, the lowest first: those that start a job, and then the costliest."""
        return not self.starts_a_job, -(self.stake or 0)


class MessageRecord(Record):
    """Where a card or a direct message is in Slack. With no `ts`, it was about to be posted."""

    channel: str
    marker: str
    """An id in the message's metadata, by which it is found again if the answer to the post was lost."""
    ts: str | None = None
    round: int = 1
    digest: str = ""
    """A hash of what it shows, so that an edit that would change nothing is not sent."""
    misrouted: str | None = None
    """The channel that it was meant for, if the bot could not post there."""
    thread_ts: str | None = None
    posted_at: datetime | None = None
    refusal: str | None = None
    """Slack's word for why that channel refused it, though the bot is in it."""
    replaces: "MessageRecord | None" = None
    """The card's earlier message, until that has been marked as replaced."""

    def was_posted_since(self, time: datetime) -> bool:
        return self.posted_at is not None and self.posted_at >= time


class NoticeRecord(Record):
    """The note that a workload's owner has been, or is about to be, told of its present quiet spell."""

    finding: StoredFinding
    at: datetime
    """When it was last found idle. A spell that began later is a new one."""
    owner_unknown: bool = False
    is_due: bool = True
    """Whether the last scan still found it idle. A message that had to wait must not reach someone back at work."""
