"""Adds up what a merged change has freed, from one scan to the next, and reports it. A queue is told of at once."""

from datetime import datetime, timedelta

from core.actions import ACTIONS
from core.ledger.jobs import ReportSaving
from core.ledger.store import Ledger
from core.model.base import HOURS_A_WEEK, replace
from core.model.reasons import Reason
from core.model.remedies.offers import Ending, MeasuredSaving, Offer, OfferEvent, Saving
from core.model.waste.findings import ScanResult
from core.service.pulls.offers import amend_offer, apply_event

# What happened between two scans that are further apart is not known, and is not counted.
LONGEST_GAP_HOURS = 2


def measure_saving(ledger: Ledger, offer: Offer, scan_result: ScanResult, now: datetime) -> None:
    """Takes one more sample of a merged offer's saving. After enough of them, it ends the offer with a report."""
    proposal = offer.proposal
    action = ACTIONS[proposal.action]
    if not action.frees_gpus or not offer.saving:
        if offer.closed_at and now >= offer.closed_at + timedelta(hours=action.measured_hours):
            apply_event(ledger, offer, OfferEvent.MEASURE, ending=Reason(Ending.MERGED))
        return

    replay = proposal.findings[0].evidence.replay
    queued_share = scan_result.queued_lately.get(proposal.target.key) if replay else None
    saving = _with_sample(offer.saving, action.gpus_held(proposal, scan_result.inventory), queued_share, now)
    report = ReportSaving(
        card=offer.card,
        title=proposal.advice.title,
        pull_url=offer.pull_url or "",
        observed_hours=saving.observed_hours,
        gpu_hours=saving.gpu_hours,
        estimated_gpu_hours=proposal.weekly_saving_hours * saving.observed_hours / HOURS_A_WEEK,
        usd_per_gpu_hour=proposal.usd_per_gpu_hour,
        queued_hours=saving.queued_hours,
        queued_hours_before=replay.queued_share * saving.observed_hours if replay else 0,
    )
    if saving.observed_hours >= action.measured_hours:
        ending = Reason(Ending.FREED_NOTHING, hours=saving.observed_hours)
        if saving.gpu_hours:
            ending = Reason(Ending.FREED, gpu_hours=saving.gpu_hours, hours=saving.observed_hours)
        apply_event(ledger, offer, OfferEvent.MEASURE, report, saving=saving, ending=ending)
    elif MeasuredSaving.model_validate(report).requests_now_wait and not saving.queueing_was_told:
        amend_offer(ledger, offer, replace(report, is_early=True), saving=replace(saving, queueing_was_told=True))
    else:
        amend_offer(ledger, offer, saving=saving)


def _with_sample(saving: Saving, held: float, queued_share: float | None, now: datetime) -> Saving:
    """Adds the time since the last sample to a saving. Of the GPUs, only those that were free at both ends count."""
    freed = round(max(0, saving.held_before - held), 4)
    gap = (now - saving.sampled_at) / timedelta(hours=1) if saving.sampled_at else 0
    hours = gap if 0 < gap <= LONGEST_GAP_HOURS else 0
    if queued_share is not None:
        saving = replace(saving, queued_hours=(saving.queued_hours or 0) + hours * queued_share)
    return replace(
        saving,
        sampled_at=now,
        freed_then=freed,
        observed_hours=saving.observed_hours + hours,
        gpu_hours=saving.gpu_hours + hours * min(freed, saving.freed_then),
    )
