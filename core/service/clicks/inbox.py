"""All that happens within Slack's three seconds: storing what was asked for, and reading what is stored."""

import uuid
from dataclasses import dataclass
from typing import Any

from core.fleet.showback import Showback, showback
from core.ledger.jobs import Ask, Click, Explain, Question, Scan, ShowHome
from core.ledger.store import LATEST, Ledger
from core.model.errors import GpuWasteError
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.remedies.offers import Offer
from core.model.waste.findings import Report
from core.service.clicks.questions import showback_question
from core.service.showback.billing import empty_month, stored_days, with_days


@dataclass(frozen=True)
class Inbox:
    ledger: Ledger

    @property
    def cluster(self) -> str:
        return self.ledger.connection.cluster

    def of(self, cluster: str) -> "Inbox":
        """Slack hands a click to any connection of the app, which may be another cluster's."""
        if not (ledger := self.ledger.neighbour(cluster or self.cluster)):
            raise GpuWasteError(
                f"That is for the cluster {cluster}, which is not in this Redis, so nothing was recorded. "
                "Clusters that share a Slack app must share a Redis."
            )
        return Inbox(ledger)

    def everyone(self) -> list["Inbox"]:
        return [Inbox(ledger) for ledger in self.ledger.running()]

    def record_click(self, **fields: Any) -> None:
        self.ledger.enqueue(Click(id=uuid.uuid4().hex, at=self.ledger.clock(), **fields))

    def ask_for_scan(self, user: str, channel: str) -> None:
        self.ledger.enqueue(Scan(asked_at=self.ledger.clock(), user=user, channel=channel))

    def ask_why(self, name: str, user: str, channel: str) -> None:
        self.ledger.enqueue(Explain(name=name, user=user, channel=channel))

    def ask(self, what: Question, words: str, user: str, channel: str) -> None:
        self.ledger.enqueue(Ask(what=what, words=words, user=user, channel=channel))

    def showback(self, words: str) -> Showback | None:
        """Of the last scan's window, or of a month. None before the first scan."""
        asked = showback_question(words)
        if asked.month:
            month = empty_month(asked.month, self.ledger.clock())
            return showback(with_days(month, self.ledger.transact(lambda tx: stored_days(tx, month))), asked.by)
        books = self.ledger.transact(lambda tx: tx.books.get(LATEST))
        return showback(books, asked.by) if books else None

    def ask_for_home(self, user: str) -> None:
        self.ledger.enqueue(ShowHome(user=user))

    def latest_report(self) -> Report | None:
        return self.ledger.transact(lambda tx: tx.reports.get(LATEST))

    def offer(self, id_: str) -> Offer | None:
        return self.ledger.transact(lambda tx: tx.offers.get(id_))

    def offers_on(self, card: str) -> list[Offer]:
        record = self.ledger.transact(lambda tx: tx.cards.get(card))
        return list(self.ledger.transact(lambda tx: tx.offers.some(record.proposals if record else ())).values())

    def holds(self) -> list[Hold]:
        return list(self.ledger.standing_holds().values())

    def deeds(self) -> list[AuditEvent]:
        """The latest first."""
        deeds = self.ledger.transact(lambda tx: tx.deeds.all()).values()
        return sorted(deeds, key=lambda deed: (deed.at, deed.who is None), reverse=True)
