"""Asks GitHub what is open or declined, for when Redis has lost its data and so knows of no pull request."""

from datetime import datetime

from core.artifacts.pull_request import FORGOTTEN_NOTICE, branch_for, marker_of_cluster
from core.ledger.store import Ledger
from core.model.remedies.offers import DECLINED_FOR, Offer, OfferEvent, OfferState
from core.repos.pulls import Pull, Pulls
from core.service.proposals.repositories import Repositories
from core.service.pulls.offers import apply_event


def recover_pull_requests(ledger: Ledger, repositories: Repositories, now: datetime) -> None:
    """Links offers to the pull requests that they had, and warns on each open one that no offer stands behind.

    An error here fails the scan, so that the next one asks again.
    """
    for offer in ledger.transact(lambda tx: tx.offers.all()).values():
        pulls = repositories.pulls(offer.proposal.repo)
        if pulls and offer.proposal.edits and offer.state is OfferState.OFFERED:
            _adopt(ledger, offer, pulls.latest_from(branch_for(offer.proposal)), now)

    for repo in repositories.repos:
        pulls = Pulls(repo)
        ours = pulls.open_with(marker_of_cluster(ledger.connection.cluster))
        # The offers are read after the listing, so that no pull request in it is newer than they are.
        known_branches = set()
        for offer in ledger.transact(lambda tx: tx.offers.all()).values():
            if offer.state in (OfferState.APPROVED, OfferState.OPENED):
                known_branches.add(branch_for(offer.proposal))
        for pull in ours:
            if pull.branch not in known_branches:
                pulls.comment_once(pull.number, FORGOTTEN_NOTICE)


def _adopt(ledger: Ledger, offer: Offer, pull: Pull | None, now: datetime) -> None:
    """Gives an offer the state of its branch's pull request, if that is open for the same lines or
    was lately declined.
    """
    if pull is None:
        return
    if pull.is_open and offer.proposal.revision in pull.body:
        apply_event(ledger, offer, OfferEvent.OPEN, pull_url=pull.url, approved_at=now)
    elif pull.declined_at and now < pull.declined_at + DECLINED_FOR:
        apply_event(ledger, offer, OfferEvent.CLOSE, pull_url=pull.url, approved_at=now, closed_at=pull.declined_at)
