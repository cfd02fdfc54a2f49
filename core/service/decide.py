"""Record what a click means. It is quick: whatever is slow becomes a job of its own."""

from datetime import timedelta

from core.ledger.jobs import Click, OpenPull, Reply, Scan, ShowCard
from core.ledger.store import Transaction
from core.model.findings import Subject
from core.model.offers import HOLD_DAYS, Event, Hold, HoldKind, Offer, State
from core.model.proposals import fingerprint

APPROVE, UNDO = "approve", "undo"
TOO_LATE = {
    State.APPROVED: "It is approved already, and its pull request is being opened.",
    State.OPENED: "Its pull request is open already.",
    State.MERGED: "Its pull request has been merged.",
    State.DECLINED: "Its pull request was closed. Reopen that to go ahead.",
    State.HELD: "It has been snoozed or kept. Undo that first.",
    State.GONE: "This is no longer on offer.",
}
CHANGED = "This has changed since that card was drawn, so nothing was done. Please look again."


def decide(tx: Transaction, click: Click) -> None:
    refusal = _undo(tx, click) if click.button == UNDO else _answer(tx, click)
    if refusal:
        tx.enqueue(Reply(user=click.user, channel=click.channel, text=refusal))


def _answer(tx: Transaction, click: Click) -> str | None:
    id_, _, revision = click.value.partition(":")
    offer = tx.offers.get(id_)
    if offer is None:
        return TOO_LATE[State.GONE]
    if not offer.accepts(Event.APPROVE if click.button == APPROVE else Event.HOLD):
        return TOO_LATE[offer.state]
    tx.enqueue(ShowCard(card=offer.card))
    if offer.proposal.revision != revision:
        return CHANGED
    if click.button == APPROVE:
        who = {"approved_by": click.user, "approver_name": click.user_name, "approved_at": click.at}
        tx.offers.put(id_, offer.after(Event.APPROVE, setback=None, **who))
        tx.enqueue(OpenPull(proposal=id_))
    else:
        _hold(tx, offer, HoldKind(click.button), click)
    return None


def _hold(tx: Transaction, offer: Offer, kind: HoldKind, click: Click) -> None:
    tx.offers.put(offer.proposal.id, offer.after(Event.HOLD, setback=None))
    for finding in offer.proposal.findings:
        hold = Hold(
            subject=Subject(namespace=finding.namespace, name=finding.name, object_kind=finding.object_kind),
            kind=kind,
            by=click.user,
            at=click.at,
            until=click.at + timedelta(days=HOLD_DAYS[kind]),
            decision=fingerprint(offer.proposal.id, click.at),
            proposal=offer.proposal.id,
            card=offer.card,
        )
        tx.holds.put(finding.key, hold)


def _undo(tx: Transaction, click: Click) -> str | None:
    holds = {key: hold for key, hold in tx.holds.all().items() if hold.decision == click.value}
    if not holds:
        return "That has been undone already, or has run out."
    for key in holds:
        tx.holds.delete(key)
    hold = next(iter(holds.values()))
    if (offer := tx.offers.get(hold.proposal)) and any(finding.key in holds for finding in offer.proposal.findings):
        tx.offers.put(hold.proposal, offer.after(Event.UNDO))
    tx.enqueue(ShowCard(card=hold.card))
    tx.enqueue(Scan())  # what comes back may be weeks old
    return None
