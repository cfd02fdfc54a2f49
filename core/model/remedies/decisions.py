"""What people decide in Slack, and the audit trail of all that was decided and done."""

from datetime import datetime
from enum import StrEnum

from core.model.base import Frozen
from core.model.names import shown_name
from core.model.waste.findings import Subject


class HoldKind(StrEnum):
    SNOOZE = "snooze"
    KEEP = "keep"


HOLD_DAYS = {HoldKind.SNOOZE: 7, HoldKind.KEEP: 90}


class Hold(Frozen):
    """A Snooze or Keep. It is on one workload and not on a proposal, so that regrouping findings never lifts it."""

    subject: Subject
    kind: HoldKind
    by: str
    """The Slack id of who clicked."""
    at: datetime
    until: datetime
    decision: str
    """An id that all holds from one click share, so that Undo can lift them together."""
    proposal: str
    card: str
    """The ids of the proposal and the card that were clicked. Both are empty for a workload that was on no card."""
    reason: str = ""
    team: str | None = None
    gpus: float = 0
    """How many GPUs the workload held then."""
    owner: str | None = None
    by_name: str = ""
    """The name of who clicked, for where a Slack id means nothing."""

    @property
    def name(self) -> str:
        """The workload's name as Slack shows it."""
        return shown_name(self.subject, self.owner)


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
    RESTORE_ASKED = "asked to restore"
    RESTORED = "restored"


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
