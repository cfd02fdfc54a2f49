"""Publishes a person's App Home. There is one for the whole app, so it has every cluster."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from bot.blocks.home import HomeView, Owned, home
from bot.delivery.posting import Poster
from bot.delivery.settings import DeliverySettings
from core.ledger.leases import exclusive
from core.ledger.store import LATEST, Transaction
from core.model.names import shown_name
from core.model.waste.findings import Subject


@dataclass(frozen=True)
class HomeDelivery:
    poster: Poster

    def show(self, user: str) -> None:
        workspace = self.poster.workspace
        ledger = self.poster.ledger
        read = partial(self._read, user, workspace.email_of(user), workspace.channels_of(user))
        with exclusive(ledger.connection, f"home:{user}"):
            views = {cluster.connection.cluster: cluster.transact(read) for cluster in ledger.running()}
            workspace.publish(user, home(views))

    def _read(self, user: str, email: str, channels: Collection[str], tx: Transaction) -> HomeView:
        """Gathers what one cluster has for a person.

        Their teams are those of their own workloads, and those whose cards go to a channel that they are in.
        """
        owners = tx.owners.get(LATEST)
        workloads = (
            [one for one in owners.workloads if is_owner(self.poster.settings, email, one.user)] if owners else []
        )
        teams = {workload.team for workload in workloads}

        cards = tx.cards.all()
        channel_of = {card_id: message.channel for card_id, message in tx.messages.some(list(cards)).items()}
        their_cards = {id_ for id_, card in cards.items() if channel_of.get(id_) in channels or card.team in teams}

        report = tx.reports.get(LATEST)
        # Reversed, so that of a workload's findings the first and costliest is the one that stays.
        findings = {finding.key: finding for finding in reversed(report.findings)} if report else {}
        holds = tx.holds.all()
        owned = {}
        for workload in workloads:
            subject = Subject.model_validate(workload)
            label = shown_name(subject, workload.user)
            owned[subject.key] = Owned(label, workload.gpus, findings.get(subject.key), subject.key in holds)

        offers = [one for one in tx.offers.all().values() if one.card in their_cards or teams & set(one.proposal.teams)]
        standing = [hold for hold in holds.values() if hold.until > tx.now]
        their_holds = [hold for hold in standing if hold.card in their_cards or hold.team in teams or hold.by == user]
        return HomeView(user, list(owned.values()), offers, channel_of, their_holds, owned.keys())


def is_owner(settings: DeliverySettings, email: str, owner: str) -> bool:
    """Whether a workload's owner, as the cluster names them, has this email address."""
    return bool(email) and (settings.email_of(owner) or "").lower() == email.lower()
