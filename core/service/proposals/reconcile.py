"""Works out what becomes of each offer after a scan. It is pure, and the caller stores the result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from core.decision.remedies import held_back_by
from core.model.base import replace
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import (
    RECORD_LASTS,
    RECORD_OF_A_MERGE_LASTS,
    Ending,
    Offer,
    OfferEvent,
    OfferState,
    RestoreState,
    merge_id,
)
from core.model.remedies.proposals import Proposal, Remedy
from core.model.waste.findings import ScanResult


def offers_after_scan(
    before: Mapping[str, Offer],
    proposals: Sequence[Proposal],
    holds: Mapping[str, Hold],
    back_early: Mapping[str, Reason],
    scan_result: ScanResult,
) -> dict[str, Offer]:
    """Returns all offers by id: those of the scan's proposals, and the earlier ones that are still to be kept.

    `back_early` says, by workload key, why a Snooze or Keep has just ended before its time.
    """
    offers = {proposal.id: _found_again(before.get(proposal.id), proposal, back_early) for proposal in proposals}
    unproposed = _Unproposed(
        holds=holds,
        inventory=scan_result.inventory,
        held_proposals={hold.proposal for hold in holds.values()},
        unjudged={subject.key for subject in scan_result.unjudged},
        on_offer={finding.key for offer in offers.values() for finding in offer.proposal.findings},
        still_found={(finding.key, finding.kind) for finding in scan_result.findings if finding.key not in holds},
    )
    for offer_id in before.keys() - offers.keys():
        if offer := unproposed.fate_of(before[offer_id]):
            offers[offer_id] = offer
    for proposal in proposals:
        earlier = before.get(proposal.id)
        if earlier and earlier.state is OfferState.GONE and earlier.pull_url:
            # Its id goes to the new offer, so what became of its pull request is kept under another.
            record = replace(earlier, proposal=replace(earlier.proposal, id=merge_id(earlier.pull_url)))
            offers[record.proposal.id] = record
    return offers


def has_a_pull_request(remedy: Remedy, cluster: str, with_github: Mapping[str, Proposal]) -> bool:
    """Whether a remedy has a pull request already, or another action has one for all of the same waste."""
    covered = {(finding.key, finding.kind) for proposal in with_github.values() for finding in proposal.findings}
    is_covered = all((finding.key, finding.kind) in covered for finding in remedy.findings)
    return is_covered or remedy.id_in(cluster) in with_github


def _found_again(earlier: Offer | None, proposal: Proposal, back_early: Mapping[str, Reason]) -> Offer:
    """Returns the offer for a proposal of this scan. One that was approved stays as it was approved."""
    if earlier and not earlier.accepts(OfferEvent.FOUND):
        return earlier
    returned = next((back_early[finding.key] for finding in proposal.findings if finding.key in back_early), None)
    offer = Offer(proposal=proposal, card=proposal.card, returned=returned)
    if earlier and earlier.state is OfferState.OFFERED:
        return replace(
            offer, returned=returned or earlier.returned, setback=earlier.setback, approved_at=earlier.approved_at
        )
    return offer


@dataclass(frozen=True)
class _Unproposed:
    """Decides about the offers that a scan did not propose again."""

    holds: Mapping[str, Hold]
    inventory: Inventory
    held_proposals: set[str]
    """The ids of the proposals on which someone pressed Snooze or Keep."""
    unjudged: set[str]
    on_offer: set[str]
    """The keys of the workloads that this scan's proposals cover."""
    still_found: set[tuple[str, str]]
    """The key and kind of each finding that is not snoozed or kept."""

    def fate_of(self, offer: Offer) -> Offer | None:
        """Returns the offer as it is to be stored, or None if it is to be deleted."""
        findings = offer.proposal.findings
        if offer.state in (OfferState.GONE, OfferState.HELD) and offer.proposal.id in self.held_proposals:
            return offer  # it is what Undo brings back
        if offer.state is OfferState.GONE:
            return self._while_its_record_lasts(offer)
        if offer.state in (OfferState.OFFERED, OfferState.HELD) and (held := self._as_held(offer)):
            return held
        if any(finding.key in self.unjudged for finding in findings):
            return self._without_what_has_ended(offer)  # missing data is not good news
        if offer.state is OfferState.OFFERED and any(finding.key in self.on_offer for finding in findings):
            return None  # another proposal has taken its place
        is_still_wasteful = any((finding.key, finding.kind) in self.still_found for finding in findings)
        return offer.after(OfferEvent.NOT_FOUND, ending=Reason(Ending.UNDER_THRESHOLD) if is_still_wasteful else None)

    def _while_its_record_lasts(self, offer: Offer) -> Offer | None:
        now = datetime.fromtimestamp(self.inventory.at, UTC)
        ended_at = offer.ended_at or now
        is_being_restored = offer.restore and offer.restore.state in (RestoreState.ASKED, RestoreState.OPENED)
        lasts = RECORD_OF_A_MERGE_LASTS if offer.was_merged else RECORD_LASTS
        return replace(offer, ended_at=ended_at) if is_being_restored or now < ended_at + lasts else None

    def _as_held(self, offer: Offer) -> Offer | None:
        """Returns the offer as held, if a Snooze or Keep that was made elsewhere is why it is not proposed."""
        keys = held_back_by(offer.proposal, self.inventory, self.holds)
        if not keys and all(finding.key in self.holds for finding in offer.proposal.findings):
            keys = [finding.key for finding in offer.proposal.findings]
        if not keys:
            return None
        ending = Reason(Ending.HELD_BACK, names=[self.holds[key].name for key in keys])
        return replace(offer.after(OfferEvent.HOLD), ending=ending)

    def _without_what_has_ended(self, offer: Offer) -> Offer:
        """Narrows an undecided offer to its findings that are still there, or that cannot be seen."""
        if offer.state is not OfferState.OFFERED:
            return offer
        left = []
        for finding in offer.proposal.findings:
            if finding.key in self.unjudged or (finding.key, finding.kind) in self.still_found:
                left.append(finding)
        return offer.narrowed_to(tuple(left))
