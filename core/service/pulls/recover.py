"""Ask GitHub what is open or declined, since a Redis that has lost its data knows of no pull request."""

from datetime import datetime

from core.artifacts.pull_request import FORGOTTEN, branch_for, marker_of_cluster
from core.ledger.store import Ledger
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferEvent, OfferState
from core.repos.pulls import Pull, Pulls
from core.service.proposals.repositories import Repositories
from core.service.pulls.offers import change_offer


def recover(ledger: Ledger, repositories: Repositories, now: datetime) -> None:
    """An error fails the scan, so that the next one asks again."""
    for offer in ledger.transact(lambda tx: tx.offers.all()).values():
        pulls = repositories.pulls(offer.proposal.repo) if offer.proposal.edits else None
        if offer.state is OfferState.OFFERED and pulls and (pull := pulls.latest_from(branch_for(offer.proposal))):
            _adopt(ledger, offer, pull, now)
    for pulls in map(Pulls, repositories.repos):
        ours = pulls.open_with(marker_of_cluster(ledger.connection.cluster))
        offers = ledger.transact(lambda tx: tx.offers.all()).values()  # after the listing, so that none is newer
        known = {
            branch_for(offer.proposal) for offer in offers if offer.state in (OfferState.APPROVED, OfferState.OPENED)
        }
        for pull in ours:
            if pull.branch not in known:
                pulls.comment_once(pull.number, FORGOTTEN)


def _adopt(ledger: Ledger, offer: Offer, pull: Pull, now: datetime) -> None:
    found = {"pull_url": pull.url, "approved_at": now, "closed_at": pull.declined_at}
    if pull.is_open and offer.proposal.revision in pull.body:
        change_offer(ledger, offer.proposal.id, lambda stored: stored.after(OfferEvent.OPEN, **found))
    elif pull.declined_at and now < pull.declined_at + DECLINED_FOR:
        change_offer(ledger, offer.proposal.id, lambda stored: stored.after(OfferEvent.CLOSE, **found))
