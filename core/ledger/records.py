"""The stored shapes. They repeat the vocabulary on purpose, so that changing it cannot change them.

What a release stored must open in every later one: a new field needs a default, and anything else
needs a new version and a migration.
"""

from datetime import date, datetime
from typing import Literal

from core.model.base import Frozen


class Record(Frozen):
    version: Literal[1] = 1


class StoredSubject(Frozen):
    namespace: str | None
    name: str
    object_kind: str


class StoredDay(Frozen):
    day: date
    held: float
    busy: float


class StoredEvidence(Frozen):
    summary: str
    notes: tuple[str, ...]
    days: tuple[StoredDay, ...]
    since: datetime | None
    hours: float | None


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


class StoredAdvice(Frozen):
    title: str
    how: str
    risks: tuple[str, ...]
    sizes: dict[str, int]


class StoredEdit(Frozen):
    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]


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
    no_edit_because: str | None
    repo: str | None = None
    cautions: tuple[str, ...] = ()
    snippet: str | None = None
    pointer: str | None = None


class StoredSaving(Frozen):
    held_before: float
    sampled_at: datetime | None
    freed_then: float
    observed_hours: float
    gpu_hours: float


class OfferRecord(Record):
    proposal: StoredProposal
    card: str
    state: str
    approved_by: str | None
    approver_name: str | None
    approved_at: datetime | None
    pull_url: str | None
    setback: str | None
    ending: str | None
    closed_at: datetime | None = None
    saving: StoredSaving | None = None
    warning: str | None = None


class HoldRecord(Record):
    subject: StoredSubject
    kind: str
    by: str
    at: datetime
    until: datetime
    decision: str
    proposal: str
    card: str


class StoredTotals(Frozen):
    fleet_gpus: float
    idle_gpus: float
    jobs_waiting: int
    wasted_gpu_hours: float
    weekly_cost_usd: float
    weekly_rate_usd: float
    weekly_cash_usd: float


class StoredUnlisted(StoredSubject):
    reason: str


class ReportRecord(Record):
    at: datetime
    window_hours: float
    totals: StoredTotals
    findings: tuple[StoredFinding, ...]
    kept: tuple[StoredUnlisted, ...]
    unjudged: tuple[StoredUnlisted, ...]
    notes: tuple[str, ...]


class CardRecord(Record):
    """What one team is told about one node pool."""

    team: str | None
    node_pool: str | None
    channel: str | None
    proposals: tuple[str, ...]
    jobs_waiting: int
    round: int = 1
    """Goes up when a settled card has news, which gets a new message."""


class MessageRecord(Record):
    """Where a card or a direct message is in Slack. With no `ts`, it was about to be posted."""

    channel: str
    marker: str
    """In the message's metadata, to find it again if the answer to the post was lost."""
    ts: str | None = None
    round: int = 1
    digest: str = ""
    misrouted: str | None = None
    """The channel that it was meant for, if the bot could not post there."""
    thread_ts: str | None = None


class NoticeRecord(Record):
    """A notebook's owner has been, or is about to be, told of its present quiet spell."""

    finding: StoredFinding
    at: datetime
