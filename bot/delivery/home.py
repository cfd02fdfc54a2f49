"""Publishes a person's App Home. There is one for the whole app, so it has every cluster."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from bot.blocks.home import HomeView, Owned, home
from bot.delivery.posting import Poster
from core.ledger.leases import exclusive
from core.ledger.store import LATEST, Transaction
from core.model.waste.findings import Subject


@dataclass(frozen=True)
class Homes:
    poster: Poster

    def show(self, user: str) -> None:
        workspace, ledger = self.poster.workspace, self.poster.ledger
        read = partial(self._read, user, workspace.email_of(user).lower(), workspace.channels_of(user))
        with exclusive(ledger.connection, f"home:{user}"):
            workspace.publish(user, home({one.connection.cluster: one.transact(read) for one in ledger.running()}))

    def _read(self, user: str, email: str, channels: Collection[str], tx: Transaction) -> HomeView:
        """Their teams are those of their own workloads, and those whose cards go to a channel that they are in."""
        owners, report, holds, cards = tx.owners.get(LATEST), tx.reports.get(LATEST), tx.holds.all(), tx.cards.all()
        theirs = [w for w in (owners.workloads if owners else ()) if self._is_theirs(w.user, email)]
        own, teams = {Subject.model_validate(w).key: w for w in theirs}, {w.team for w in theirs}
        findings = {finding.key: finding for finding in reversed(report.findings if report else ())}
        where = {id_: message.channel for id_, message in tx.messages.some(list(cards)).items()}
        visible = {id_ for id_, card in cards.items() if where.get(id_) in channels or card.team in teams}
        return HomeView(
            user=user,
            owned=[Owned(f"{w.namespace}/{w.name}", w.gpus, findings.get(key), key in holds) for key, w in own.items()],
            offers=[o for o in tx.offers.all().values() if o.card in visible or teams & set(o.proposal.teams)],
            channels=where,
            holds=[
                h for h in holds.values() if h.until > tx.now and (h.card in visible or h.team in teams or h.by == user)
            ],
        )

    def _is_theirs(self, owner: str, email: str) -> bool:
        return bool(email) and (self.poster.settings.email_of(owner) or "").lower() == email
