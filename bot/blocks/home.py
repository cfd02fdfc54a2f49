"""The App Home: a person's own workloads, and what is open, snoozed and kept in their teams."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.blocks import evidence, holds, kit
from bot.blocks.card import ranked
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
    label: str
    gpus: float
    finding: Finding | None
    is_held: bool


class HomeView(NamedTuple):
    user: str
    owned: Sequence[Owned]
    offers: Sequence[Offer]
    channels: dict[str, str]
    """Where each card is."""
    holds: Sequence[Hold]


def home(views: dict[str, HomeView]) -> Block:
    """By cluster."""
    parts = (kit.signed(kit.message("", list(_blocks(view))), cluster).blocks for cluster, view in views.items())
    return {"type": "home", "blocks": [block for part in parts for block in part][:MOST_BLOCKS]}


def _blocks(view: HomeView) -> Iterator[Block | None]:
    owned = sorted(view.owned, key=lambda one: -one.finding.weekly_cost_usd if one.finding else 1)
    yield from _part("Your workloads", [_owned(one) for one in owned], "No GPU workload is known to be yours.")
    live = ranked(view.offers)
    offers = [_offer(offer, view.channels.get(offer.card)) for offer in live]
    yield from _part("Open in your teams", offers, "Nothing awaits a decision.")
    for kind, title in ((HoldKind.SNOOZE, "Snoozed"), (HoldKind.KEEP, "Kept")):
        held = [hold for hold in view.holds if hold.kind is kind]
        yield from _part(title, list(holds.decided(held, len(held), view.user)), "Nothing.")
    findings = [*(one.finding for one in owned if one.finding), *(f for one in live for f in one.proposal.findings)]
    if prices := pricing(findings):
        yield kit.small_print(f"Dollars are the waste of the last {duration(findings[0].costed_hours)}.", *prices)


def _part(title: str, rows: Sequence[Block], if_none: str) -> Iterator[Block | None]:
    yield kit.header(title)
    yield from rows[:MOST_ROWS]
    yield None if rows else kit.small_print(if_none)
    yield kit.small_print(f"And {len(rows) - MOST_ROWS} more.") if rows[MOST_ROWS:] else None


def _owned(one: Owned) -> Block:
    if not (finding := one.finding):
        return kit.section(kit.plain(f"{one.label} · {count(one.gpus, 'GPU')} · no waste found"))
    text = f"{one.label} · {evidence.facts(finding, with_team=False)} · {dollars(finding.weekly_cost_usd)} wasted"
    return kit.section(kit.plain(text), None if one.is_held else holds.for_one(finding.id))


def _offer(offer: Offer, channel: str | None) -> Block:
    proposal = offer.proposal
    status = kit.pull_link(offer.pull_url) if offer.pull_url else STATUS[offer.state]
    cost = f"*{dollars(proposal.weekly_cost_usd)}* · " if proposal.weekly_cost_usd else ""
    where = f" in <#{channel}>" if channel and not offer.pull_url else ""
    return kit.section(kit.mrkdwn(f"{cost}{kit.code(proposal.advice.title)}\n{status}{where}"))
