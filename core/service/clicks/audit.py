"""Makes the entries of the audit trail, and forgets those that are old."""

from datetime import datetime, timedelta

from core.ledger.jobs import Click
from core.ledger.records import KEEPER, LOOKING, SAVING
from core.ledger.store import Transaction
from core.model.base import fingerprint, replace
from core.model.remedies.decisions import AuditEvent, AuditKind
from core.model.remedies.offers import Ending, Offer, OfferState
from core.model.remedies.proposals import Proposal

# What is recorded when an offer enters a state, or else when it leaves one.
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
# How long a reply in a thread is remembered, which is long after any retry of the job that posted it.
THREAD_MEMORY = timedelta(days=7)


def event_of_click(click: Click, what: AuditKind) -> AuditEvent:
    """Starts an entry with who clicked, and when."""
    return AuditEvent(at=click.at, what=what, who=click.user, who_name=click.user_name)


def about_proposal(event: AuditEvent, proposal: Proposal) -> AuditEvent:
    """Adds to an entry the title, workloads and teams of a proposal."""
    workloads = tuple(finding.label for finding in proposal.counted)
    return replace(event, title=proposal.advice.title, workloads=workloads, teams=proposal.teams)


def audit_offer_change(tx: Transaction, before: Offer, after: Offer) -> None:
    """Records what became of an approval, if a change of an offer is worth an entry."""
    what = ON_ENTERING.get(after.state) or ON_LEAVING.get(before.state)
    if before.state is after.state or what is None:
        return
    event = about_proposal(AuditEvent(at=tx.now, what=what, pull_url=after.pull_url), after.proposal)
    if what is AuditKind.NOT_OPENED and after.setback:
        event = replace(event, why=str(after.setback))
    elif what is AuditKind.WITHDRAWN and after.ending:
        has_a_cause = after.ending.kind is Ending.WITHDRAWN_BECAUSE
        event = replace(event, why=str(after.ending.facts["objection"] if has_a_cause else after.ending))
    elif what is AuditKind.MEASURED:
        saving = after.saving
        if not saving or not saving.observed_hours:
            return
        usd = round(saving.gpu_hours * after.proposal.usd_per_gpu_hour, 2)
        event = replace(event, observed_hours=saving.observed_hours, freed_gpu_hours=saving.gpu_hours, freed_usd=usd)
    tx.audit.put(fingerprint(after.proposal.id, event), event)


def forget_what_is_old(tx: Transaction, now: datetime, history_days: int) -> None:
    """Deletes old audit entries, daily totals and replies, so that no key in Redis grows without bound."""
    horizon = now - timedelta(days=history_days)
    for table in (tx.audit, tx.days):
        for key, entry in table.all().items():
            if entry.at < horizon:
                table.delete(key)
    for key, message in tx.messages.all().items():
        if key.startswith((SAVING, KEEPER, LOOKING)) and (message.posted_at or horizon) < now - THREAD_MEMORY:
            tx.messages.delete(key)
