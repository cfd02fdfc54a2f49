"""Draws the App Home: a person's own workloads, and what is open, snoozed and kept in their teams."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.kit import Block
from core.model.remedies.decisions import Hold, HoldKind
from core.model.remedies.footnotes import pricing
from core.model.remedies.offers import Offer, OfferState
from core.model.waste.findings import Finding
from core.model.words import count, dollars, duration

MOST_ROWS = 10
MOST_BLOCKS = 100
STATUS = {OfferState.OFFERED: "Awaits a decision", OfferState.APPROVED: "Approved"}


class Owned(NamedTuple):
    """A workload that belongs to the person who is looking."""

    label: str
    gpus: float
    finding: Finding | None
    is_held: bool


class HomeView(NamedTuple):
    """What one cluster adds to a person's App Home."""

    user: str
    owned: Sequence[Owned]
    offers: Sequence[Offer]
    channels: dict[str, str]
    """The channel that each card is in, by the card's id."""
    holds: Sequence[Hold]
    own_keys: Collection[str] = ()
    """The keys of this person's workloads, whose holds they may undo whoever made them."""


def home(views: dict[str, HomeView]) -> Block:
    """Returns the whole App Home, from a view for each cluster by its name."""
    blocks = []
    for cluster, view in views.items():
        blocks += kit.signed(kit.message("", list(_blocks(view))), cluster).blocks
    return {"type": "home", "blocks": blocks[:MOST_BLOCKS]}


def _blocks(view: HomeView) -> Iterator[Block | None]:
    owned = sorted(view.owned, key=lambda workload: -workload.finding.weekly_cost_usd if workload.finding else 1)
    yield from _section(
        "Your workloads", [[_workload_row(one)] for one in owned], "No GPU workload is known to be yours."
    )

    live = [offer for offer in view.offers if offer.is_live]
    live.sort(key=lambda offer: (offer.state is not OfferState.OFFERED, offer.rank))
    rows = [[_offer_row(offer, view.channels.get(offer.card))] for offer in live]
    yield from _section("Open in your teams", rows, "Nothing awaits a decision.")

    for kind, title in ((HoldKind.SNOOZE, "Snoozed"), (HoldKind.KEEP, "Kept")):
        held = [hold for hold in view.holds if hold.kind is kind]
        own = [hold for hold in held if hold.by == view.user or hold.subject.key in view.own_keys]
        others = [hold for hold in held if hold not in own]
        decisions = [list(holds.decided(group, 1)) for group in holds.by_decision(own)]
        decisions += [list(holds.decided(group, 1, with_undo=False)) for group in holds.by_decision(others)]
        yield from _section(title, decisions, "Nothing.")

    findings = [workload.finding for workload in owned if workload.finding]
    for offer in live:
        findings.extend(offer.proposal.findings)
    if prices := pricing(findings):
        yield kit.small_print(f"Dollars are the waste of the last {duration(findings[0].costed_hours)}.", *prices)


def _section(title: str, rows: Sequence[Sequence[Block]], if_none: str) -> Iterator[Block | None]:
    yield kit.header(title)
    for row in rows[:MOST_ROWS]:
        yield from row
    if not rows:
        yield kit.small_print(if_none)
    if len(rows) > MOST_ROWS:
        yield kit.small_print(f"And {len(rows) - MOST_ROWS} more.")


def _workload_row(workload: Owned) -> Block:
    finding = workload.finding
    if not finding:
        return kit.section(kit.plain(f"{workload.label} · {count(workload.gpus, 'GPU')} · no waste found"))
    facts = [workload.label, evidence.facts(finding, with_team=False), f"{dollars(finding.weekly_cost_usd)} wasted"]
    return kit.section(kit.plain(" · ".join(facts)), None if workload.is_held else holds.for_one(finding.id))


def _offer_row(offer: Offer, channel: str | None) -> Block:
    proposal = offer.proposal
    status = kit.pull_link(offer.pull_url) if offer.pull_url else STATUS[offer.state]
    cost = f"*{dollars(proposal.weekly_cost_usd)}* · " if proposal.weekly_cost_usd else ""
    where = f" in <#{channel}>" if channel and not offer.pull_url else ""
    return kit.section(kit.mrkdwn(f"{cost}{kit.code(proposal.advice.title)}\n{status}{where}"))
