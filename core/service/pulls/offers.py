"""Changes one stored offer, together with its audit entry and the redrawing of its card."""

from collections.abc import Callable
from typing import Unpack

from core.ledger.jobs import Job, Post, ShowCard
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.remedies.offers import Offer, OfferChanges, OfferEvent
from core.service.clicks.audit import audit_offer_change


def apply_event(ledger: Ledger, offer: Offer, event: OfferEvent, *jobs: Job, **changes: Unpack[OfferChanges]) -> None:
    """Moves the stored offer on by an event, if its state still accepts that. `jobs` are then queued too."""
    change_offer(ledger, offer.proposal.id, lambda stored: stored.after(event, **changes), *jobs)


def amend_offer(ledger: Ledger, offer: Offer, *jobs: Job, **changes: Unpack[OfferChanges]) -> None:
    """Changes some fields of the stored offer, and leaves it in its state."""
    change_offer(ledger, offer.proposal.id, lambda stored: replace(stored, **changes), *jobs)


def change_offer(ledger: Ledger, offer_id: str, change: Callable[[Offer], Offer], *jobs: Job) -> None:
    """Applies a change to an offer as it is stored now, which may not be as the caller last read it."""

    def work(tx: Transaction) -> None:
        before = tx.offers.get(offer_id)
        if before is None:
            return
        after = change(before)
        if after != before:
            tx.offers.put(offer_id, after)
            audit_offer_change(tx, before, after)
            for job in (ShowCard(card=before.card), *jobs):
                tx.enqueue(job)
            if after.proposal.kept and (after.state, after.proposal.kept) != (before.state, before.proposal.kept):
                tx.enqueue(Post(what="cards"))  # which also tells the keepers

    ledger.transact(work)
