"""Record what a click means. It is quick: whatever is slow becomes a job of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.decision.authority import AuthoritySettings
from core.ledger.jobs import Click, OpenPull, Reply, ShowCard, ShowHome
from core.ledger.store import Ledger, Transaction
from core.model.errors import UnavailableError
from core.model.remedies.decisions import AuditKind
from core.model.remedies.offers import Offer, OfferEvent, OfferState
from core.model.words import listing
from core.service.alerts.incidents import ACKNOWLEDGE, acknowledge
from core.service.clicks.audit import deed_about
from core.service.clicks.holds import WORKLOAD, Answer, hold, hold_one, undo
from core.service.scan.outcomes import has_scanned

APPROVE, UNDO = "approve", "undo"
TOO_LATE = {
    OfferState.APPROVED: "It is approved already, and its pull request is being opened.",
    OfferState.OPENED: "Its pull request is open already.",
    OfferState.MERGED: "Its pull request has been merged.",
    OfferState.DECLINED: "Its pull request was closed. Reopen that to go ahead.",
    OfferState.HELD: "It has been snoozed or kept. Undo that first.",
    OfferState.GONE: "This is no longer on offer.",
}
CHANGED = "This has changed since that card was drawn, so nothing was done. Please look again."


@dataclass(frozen=True)
class ClickProcessor:
    ledger: Ledger
    settings: AuthoritySettings
    is_member: Callable[[str, Sequence[str]], bool]
    """Whether a person is in any of some user groups."""

    def decide(self, click: Click) -> None:
        if click.button == ACKNOWLEDGE:
            self.ledger.transact(lambda tx: acknowledge(tx, click))
            return
        offer = self.ledger.transact(lambda tx: tx.offers.get(click.value.partition(":")[0]))
        if not (offer or click.button == UNDO or self.ledger.transact(lambda tx: has_scanned(tx) or tx.notices.all())):
            raise UnavailableError("Redis has lost its data, and no scan has finished since.")  # so the click waits
        barred_by = self._barred_by(click, offer) if offer and click.button == APPROVE else None

        def work(tx: Transaction) -> None:
            if tx.deeds.get(click.key):
                return  # its worker died just after storing it
            if not offer and tx.offers.get(click.value.partition(":")[0]):
                raise UnavailableError("It has only just come on offer.")  # and nobody has asked who may approve it
            answer = undo(tx, click) if click.button == UNDO else _answer(tx, click, barred_by)
            # A card, a direct message and the Home show the outcome themselves.
            if not answer.is_done or click.source == "reply":
                tx.enqueue(Reply(user=click.user, channel=click.channel, text=answer.text))
            if click.source == "home":
                tx.enqueue(ShowHome(user=click.user))

        self.ledger.transact(work)

    def _barred_by(self, click: Click, offer: Offer) -> list[str] | None:
        """The groups that may approve, if this person is in none of them."""
        groups = self.settings.groups_for(offer.proposal)
        return None if groups is None or self.is_member(click.user, groups) else groups


def _answer(tx: Transaction, click: Click, barred_by: list[str] | None) -> Answer:
    id_, _, revision = click.value.partition(":")
    if id_ == WORKLOAD:
        return hold_one(tx, click, revision)
    if not (offer := tx.offers.get(id_)):
        return Answer(TOO_LATE[OfferState.GONE])
    if not offer.accepts(OfferEvent.APPROVE if click.button == APPROVE else OfferEvent.HOLD):
        return Answer(TOO_LATE[offer.state])
    tx.enqueue(ShowCard(card=offer.card))
    chosen = [finding for finding in offer.proposal.findings if finding.id in click.workloads]
    if offer.proposal.revision != revision and not (chosen and len(chosen) == len(click.workloads)):
        return Answer(CHANGED)
    if click.button != APPROVE:
        return hold(tx, click, chosen or offer.proposal.findings, offer)
    return _approve(tx, click, offer) if barred_by is None else _refuse(tx, click, offer, barred_by)


def _approve(tx: Transaction, click: Click, offer: Offer) -> Answer:
    who = {"approved_by": click.user, "approver_name": click.user_name, "approved_at": click.at}
    tx.offers.put(offer.proposal.id, offer.after(OfferEvent.APPROVE, setback=None, **who))
    tx.deeds.put(click.key, deed_about(offer.proposal, AuditKind.APPROVED, **click.signature))
    tx.enqueue(OpenPull(proposal=offer.proposal.id))
    return Answer("Approved. The card will link to the pull request.", is_done=True)


def _refuse(tx: Transaction, click: Click, offer: Offer, groups: Sequence[str]) -> Answer:
    why = f"Only members of {listing(groups, 10)} may approve this."
    why = why if groups else "The settings name no group that may approve this. Ask for platform_approvers to be set."
    tx.deeds.put(click.key, deed_about(offer.proposal, AuditKind.REFUSED, why=why, **click.signature))
    return Answer(why)
