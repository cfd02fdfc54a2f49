"""Draws a card: one team's offers for one node pool, each in a place that it keeps, and what has been decided."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.cards.offer import costs_of, in_brief, in_full, shared_small_print
from bot.blocks.kit import Block, Message, note
from core.model.remedies.decisions import Hold
from core.model.remedies.footnotes import pricing
from core.model.remedies.offers import Offer, OfferState
from core.model.waste.findings import Finding, FindingKind
from core.model.words import count, dollars, listing

# These keep a card under Slack's 50 blocks, and short enough to read.
MOST_IN_FULL = 4
MOST_IN_BRIEF = 10
MOST_DECISIONS = 3
STATE_WORDS = {
    OfferState.OFFERED: "to decide",
    OfferState.APPROVED: "approved",
    OfferState.OPENED: "in review",
    OfferState.DECLINED: "closed",
    OfferState.HELD: "snoozed or kept",
    OfferState.GONE: "no longer on offer",
}
ONLY_WHAT_IS_OPEN = "The totals and the chart count only what is still to be decided or merged."
NOT_THERE = (
    "This is here because gpuwaste is not in {}. Invite it there with /invite; "
    "if that channel is archived or does not exist, name another in team_channels."
)
# Why a card is in the platform channel and not its team's, by Slack's error code.
WHY_HERE: dict[str | None, str] = {
    "shadow": "Shadow mode: this would go to {}.",
    "restricted_action": "This is here because gpuwaste may not post in {}. Allow it in the channel's settings.",
}


@dataclass(frozen=True)
class CardView:
    """Everything that a card shows."""

    team: str | None
    """None for the platform team."""
    node_pool: str | None
    offers: Sequence[Offer]
    holds: Sequence[Hold] = ()
    jobs_waiting: int = 0
    misrouted: str | None = None
    """The channel that the card was meant for, if it is posted in another."""
    refusal: str | None = None
    """Slack's code for why that channel refused it, or "shadow"."""
    unknown_owners: Sequence[str] = ()
    """Owners of its workloads who could not be found in Slack."""
    bill: str | None = None
    """A sentence on the team's whole GPU bill."""
    order: Sequence[str] = ()
    """The ids of the offers that have a place on its message."""

    @property
    def pool(self) -> str:
        return self.node_pool or "the cluster"


def card(view: CardView) -> Message:
    live = [offer for offer in view.offers if offer.is_live]
    findings = [finding for offer in live for finding in offer.proposal.counted]
    title = _title(view, findings)
    shown_in_full, rest = arranged(view.offers, view.order)

    blocks = [kit.header(title), kit.small_print(_whose(view, findings)), evidence.cost(findings)]
    shared = shared_small_print(shown_in_full)
    costs = costs_of(view.offers)
    in_place = []
    for offer in shown_in_full:
        held_by = holds_on(offer, view.holds)
        in_place += held_by
        cost = costs.get(offer.proposal.id) if len(view.offers) > 1 else None  # a lone offer's is the card's title
        blocks.extend(in_full(offer, held_by, cost, said_below=shared))
    if shared:
        blocks += [kit.divider(), kit.small_print(f"For each of these {len(shown_in_full)}:", *shared)]
    other_holds = [hold for hold in view.holds if hold not in in_place]
    if shown_in_full and (rest or other_holds):
        blocks.append(kit.divider())
    blocks.extend(in_brief(offer, costs.get(offer.proposal.id)) for offer in rest[:MOST_IN_BRIEF])
    blocks.append(_more_offers(rest[MOST_IN_BRIEF:]))
    blocks.extend(holds.decided(other_holds, MOST_DECISIONS))
    blocks.append(_more_holds(other_holds))

    blocks.extend(evidence.charts(findings))
    # Cash does not add up: several offers may together empty a node that none of them would alone.
    prices = pricing(findings, live[0].proposal.weekly_cash_usd if len(live) == 1 else None)
    is_partly_settled = 0 < len(live) < len(view.offers)
    blocks.append(kit.small_print(*([ONLY_WHAT_IS_OPEN] if is_partly_settled else []), *prices))
    if view.bill:
        blocks.append(kit.small_print(view.bill, "Details and prices: /gpuwaste showback."))
    blocks.append(kit.small_print(*_delivery_notes(view)))
    return kit.message(title, blocks)


def superseded(view: CardView) -> Message:
    """Returns the one line that an old card is cut down to, once a newer one has been posted."""
    text = f"A newer card about {view.pool} has replaced this one."
    return kit.message(text, [kit.small_print(text)])


def reminder(view: CardView) -> Message | None:
    """Returns the reminder for a card's thread, or None if nothing on it awaits a decision."""
    waiting = [offer.proposal for offer in view.offers if offer.state is OfferState.OFFERED]
    if not waiting:
        return None
    rate = sum(proposal.weekly_rate_usd for proposal in waiting)
    cost = f", and costs {dollars(rate)} a week" if rate else ""
    return note(f"The only reminder: this awaits a decision{cost}. If the GPUs are needed, press Keep.")


def arranged(offers: Sequence[Offer], order: Sequence[str]) -> tuple[list[Offer], list[Offer]]:
    """Returns the offers that a card shows in full, and the rest.

    Each keeps its place and, while any Approve is on the card, its size, so that no Approve slides under the pointer.
    Those that were settled before this message was posted come last, the latest first.
    """
    by_id = {offer.proposal.id: offer for offer in offers}
    placed = [by_id[offer_id] for offer_id in order if offer_id in by_id]
    others = [offer for offer in offers if offer.proposal.id not in order]
    placed += sorted((offer for offer in others if offer.is_live), key=lambda offer: offer.rank)
    settled = sorted((offer for offer in others if not offer.is_live), key=lambda offer: -offer.number)
    first = placed[:MOST_IN_FULL]
    if not any(offer.is_live for offer in first):
        first = []
    return first, [*placed[len(first) :], *settled]


def holds_on(offer: Offer, standing: Iterable[Hold]) -> list[Hold]:
    """Returns the holds of the latest click that held an offer, if it is held."""
    if offer.state is not OfferState.HELD:
        return []
    decisions = holds.by_decision(hold for hold in standing if hold.proposal == offer.proposal.id)
    return decisions[0] if decisions else []


def _title(view: CardView, findings: Sequence[Finding]) -> str:
    if cost := sum(finding.weekly_cost_usd for finding in findings):
        return f"{dollars(cost)} wasted in {view.pool}"
    if not findings:
        return f"Nothing to decide in {view.pool}"
    # One queue serves a namespace, whose jobs may wait for several pools.
    return f"Jobs are waiting in {listing(sorted({finding.node_pool or 'the cluster' for finding in findings}))}"


def _whose(view: CardView, findings: Sequence[Finding]) -> str:
    """Returns the line under the title: whose card it is, and how many jobs wait for its pool."""
    teams = sorted(
        {team for offer in view.offers if offer.state is not OfferState.GONE for team in offer.proposal.teams}
    )
    if view.team:
        whose = f"Team {view.team}"
    else:
        whose = f"Platform team · affects {listing(teams, 6)}" if teams else "Platform team"
    if not view.jobs_waiting or all(finding.kind is FindingKind.PENDING for finding in findings):
        return whose
    return f"{whose} · {count(view.jobs_waiting, 'job')} waiting for this pool"


def _more_offers(rest: Sequence[Offer]) -> Block | None:
    """Returns the line that stands for the offers that the card has no room for."""
    if not rest:
        return None
    states = Counter("merged" if offer.was_merged else STATE_WORDS[offer.state] for offer in rest)
    summary = listing([f"{offers} {state}" for state, offers in states.items()], len(states))
    cost = sum(offer.proposal.weekly_cost_usd for offer in rest if offer.is_live)
    text = f"{len(rest)} more, worth {dollars(cost)}: {summary}." if cost else f"{len(rest)} more: {summary}."
    return kit.section(kit.plain(text), kit.button("Show them", "offers_all", f"{rest[0].card}:0"))


def _more_holds(standing: Sequence[Hold]) -> Block | None:
    """Returns the line that stands for the Snoozes and Keeps that the card has no room for."""
    rest = [hold for decision in holds.by_decision(standing)[MOST_DECISIONS:] for hold in decision]
    if not rest:
        return None
    text = f"{len(rest):,} more snoozed or kept."
    return kit.section(kit.plain(text), kit.button("List them all", "holds_all", f"{rest[0].card}:0"))


def _delivery_notes(view: CardView) -> Iterator[str]:
    """Yields whom gpuwaste could not tell, and why the card is not in its team's channel."""
    if view.unknown_owners:
        yield (
            f"Not reached in Slack, and so not told: {listing(view.unknown_owners, 10)}. "
            "Please pass this on; email_domain or user_emails may find them."
        )
    if view.misrouted:
        yield WHY_HERE.get(view.refusal, NOT_THERE).format(kit.channel(view.misrouted))
