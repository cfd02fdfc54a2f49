"""Draws what a card has no room for, a page at a time, for the one person who asked."""

from collections.abc import Sequence
from typing import TypeVar

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.cards.card import MOST_OFFERS, live_offers
from bot.blocks.cards.offer import in_full
from bot.blocks.kit import Block, Message
from core.model.remedies.offers import Offer, OfferState
from core.model.words import dollars

FINDINGS_A_PAGE = 20
OFFERS_A_PAGE = 6

Item = TypeVar("Item")


def findings_page(offer: Offer, page: int) -> Message:
    """Returns a page of an offer's findings. While it is undecided, each can be snoozed or kept alone."""
    proposal = offer.proposal
    findings, footer = _paginate(proposal.findings, page, FINDINGS_A_PAGE, "findings", proposal.id)
    blocks = [kit.header(proposal.advice.title)]
    for finding in findings:
        facts = [dollars(finding.weekly_cost_usd), evidence.name_of(finding), evidence.facts(finding, with_team=True)]
        menu = holds.for_one(finding.id) if offer.state is OfferState.OFFERED else None
        blocks.append(kit.section(kit.plain(" · ".join(facts)), menu))
    return kit.message(proposal.advice.title, [*blocks, *footer])


def offers_page(card: str, offers: Sequence[Offer], page: int) -> Message:
    """Returns a page of the offers that come after those on the card."""
    shown, footer = _paginate(live_offers(offers)[MOST_OFFERS:], page, OFFERS_A_PAGE, "offers", card)
    title = "The rest of that card" if shown else "The card shows all that is left"
    blocks: list[Block | None] = [kit.header(title)]
    for offer in shown:
        blocks.extend(in_full(offer))
    return kit.message(title, [*blocks, *footer])


def _paginate(
    items: Sequence[Item], page: int, size: int, action_prefix: str, owner_id: str
) -> tuple[Sequence[Item], list[Block | None]]:
    """Returns the items on a page, counted from 0, and the footer whose buttons turn it."""
    last = max(0, len(items) - 1) // size
    page = min(page, last)  # the list may have shrunk since the button was drawn
    turns = []
    if page > 0:
        turns.append(kit.button("Previous", f"{action_prefix}_previous", f"{owner_id}:{page - 1}"))
    if page < last:
        turns.append(kit.button("Next", f"{action_prefix}_next", f"{owner_id}:{page + 1}"))
    footer = [kit.small_print(f"Page {page + 1} of {last + 1}"), kit.buttons(*turns)] if turns else []
    return items[page * size : (page + 1) * size], footer
