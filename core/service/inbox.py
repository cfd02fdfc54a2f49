"""All that happens within Slack's three seconds: storing what was asked for, and reading what is stored."""

import uuid
from dataclasses import dataclass
from typing import Any

from core.ledger.jobs import Click, Explain, Scan, ShowHome
from core.ledger.store import LATEST, Ledger
from core.model.decisions import Deed, Hold
from core.model.errors import GpuWasteError
from core.model.findings import Report
from core.model.offers import Offer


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
        holds = self.ledger.transact(lambda tx: tx.holds.all()).values()
        return [hold for hold in holds if hold.until > self.ledger.clock()]

    def deeds(self) -> list[Deed]:
        """The latest first."""
        deeds = self.ledger.transact(lambda tx: tx.deeds.all()).values()
        return sorted(deeds, key=lambda deed: (deed.at, deed.who is None), reverse=True)
