"""All that happens within Slack's three seconds: storing a click, and reading the latest report."""

from dataclasses import dataclass
from datetime import datetime

from core.ledger.jobs import Click
from core.ledger.store import LATEST, Ledger
from core.model.findings import Report


@dataclass(frozen=True)
class Inbox:
    ledger: Ledger

    def record_click(self, button: str, value: str, user: str, user_name: str, channel: str, at: datetime) -> None:
        self.ledger.enqueue(Click(button=button, value=value, user=user, user_name=user_name, channel=channel, at=at))

    def latest_report(self) -> Report | None:
        return self.ledger.transact(lambda tx: tx.reports.get(LATEST))
