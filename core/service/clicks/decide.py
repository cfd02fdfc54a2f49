"""Records what a click means. It is quick, since whatever is slow becomes a job of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from core.decision.authority import AuthoritySettings
from core.ledger.jobs import Click, OpenPull, Reply, ShowCard, ShowHome
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.errors import QuestionError, UnavailableError
from core.model.remedies.decisions import AuditKind
from core.model.remedies.offers import Offer, OfferEvent, OfferState, merge_id
from core.model.remedies.proposals import Proposal
from core.model.words import listing
from core.service.alerts.incidents import ACKNOWLEDGE, acknowledge
from core.service.clicks.audit import about_proposal, event_of_click
from core.service.clicks.holds import BY_WORKLOAD_ID, NOT_KNOWN, ClickOutcome, hold_findings, hold_workload, undo
from core.service.clicks.lookup import merged_offer
from core.service.clicks.restore import FORGOTTEN, ask_to_restore, is_where_it_was_offered, offer_to_restore
from core.service.scan.latest_findings import findings_of
from core.service.scan.outcomes import has_scanned

APPROVE = "approve"
APPROVE_GENTLER = "approve_gentler"
APPROVALS = (APPROVE, APPROVE_GENTLER)
UNDO = "undo"
RESTORE = "restore"
# What someone is told who approves an offer that has moved on.
TOO_LATE = {
    OfferState.APPROVED: "It is approved already, and its pull request is being opened.",
    OfferState.OPENED: "Its pull request is open already.",
    OfferState.MERGED: "Its pull request has been merged.",
    OfferState.DECLINED: "Its pull request was closed. Reopen that to go ahead.",
    OfferState.HELD: "It has been snoozed or kept. Undo that first.",
    OfferState.GONE: "This is no longer on offer.",
}
CHANGED = "This has changed since that card was drawn, so nothing was done. Please look again."
REST_NOT_KNOWN = "The rest of what you chose has gone, or wastes nothing any more."
ELSEWHERE = "Restore it from the channel that has its card, as only people there could have approved it."


@dataclass(frozen=True)
class ClickProcessor:
    ledger: Ledger
    settings: AuthoritySettings
    is_member: Callable[[str, Sequence[str]], bool]
    """Whether a person is in any of some user groups."""

    def process(self, click: Click, is_theirs: Callable[[str], bool]) -> None:
        """Stores a click's effect once, however often it is given. Raises UnavailableError if it should wait.

        `is_theirs` says whether a workload's owner, as the cluster names them, is the person who clicked.
        """
        if click.button == RESTORE:
            self._restore(click)
            return
        if click.button == ACKNOWLEDGE:
            self.ledger.transact(lambda tx: acknowledge(tx, click))
            return
        offer_id = click.value.partition(":")[0]
        offer = self.ledger.transact(lambda tx: tx.offers.get(offer_id))
        if not offer and click.button != UNDO and self.ledger.transact(_has_lost_its_data):
            raise UnavailableError("Redis has lost its data, and no scan has finished since.")
        # This asks Slack, and so cannot be done inside the transaction.
        barred_by = self._barred_by(click, offer) if offer and click.button in APPROVALS else None

        def work(tx: Transaction) -> None:
            if tx.audit.get(click.key):
                return  # its worker died just after storing it
            if not offer and tx.offers.get(offer_id):
                raise UnavailableError("It has only just come on offer.")  # and nobody has asked who may approve it
            outcome = undo(tx, click, is_theirs) if click.button == UNDO else _decide(tx, click, barred_by)
            # A card, a direct message and the Home show a success themselves.
            if not outcome.is_done or click.source == "reply":
                tx.enqueue(Reply(user=click.user, channel=click.channel, text=outcome.text))
            if click.source == "home" or (click.button == UNDO and outcome.is_done):
                tx.enqueue(ShowHome(user=click.user))

        self.ledger.transact(work)

    def _restore(self, click: Click) -> None:
        """Asks for a merged change to be undone, if this person could have approved it."""
        try:
            offer = self.ledger.transact(lambda tx: offer_to_restore(tx, click))
        except QuestionError as error:
            self.ledger.enqueue(Reply(user=click.user, channel=click.channel, text=str(error)))
            return
        barred_by = self._barred_by(click, offer)
        is_open_to_all = self.settings.groups_for(offer.proposal) is None

        def work(tx: Transaction) -> None:
            if tx.audit.get(click.key):
                return
            stored = merged_offer(tx, merge_id(offer.pull_url))
            if not stored:
                outcome = ClickOutcome(FORGOTTEN)
            elif barred_by is not None:
                outcome = _refuse(tx, click, stored, barred_by)
            elif is_open_to_all and not is_where_it_was_offered(tx, click, stored):
                outcome = ClickOutcome(ELSEWHERE)
            else:
                outcome = ask_to_restore(tx, click, stored)
            # Its button may be in a thread, or on a card that has scrolled away.
            tx.enqueue(Reply(user=click.user, channel=click.channel, text=outcome.text))

        self.ledger.transact(work)

    def _barred_by(self, click: Click, offer: Offer) -> list[str] | None:
        """Returns the groups that may approve an offer if this person is in none of them, and otherwise None."""
        groups = self.settings.groups_for(offer.proposal)
        return None if groups is None or self.is_member(click.user, groups) else groups


def _has_lost_its_data(tx: Transaction) -> bool:
    return not has_scanned(tx) and not tx.notices.names()


def _decide(tx: Transaction, click: Click, barred_by: list[str] | None) -> ClickOutcome:
    """Acts on Approve, Snooze or Keep, provided that the offer is still what the button showed."""
    offer_id, _, revision = click.value.partition(":")
    if offer_id == BY_WORKLOAD_ID:
        return hold_workload(tx, click, workload_id=revision)
    offer = tx.offers.get(offer_id)
    if not offer:
        return ClickOutcome(TOO_LATE[OfferState.GONE])
    if click.button not in APPROVALS:
        return _hold(tx, click, offer, revision)
    if not offer.accepts(OfferEvent.APPROVE):
        return ClickOutcome(TOO_LATE[offer.state])

    tx.enqueue(ShowCard(card=offer.card))
    proposal = offer.proposal.gentler if click.button == APPROVE_GENTLER else offer.proposal
    if not proposal or proposal.revision != revision:
        return ClickOutcome(CHANGED)
    return _approve(tx, click, offer, proposal) if barred_by is None else _refuse(tx, click, offer, barred_by)


def _hold(tx: Transaction, click: Click, offer: Offer, revision: str) -> ClickOutcome:
    """Snoozes or keeps an offer's workloads, even if someone else has approved it meanwhile."""
    proposal = offer.proposal
    tx.enqueue(ShowCard(card=offer.card))
    # Someone who picked workloads by name means those, whatever else has changed, and so does a lone workload's Keep.
    is_about_one = [finding.key for finding in proposal.findings] == [proposal.target.key]
    if proposal.revision != revision and not click.workloads and not is_about_one:
        return ClickOutcome(CHANGED)
    findings = findings_of(tx, click.workloads) if click.workloads else proposal.findings
    if not findings:
        return ClickOutcome(NOT_KNOWN)
    outcome = hold_findings(tx, click, findings, offer)
    if offer.was_merged:
        return ClickOutcome(f"{outcome.text} Its pull request has been merged, though. Restore undoes that.")
    if len(findings) < len(set(click.workloads)):
        return ClickOutcome(f"{outcome.text} {REST_NOT_KNOWN}")
    return outcome


def _approve(tx: Transaction, click: Click, offer: Offer, proposal: Proposal) -> ClickOutcome:
    approved = offer.after(
        OfferEvent.APPROVE,
        proposal=proposal,
        approved_by=click.user,
        approver_name=click.user_name,
        approved_at=click.at,
        setback=None,
        waiting_for=None,
    )
    tx.offers.put(offer.proposal.id, approved)
    tx.audit.put(click.key, about_proposal(event_of_click(click, AuditKind.APPROVED), proposal))
    tx.enqueue(OpenPull(proposal=offer.proposal.id))
    return ClickOutcome(f"Approved: {proposal.advice.title}. The card will link to the pull request.", is_done=True)


def _refuse(tx: Transaction, click: Click, offer: Offer, groups: Sequence[str]) -> ClickOutcome:
    verb = "restore" if click.button == RESTORE else "approve"
    why = f"The settings name no group that may {verb} this. Ask for platform_approvers to be set."
    if groups:
        why = f"Only members of {listing(groups, 10)} may {verb} this."
    event = about_proposal(event_of_click(click, AuditKind.REFUSED), offer.proposal)
    tx.audit.put(click.key, replace(event, why=why))
    return ClickOutcome(why)
