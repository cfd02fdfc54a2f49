"""What is stored about hubs' cullers and their owners' messages. The promise in `records.py` holds for these too."""

from datetime import datetime, timedelta
from enum import StrEnum

from core.ledger.records import MessageRecord, Record, StoredFinding
from core.model.cluster.notebooks import ASKS_EVERY_SECONDS

# What the key in `messages` starts with, of the message that says a notebook was stopped.
STOPPED = "stopped:"
# A culler that has missed three turns may have been removed, so nobody is told that it will stop their notebook.
SILENT_AFTER = timedelta(seconds=3 * ASKS_EVERY_SECONDS)


class CullerRecord(Record):
    """When a hub's culler last asked what to stop, by the hub's namespace."""

    asked_at: datetime
    running_since: datetime | None = None
    """Its first request after the last silence, which was its own or gpuwaste's."""

    def is_running(self, now: datetime) -> bool:
        return now - self.asked_at <= SILENT_AFTER


class WarningEnding(StrEnum):
    STOPPED = "stopped"
    """It was on its hub's list, and then it went."""
    GONE = "gone"
    """It went or restarted before it was on any list."""
    SPARED = "spared"
    """It worked, or could not be seen not to."""


class WarningRecord(Record):
    """The proof that a notebook's owner was told when it would stop, by workload. Nothing stops without one."""

    finding: StoredFinding
    message: MessageRecord
    """A copy of its own, since a scan forgets the message of a workload that has gone."""
    hub_namespace: str
    warned_at: datetime
    stop_at: datetime
    was_listed: bool = False
    was_answered: bool = False
    """Whether its message has shown a Snooze or Keep since. It then stops nothing, even after an Undo."""
    ending: WarningEnding | None = None
    """Why it no longer stands. The record is then kept only until the owner has heard."""


class AnswerRecord(Record):
    """A direct message that shows a Snooze or Keep, by workload, so that it can be mended when that runs out."""

    finding: StoredFinding
    message: MessageRecord
    until: datetime
