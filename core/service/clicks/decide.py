"""Records what a click means. It is quick, since whatever is slow becomes a job of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.decision.authority import AuthoritySettings
from core.ledger.jobs import Click, OpenPull, Reply, ShowCard, ShowHome
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.errors import UnavailableError
from core.model.remedies.decisions import AuditKind
from core.model.remedies.offers import Offer, OfferEvent, OfferState
from core.model.words import listing
from core.service.alerts.incidents import ACKNOWLEDGE, acknowledge
from core.service.clicks.audit import about_proposal, event_of_click
from core.service.clicks.holds import BY_WORKLOAD_ID, ClickOutcome, hold_findings, hold_workload, undo
from core.service.scan.outcomes import has_scanned

APPROVE = "approve"
UNDO = "undo"
# What someone is told who clicks on an offer that has moved on.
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

    def process(self, click: Click) -> None:
        """Stores a click's effect once, however often it is given. Raises UnavailableError if it should wait."""
        if click.button == ACKNOWLEDGE:
            self.ledger.transact(lambda tx: acknowledge(tx, click))
            return
        offer_id = click.value.partition(":")[0]
        offer = self.ledger.transact(lambda tx: tx.offers.get(offer_id))
        if not offer and click.button != UNDO and self.ledger.transact(_has_lost_its_data):
            raise UnavailableError("Redis has lost its data, and no scan has finished since.")
        # This asks Slack, and so cannot be done inside the transaction.
        barred_by = self._barred_by(click, offer) if offer and click.button == APPROVE else None

        def work(tx: Transaction) -> None:
            if tx.audit.get(click.key):
                return  # its worker died just after storing it
            if not offer and tx.offers.get(offer_id):
                raise UnavailableError("It has only just come on offer.")  # and nobody has asked who may approve it
            outcome = undo(tx, click) if click.button == UNDO else _decide(tx, click, barred_by)
            # A card, a direct message and the Home show a success themselves.
            if not outcome.is_done or click.source == "reply":
                tx.enqueue(Reply(user=click.user, channel=click.channel, text=outcome.text))
            if click.source == "home" or (click.button == UNDO and outcome.is_done):
                tx.enqueue(ShowHome(user=click.user))

        self.ledger.transact(work)

    def _barred_by(self, click: Click, offer: Offer) -> list[str] | None:
        """Returns the groups that may approve an offer if this person is in none of them, and otherwise None."""
        groups = self.settings.groups_for(offer.proposal)
        return None if groups is None or self.is_member(click.user, groups) else groups


def _has_lost_its_data(tx: Transaction) -> bool:
    return not has_scanned(tx) and not tx.notices.all()


def _decide(tx: Transaction, click: Click, barred_by: list[str] | None) -> ClickOutcome:
    """Acts on Approve, Snooze or Keep, provided that the offer is still what the button showed."""
    offer_id, _, revision = click.value.partition(":")
    if offer_id == BY_WORKLOAD_ID:
        return hold_workload(tx, click, workload_id=revision)
    offer = tx.offers.get(offer_id)
    if not offer:
        return ClickOutcome(TOO_LATE[OfferState.GONE])
    if not offer.accepts(OfferEvent.APPROVE if click.button == APPROVE else OfferEvent.HOLD):
        return ClickOutcome(TOO_LATE[offer.state])

    tx.enqueue(ShowCard(card=offer.card))
    chosen = [finding for finding in offer.proposal.findings if finding.id in click.workloads]
    # Someone who picked workloads by name means those, whatever else has changed.
    all_chosen_are_there = chosen and len(chosen) == len(click.workloads)
    if offer.proposal.revision != revision and not all_chosen_are_there:
        return ClickOutcome(CHANGED)
    if click.button != APPROVE:
        return hold_findings(tx, click, chosen or offer.proposal.findings, offer)
    return _approve(tx, click, offer) if barred_by is None else _refuse(tx, click, offer, barred_by)


def _approve(tx: Transaction, click: Click, offer: Offer) -> ClickOutcome:
    approved = offer.after(
        OfferEvent.APPROVE, approved_by=click.user, approver_name=click.user_name, approved_at=click.at, setback=None
    )
    tx.offers.put(offer.proposal.id, approved)
    tx.audit.put(click.key, about_proposal(event_of_click(click, AuditKind.APPROVED), offer.proposal))
    tx.enqueue(OpenPull(proposal=offer.proposal.id))
    return ClickOutcome("Approved. The card will link to the pull request.", is_done=True)


def _refuse(tx: Transaction, click: Click, offer: Offer, groups: Sequence[str]) -> ClickOutcome:
    why = "The settings name no group that may approve this. Ask for platform_approvers to be set."
    if groups:
        why = f"Only members of {listing(groups, 10)} may approve this."
    event = about_proposal(event_of_click(click, AuditKind.REFUSED), offer.proposal)
    tx.audit.put(click.key, replace(event, why=why))
    return ClickOutcome(why)
