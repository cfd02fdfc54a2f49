"""The audit trail's entries about proposals, and the forgetting of what is old."""

from datetime import datetime, timedelta

from core.ledger.records import SAVING
from core.ledger.store import Transaction
from core.model.base import fingerprint
from core.model.remedies.decisions import AuditEvent, AuditKind
from core.model.remedies.offers import Offer, OfferState
from core.model.remedies.proposals import Proposal

ON_ENTERING = {
    OfferState.OPENED: AuditKind.OPENED,
    OfferState.MERGED: AuditKind.MERGED,
    OfferState.DECLINED: AuditKind.CLOSED,
}
ON_LEAVING = {
    OfferState.APPROVED: AuditKind.NOT_OPENED,
    OfferState.OPENED: AuditKind.WITHDRAWN,
    OfferState.MERGED: AuditKind.MEASURED,
}
# Long after any retry of the job that posted it.
THREAD_MEMORY = timedelta(days=7)


def deed_about(proposal: Proposal, what: AuditKind, **more: object) -> AuditEvent:
    about = {"title": proposal.advice.title, "workloads": [f.label for f in proposal.findings], "teams": proposal.teams}
    return AuditEvent.model_validate({"what": what, **about, **more})


def record_change(tx: Transaction, before: Offer, after: Offer) -> None:
    """What became of an approval."""
    what = ON_ENTERING.get(after.state) or ON_LEAVING.get(before.state)
    saving, proposal = after.saving, after.proposal
    if (
        before.state is after.state
        or what is None
        or (what is AuditKind.MEASURED and not (saving and saving.observed_hours))
    ):
        return
    more: dict[str, object] = {"at": tx.now, "pull_url": after.pull_url}
    if what is AuditKind.MEASURED and saving:
        usd = round(saving.gpu_hours * proposal.usd_per_gpu_hour, 2)
        more |= {"observed_hours": saving.observed_hours, "freed_gpu_hours": saving.gpu_hours, "freed_usd": usd}
    why = {
        AuditKind.NOT_OPENED: after.setback,
        AuditKind.WITHDRAWN: (after.ending or "").removeprefix("withdrawn. "),
    }.get(what)
    deed = deed_about(proposal, what, why=why or "", **more)
    tx.deeds.put(fingerprint(proposal.id, deed), deed)


def forget(tx: Transaction, now: datetime, history_days: int) -> None:
    """So that no key grows without bound."""
    horizon = now - timedelta(days=history_days)
    for table in (tx.deeds, tx.days):
        for key, entry in table.all().items():
            if entry.at < horizon:
                table.delete(key)
    for key, message in tx.messages.all().items():
        if key.startswith(SAVING) and (message.posted_at or horizon) < now - THREAD_MEMORY:
            tx.messages.delete(key)
