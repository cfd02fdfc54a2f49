"""Records a press of Restore, which keeps a merged change's workloads and asks for the pull request that undoes it."""

from core.ledger.jobs import Click, OpenPull, ShowCard
from core.ledger.store import Transaction
from core.model.base import fingerprint, replace
from core.model.errors import QuestionError
from core.model.remedies.decisions import AuditKind, HoldKind
from core.model.remedies.offers import RECORD_OF_A_MERGE_LASTS, Offer, Restore, RestoreState, merge_id
from core.service.clicks.audit import about_proposal, event_of_click
from core.service.clicks.holds import BY_NAME, ClickOutcome, hold_findings
from core.service.clicks.lookup import merge_named, merged_offer

FORGOTTEN = (
    f"gpuwaste keeps its record of a merge for {RECORD_OF_A_MERGE_LASTS.days} days, and has none of this. "
    "Revert its pull request on GitHub."
)


def offer_to_restore(tx: Transaction, click: Click) -> Offer:
    """Returns the merged offer that a button or a command names, or raises QuestionError."""
    prefix, _, name = click.value.partition(":")
    offer = merge_named(tx, name) if prefix == BY_NAME else merged_offer(tx, click.value)
    if not offer:
        raise QuestionError(FORGOTTEN)
    return offer


def is_where_it_was_offered(tx: Transaction, click: Click, offer: Offer) -> bool:
    """Whether a Restore comes from a button, or from the channel with its card. A command can be typed anywhere."""
    card = tx.messages.get(offer.card)
    return not click.value.startswith(f"{BY_NAME}:") or (card is not None and card.channel == click.channel)


def ask_to_restore(tx: Transaction, click: Click, offer: Offer) -> ClickOutcome:
    if offer.restore and not offer.can_be_restored:
        if offer.restore.state is RestoreState.ASKED:
            return ClickOutcome("Someone has pressed Restore already, and its pull request is being opened.")
        return ClickOutcome(f"The pull request that undoes it was opened already: {offer.restore.pull_url}")

    reason = f"Restore of pull request #{offer.number}"
    keep = replace(click, button=HoldKind.KEEP, reason=reason, id=fingerprint(click.key))
    hold_findings(tx, keep, offer.proposal.findings, offer)
    restore = Restore(by=click.user, by_name=click.user_name, at=click.at)
    tx.offers.put(offer.proposal.id, replace(offer, restore=restore, waiting_for=None))
    event = replace(event_of_click(click, AuditKind.RESTORE_ASKED), pull_url=offer.pull_url)
    tx.audit.put(click.key, about_proposal(event, offer.proposal))
    tx.enqueue(ShowCard(card=offer.card))
    tx.enqueue(OpenPull(proposal=merge_id(offer.pull_url), is_restore=True))
    text = f'Undoing "{offer.proposal.advice.title}". Its card will link to the pull request, which someone must merge.'
    return ClickOutcome(text, is_done=True)
