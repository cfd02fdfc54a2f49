"""What people decide, and the trail of all that was decided and done."""

from datetime import datetime
from enum import StrEnum

from core.model.base import Frozen
from core.model.waste.findings import Subject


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
    """Both are empty for a workload that was on no card."""
    reason: str = ""
    team: str | None = None
    gpus: float = 0
    """What the workload held then."""


class AuditKind(StrEnum):
    APPROVED = "approved"
    REFUSED = "refused"
    SNOOZED = "snoozed"
    KEPT = "kept"
    UNDONE = "undone"
    ENDED_EARLY = "ended early"
    OPENED = "opened"
    NOT_OPENED = "not opened"
    MERGED = "merged"
    CLOSED = "closed"
    WITHDRAWN = "withdrawn"
    MEASURED = "measured"
    ACKNOWLEDGED = "acknowledged"


PAST_TENSE = {HoldKind.SNOOZE: AuditKind.SNOOZED, HoldKind.KEEP: AuditKind.KEPT}


class AuditEvent(Frozen):
    """One entry of the audit trail. With no `who`, gpuwaste did it, or saw it done on GitHub."""

    at: datetime
    what: AuditKind
    who: str | None = None
    who_name: str | None = None
    title: str = ""
    workloads: tuple[str, ...] = ()
    teams: tuple[str, ...] = ()
    why: str = ""
    until: datetime | None = None
    pull_url: str | None = None
    observed_hours: float | None = None
    freed_gpu_hours: float | None = None
    freed_usd: float | None = None
