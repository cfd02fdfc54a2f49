"""Snooze and Keep: making them, undoing them, and ending them when they run out."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.actions import ACTIONS
from core.ledger.jobs import Click, Scan, ShowCard, ShowNotice
from core.ledger.store import LATEST, Transaction
from core.model.base import fingerprint
from core.model.remedies.decisions import HOLD_DAYS, PAST_TENSE, AuditEvent, AuditKind, Hold, HoldKind
from core.model.remedies.offers import Offer, OfferEvent, OfferState
from core.model.waste.findings import Finding, ScanResult, Subject
from core.model.words import count, listing

# What a click's value starts with, if it names a workload by its id or by its name.
WORKLOAD, NAME = "workload", "name"


class Answer(NamedTuple):
    text: str
    is_done: bool = False


def hold_one(tx: Transaction, click: Click, id_: str) -> Answer:
    """From a direct message, a list or the Home. A notebook that has woken since can still be kept."""
    offers, report = tx.offers.all().values(), tx.reports.get(LATEST)
    known = [
        *(report.findings if report else ()),
        *(Finding.model_validate(notice.finding) for notice in tx.notices.all().values()),
        *(finding for offer in offers for finding in offer.proposal.findings),
    ]
    if not (finding := next((finding for finding in known if finding.id == id_), None)):
        return Answer("That workload has gone, or wastes nothing any more.")
    standing = tx.holds.get(finding.key)
    if standing and standing.until > _until(click) - timedelta(days=1) and standing.until > click.at:
        return Answer(f"{finding.label} is {PAST_TENSE[standing.kind]} already, until {standing.until:%Y-%m-%d}.")
    covering = [offer for offer in offers if any(one.id == id_ for one in offer.proposal.findings)]
    return hold(
        tx, click, [finding], min(covering, key=lambda offer: offer.state is not OfferState.OFFERED, default=None)
    )


def hold(tx: Transaction, click: Click, findings: Sequence[Finding], offer: Offer | None) -> Answer:
    kind, until = HoldKind(click.button), _until(click)
    holds = [
        Hold(
            subject=Subject(namespace=finding.namespace, name=finding.name, object_kind=finding.object_kind),
            kind=kind,
            by=click.user,
            at=click.at,
            until=until,
            decision=click.key,
            proposal=offer.proposal.id if offer else "",
            card=offer.card if offer else "",
            reason=click.reason,
            team=finding.team,
            gpus=finding.held_gpus,
        )
        for finding in findings
    ]
    for one in holds:
        tx.holds.put(one.subject.key, one)
    if offer and offer.state is OfferState.OFFERED:
        _take_out(tx, offer, {finding.key for finding in findings}, click.at)
    deed = _deed(holds, PAST_TENSE[kind], why=click.reason, until=until, **click.signature)
    _record(tx, click.key, deed, holds)
    return Answer(f"{deed.what.capitalize()} {listing(deed.workloads)} until {until:%Y-%m-%d}.", is_done=True)


def _until(click: Click) -> datetime:
    return click.at + timedelta(days=click.days or HOLD_DAYS[HoldKind(click.button)])


def _take_out(tx: Transaction, offer: Offer, keys: set[str], now: datetime) -> None:
    rest = tuple(finding for finding in offer.proposal.findings if finding.key not in keys)
    if rest and not ACTIONS[offer.proposal.action].needs_everyone:
        tx.offers.put(offer.proposal.id, offer.narrowed_to(rest))
        tx.enqueue(Scan(asked_at=now))  # its sizes and edits may differ without them
    else:
        tx.offers.put(offer.proposal.id, offer.after(OfferEvent.HOLD, setback=None))


def undo(tx: Transaction, click: Click) -> Answer:
    holds = tx.holds.all()
    if not (chosen := _named(holds, click)):
        return Answer("There is no such Snooze or Keep. It may have been undone already, or have run out.")
    if not (chosen := [one for one in chosen if _may_undo(tx, click, one)]):
        return Answer("Only the person who decided that can undo it, or anyone in the channel that has its card.")
    for one in chosen:
        tx.holds.delete(one.subject.key)
        del holds[one.subject.key]
    offer = tx.offers.get(chosen[0].proposal)
    if offer and not any(finding.key in holds for finding in offer.proposal.findings):
        tx.offers.put(offer.proposal.id, offer.after(OfferEvent.UNDO))
    tx.enqueue(Scan(asked_at=click.at))  # what comes back may be weeks old
    _record(tx, click.key, deed := _deed(chosen, AuditKind.UNDONE, **click.signature), chosen)
    return Answer(f"{listing(deed.workloads)} can be proposed again.", is_done=True)


def _may_undo(tx: Transaction, click: Click, one: Hold) -> bool:
    shown_in = {message.channel for message in tx.messages.some([one.card, one.subject.key]).values()}
    return one.by == click.user or click.channel in shown_in  # its card, or its owner's direct message


def _named(holds: Mapping[str, Hold], click: Click) -> list[Hold]:
    """By its decision's id, or by a workload's name. With an empty name, it is this person's latest."""
    how, _, name = click.value.partition(":")
    if how == NAME and name:
        return [one for one in holds.values() if name in (one.subject.label, one.subject.key)]
    latest = max((one for one in holds.values() if one.by == click.user), key=lambda one: one.at, default=None)
    decision = latest and latest.decision if how == NAME else click.value
    return [one for one in holds.values() if one.decision == decision]


def end_holds(tx: Transaction, scan_result: ScanResult, now: datetime) -> tuple[dict[str, Hold], dict[str, str]]:
    """Those that still stand, and by workload why one has ended early."""
    holds, early = tx.holds.all(), {}
    for finding in scan_result.findings:
        one = holds.get(finding.key)
        if one and one.until > now and finding.held_gpus >= 2 * one.gpus > 0:
            early[finding.key] = why = (
                f"{finding.label} was {PAST_TENSE[one.kind]} with {count(one.gpus, 'GPU')}, and is back early because "
                f"it now holds {count(finding.held_gpus, 'GPU')}."
            )
            tx.deeds.put(fingerprint(one.decision, finding.key), _deed([one], AuditKind.ENDED_EARLY, at=now, why=why))
    for key in [key for key, one in holds.items() if one.until <= now or key in early]:
        tx.holds.delete(key)
        del holds[key]
    return holds, early


def _deed(holds: Sequence[Hold], what: AuditKind, **more: object) -> AuditEvent:
    workloads, teams = [one.subject.label for one in holds], sorted({one.team for one in holds if one.team})
    return AuditEvent.model_validate({"what": what, "workloads": workloads, "teams": teams, **more})


def _record(tx: Transaction, key: str, deed: AuditEvent, holds: Sequence[Hold]) -> None:
    tx.deeds.put(key, deed)
    for card in {one.card for one in holds if one.card}:
        tx.enqueue(ShowCard(card=card))
    for workload in tx.notices.some([one.subject.key for one in holds]):
        tx.enqueue(ShowNotice(workload=workload))
