"""Does all that must happen within Slack's three seconds: storing what was asked for, and reading what is stored."""

import uuid
from dataclasses import dataclass
from typing import Any

from core.fleet.showback import Showback
from core.ledger.jobs import Ask, Click, Explain, Question, Scan, ShowHome
from core.ledger.store import LATEST, Ledger
from core.model.errors import GpuWasteError
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.remedies.offers import Offer
from core.model.waste.findings import Report
from core.model.waste.named_part import NamedPart
from core.service.clicks.job_words import job_question
from core.service.clicks.lookup import report_named, stored_directory
from core.service.clicks.questions import showback_question
from core.service.showback.answer import showback_answer


@dataclass(frozen=True)
class Inbox:
    """One cluster's ledger, as the Slack handlers may use it. Anything slow is only queued here."""

    ledger: Ledger

    @property
    def cluster(self) -> str:
        return self.ledger.connection.cluster

    def for_cluster(self, cluster: str) -> "Inbox":
        """Returns another cluster's inbox. Slack hands a click to any connection of the app, whichever cluster's."""
        ledger = self.ledger.neighbour(cluster or self.cluster)
        if not ledger:
            raise GpuWasteError(
                f"That is for the cluster {cluster}, which is not in this Redis, so nothing was recorded. "
                "Clusters that share a Slack app must share a Redis."
            )
        return Inbox(ledger)

    def of_all_clusters(self) -> list["Inbox"]:
        """Returns the inbox of each running cluster that shares this Redis, this one included."""
        return [Inbox(ledger) for ledger in self.ledger.running()]

    def record_click(self, **fields: Any) -> None:
        """Queues a click. `fields` are those of `Click`."""
        self.ledger.enqueue(Click(id=uuid.uuid4().hex, at=self.ledger.clock(), **fields))

    def ask_for_scan(self, user: str, channel: str) -> None:
        self.ledger.enqueue(Scan(asked_at=self.ledger.clock(), user=user, channel=channel))

    def ask_why(self, name: str, user: str, channel: str) -> None:
        """Queues the explanation of a workload."""
        self.ledger.enqueue(Explain(name=name, user=user, channel=channel))

    def ask(self, what: Question, words: str, user: str, channel: str) -> None:
        """Queues a question about the fleet, in the asker's own words."""
        is_slow = what == "showback" or (what == "wait" and job_question(words).asks_for_more_than_gpus)
        self.ledger.enqueue(Ask(what=what, words=words, user=user, channel=channel, reads_the_cluster=is_slow))

    def asks_for_a_month(self, words: str) -> bool:
        """Whether the words after `showback` name a month, whose bill may have to be read from Prometheus."""
        return showback_question(words, self.ledger.clock().date()).month is not None

    def showback(self, words: str) -> Showback | None:
        """Answers from the stored bill of the last scan's window. Before any scan, there is none."""
        asked = showback_question(words, self.ledger.clock().date())
        bill = self.ledger.transact(lambda tx: tx.window_bills.get(LATEST))
        return showback_answer(bill, asked, self.ledger.transact(stored_directory)) if bill else None

    def report_named(self, name: str, report: Report) -> NamedPart:
        """Returns the part of a report that a name stands for."""
        return self.ledger.transact(lambda tx: report_named(tx, name, report))

    def ask_for_home(self, user: str) -> None:
        self.ledger.enqueue(ShowHome(user=user))

    def latest_report(self) -> Report | None:
        return self.ledger.transact(lambda tx: tx.reports.get(LATEST))

    def offer(self, offer_id: str) -> Offer | None:
        return self.ledger.transact(lambda tx: tx.offers.get(offer_id))

    def offers_on(self, card: str) -> tuple[list[Offer], tuple[str, ...]]:
        """Returns a card's offers, and the ids of those that have a place on its message, in order."""
        record = self.ledger.transact(lambda tx: tx.cards.get(card))
        if not record:
            return [], ()
        return list(self.ledger.transact(lambda tx: tx.offers.some(record.proposals)).values()), record.order

    def standing_holds(self) -> dict[str, Hold]:
        return self.ledger.standing_holds()

    def audit_trail(self) -> list[AuditEvent]:
        """Returns every entry, the latest first. What gpuwaste did counts as later than the click that caused it."""
        events = self.ledger.transact(lambda tx: tx.audit.all()).values()
        return sorted(events, key=lambda event: (event.at, event.who is None), reverse=True)
