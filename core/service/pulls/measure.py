"""Add up what a merged change has freed, from one scan to the next, and report it once."""

from datetime import datetime, timedelta

from core.actions import ACTIONS
from core.ledger.jobs import ReportSaving
from core.ledger.store import Ledger
from core.model.base import HOURS_A_WEEK, replace
from core.model.remedies.offers import MEASURED_HOURS, Offer, OfferEvent, Saving
from core.model.waste.findings import ScanResult
from core.model.words import count, duration
from core.service.pulls.offers import change_offer

# What happened between two scans that are further apart is not known, and is not counted.
LONGEST_GAP_HOURS = 2


def measure(ledger: Ledger, offer: Offer, scan_result: ScanResult, now: datetime) -> None:
    proposal, action = offer.proposal, ACTIONS[offer.proposal.action]
    if not (action.frees_gpus and offer.saving):
        if now >= (offer.closed_at or now) + timedelta(hours=MEASURED_HOURS):
            change_offer(ledger, proposal.id, lambda stored: stored.after(OfferEvent.MEASURE, ending="merged"))
        return
    saving = _sampled(offer.saving, action.gpus_held(proposal, scan_result.inventory), now)
    if saving.observed_hours < MEASURED_HOURS:
        change_offer(ledger, proposal.id, lambda stored: replace(stored, saving=saving))
        return
    report = ReportSaving(
        card=offer.card,
        title=proposal.advice.title,
        pull_url=offer.pull_url or "",
        observed_hours=saving.observed_hours,
        gpu_hours=saving.gpu_hours,
        estimated_gpu_hours=proposal.weekly_rate_hours * saving.observed_hours / HOURS_A_WEEK,
        usd_per_gpu_hour=proposal.usd_per_gpu_hour,
    )
    freed = count(saving.gpu_hours, "GPU-hour") if saving.gpu_hours else "nothing"
    ending = f"merged, and freed {freed} in {duration(saving.observed_hours)}"
    change_offer(
        ledger, proposal.id, lambda stored: stored.after(OfferEvent.MEASURE, saving=saving, ending=ending), report
    )


def _sampled(saving: Saving, held: float, now: datetime) -> Saving:
    """Between two scans, only what was free at both counts."""
    freed = round(max(0, saving.held_before - held), 4)
    gap = (now - saving.sampled_at) / timedelta(hours=1) if saving.sampled_at else 0
    hours = gap if 0 < gap <= LONGEST_GAP_HOURS else 0
    return Saving(
        held_before=saving.held_before,
        sampled_at=now,
        freed_then=freed,
        observed_hours=saving.observed_hours + hours,
        gpu_hours=saving.gpu_hours + hours * min(freed, saving.freed_then),
    )
