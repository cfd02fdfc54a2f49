"""Makes Snoozes and Keeps, undoes them, and ends them when they run out."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.actions import ACTIONS
from core.ledger.jobs import Click, Scan, ShowCard, ShowNotice
from core.ledger.store import Transaction
from core.model.base import fingerprint, replace
from core.model.errors import QuestionError
from core.model.reasons import Reason, Wording
from core.model.remedies.decisions import HOLD_DAYS, PAST_TENSE, AuditEvent, AuditKind, Hold, HoldKind
from core.model.remedies.offers import Ending, Offer, OfferEvent, OfferState
from core.model.waste.findings import Finding
from core.model.words import listing
from core.service.clicks.audit import event_of_click
from core.service.clicks.lookup import holds_named
from core.service.scan.latest_findings import findings_of

# A click's value starts with one of these and a colon if it names a workload, and not a proposal or a decision.
BY_WORKLOAD_ID = "workload"
BY_NAME = "name"
NOT_KNOWN = "That workload has gone, or wastes nothing any more."


class ClickOutcome(NamedTuple):
    text: str
    """What the person can be told."""
    is_done: bool = False


class BackEarly(Wording):
    HAS_GROWN = "{label} was {held} with {then:count GPU}, and is back early because it now holds {now:count GPU}."


def hold_workload(tx: Transaction, click: Click, workload_id: str) -> ClickOutcome:
    """Snoozes or keeps one workload, from a direct message, a list or the Home."""
    findings = findings_of(tx, [workload_id])
    if not findings:
        return ClickOutcome(NOT_KNOWN)
    offers = tx.offers.all().values()
    covering = [offer for offer in offers if any(one.id == workload_id for one in offer.proposal.findings)]
    undecided_first = sorted(covering, key=lambda offer: (offer.state is not OfferState.OFFERED, not offer.is_live))
    return hold_findings(tx, click, findings, undecided_first[0] if covering else None)


def hold_findings(tx: Transaction, click: Click, findings: Sequence[Finding], offer: Offer | None) -> ClickOutcome:
    """Snoozes or keeps the workloads of some findings, and takes them out of the offer that they were in.

    A hold that would last about as long, or longer, stays as it is.
    """
    kind = HoldKind(click.button)
    until = _end_of_hold(click)
    earlier = tx.holds.some([finding.key for finding in findings])
    lasting = {key: hold for key, hold in earlier.items() if hold.until > max(click.at, until - timedelta(days=1))}
    findings = [finding for finding in findings if finding.key not in lasting]
    if not findings:
        hold = next(iter(lasting.values()))
        return ClickOutcome(f"{hold.name} is {PAST_TENSE[hold.kind]} already, until {hold.until:%Y-%m-%d}.")

    holds = []
    for finding in findings:
        hold = Hold(
            subject=finding.subject,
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
            owner=finding.user,
            by_name=click.user_name,
        )
        tx.holds.put(finding.key, hold)
        holds.append(hold)
    if offer and offer.state is OfferState.OFFERED:
        _take_out_of(tx, offer, holds)
    if _may_change_an_offer(tx, findings, offer):
        tx.enqueue(Scan(asked_at=click.at, home_of=click.user if click.source == "home" else None))

    event = _about_holds(replace(event_of_click(click, PAST_TENSE[kind]), why=click.reason, until=until), holds)
    tx.audit.put(click.key, event)
    _redraw_messages(tx, holds)
    return ClickOutcome(f"{event.what.capitalize()} {_names(holds)} until {until:%Y-%m-%d}.", is_done=True)


def undo(tx: Transaction, click: Click, is_theirs: Callable[[str], bool]) -> ClickOutcome:
    """Lifts the holds that a click names, as far as this person may.

    `is_theirs` says whether a workload's owner, as the cluster names them, is the person who clicked.
    """
    holds = tx.holds.all()
    try:
        named = _holds_named_by(tx, click, list(holds.values()))
    except QuestionError as error:
        return ClickOutcome(str(error))
    if not named:
        return ClickOutcome("There is no such Snooze or Keep. It may have been undone already, or have run out.")
    lifted = [hold for hold in named if _may_undo(tx, click, hold) or (hold.owner and is_theirs(hold.owner))]
    if not lifted:
        return ClickOutcome(
            "Only the person who decided that can undo it, or its owner, or anyone in the channel that has its card."
        )

    for hold in lifted:
        tx.holds.delete(hold.subject.key)
        del holds[hold.subject.key]
    offer = tx.offers.get(lifted[0].proposal)
    if offer and not any(finding.key in holds for finding in offer.proposal.findings):
        tx.offers.put(offer.proposal.id, offer.after(OfferEvent.UNDO, ending=None, setback=None))
    tx.enqueue(Scan(asked_at=click.at, home_of=click.user))  # what comes back may be weeks old

    event = _about_holds(event_of_click(click, AuditKind.UNDONE), lifted)
    tx.audit.put(click.key, event)
    _redraw_messages(tx, lifted)
    return ClickOutcome(f"{_names(lifted)} can be proposed again.", is_done=True)


class HoldReview(NamedTuple):
    """What a scan makes of the stored holds. Each mapping is by workload key."""

    at: datetime
    standing: dict[str, Hold]
    ended: dict[str, Hold]
    back_early: dict[str, Reason]
    """Why each of those that ended did so before its time."""


def review_holds(holds: Mapping[str, Hold], findings: Sequence[Finding], now: datetime) -> HoldReview:
    """Sorts holds into those that stand and those that end: at their time, or once their workload has doubled."""
    back_early = {}
    for finding in findings:
        hold = holds.get(finding.key)
        if hold and hold.until > now and hold.gpus > 0 and finding.held_gpus >= 2 * hold.gpus:
            back_early[finding.key] = Reason(
                BackEarly.HAS_GROWN,
                label=finding.label,
                held=PAST_TENSE[hold.kind],
                then=hold.gpus,
                now=finding.held_gpus,
            )
    ended = {key: hold for key, hold in holds.items() if hold.until <= now or key in back_early}
    standing = {key: hold for key, hold in holds.items() if key not in ended}
    return HoldReview(now, standing, ended, back_early)


def end_holds(tx: Transaction, review: HoldReview) -> None:
    """Deletes the holds that a review found ended, with an audit entry for each that ended early."""
    for key, hold in review.ended.items():
        tx.holds.delete(key)
        if key in review.back_early:
            event = AuditEvent(at=review.at, what=AuditKind.ENDED_EARLY, why=str(review.back_early[key]))
            tx.audit.put(fingerprint(hold.decision, key), _about_holds(event, [hold]))


def _end_of_hold(click: Click) -> datetime:
    return click.at + timedelta(days=click.days or HOLD_DAYS[HoldKind(click.button)])


def _take_out_of(tx: Transaction, offer: Offer, holds: Sequence[Hold]) -> None:
    """Narrows an offer to its other workloads, or holds all of it if there are none or it needs everyone."""
    keys = {hold.subject.key for hold in holds}
    rest = tuple(finding for finding in offer.proposal.findings if finding.key not in keys)
    if rest and not ACTIONS[offer.proposal.action].needs_everyone:
        tx.offers.put(offer.proposal.id, offer.narrowed_to(rest))
    else:
        ending = Reason(Ending.HELD_BACK, names=[hold.name for hold in holds]) if rest else None
        tx.offers.put(offer.proposal.id, offer.after(OfferEvent.HOLD, setback=None, ending=ending))


def _may_change_an_offer(tx: Transaction, held: Sequence[Finding], pressed: Offer | None) -> bool:
    """Whether new holds call for a scan, as some offer or pull request covers their workloads or may reach them."""
    keys = {finding.key for finding in held}
    pools = {finding.node_pool for finding in held}
    for offer in tx.offers.all().values():
        proposal = offer.proposal
        covered = {finding.key for finding in proposal.findings}
        is_settled_by_the_click = offer == pressed and offer.state is OfferState.OFFERED and covered <= keys
        is_shared = proposal.target.key not in covered  # a pool, a culler or a queue
        is_near = proposal.node_pool in pools or (proposal.findings[0].is_notebook and held[0].is_notebook)
        if offer.is_live and not is_settled_by_the_click and (covered & keys or (is_shared and is_near)):
            return True
    return False


def _may_undo(tx: Transaction, click: Click, hold: Hold) -> bool:
    """Whether a click is from whoever made a hold, or from the channel with its card or its owner's direct message."""
    messages = tx.messages.some([hold.card, hold.subject.key])
    return hold.by == click.user or any(message.channel == click.channel for message in messages.values())


def _holds_named_by(tx: Transaction, click: Click, holds: list[Hold]) -> list[Hold]:
    """Returns the holds of a decision's id or of a workload's name. An empty name means this person's latest."""
    prefix, _, name = click.value.partition(":")
    if prefix != BY_NAME:
        return [hold for hold in holds if hold.decision == click.value]
    if name:
        named = holds_named(tx, name, holds)
        if len({hold.decision for hold in named}) > 1:
            labels = [hold.subject.label for hold in named]
            raise QuestionError(f"{name} has several, so nothing was undone. Give one of {listing(labels, 10)}.")
        return named
    latest = max((hold for hold in holds if hold.by == click.user), key=lambda hold: hold.at, default=None)
    return [hold for hold in holds if latest and hold.decision == latest.decision]


def _names(holds: Sequence[Hold]) -> str:
    return listing([hold.name for hold in holds])


def _about_holds(event: AuditEvent, holds: Sequence[Hold]) -> AuditEvent:
    """Adds to an audit entry the workloads and teams of some holds."""
    teams = sorted({hold.team for hold in holds if hold.team})
    return replace(event, workloads=tuple(hold.subject.label for hold in holds), teams=tuple(teams))


def _redraw_messages(tx: Transaction, holds: Sequence[Hold]) -> None:
    """Queues the redrawing of every card and direct message that shows any of some holds."""
    for card in {hold.card for hold in holds if hold.card}:
        tx.enqueue(ShowCard(card=card))
    for workload in tx.notices.some([hold.subject.key for hold in holds]):
        tx.enqueue(ShowNotice(workload=workload))
