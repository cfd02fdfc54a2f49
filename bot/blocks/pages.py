"""What a card has no room for, a page at a time, for the one person who asked."""

from collections.abc import Sequence
from typing import Any

from bot.blocks import evidence, holds, kit
from bot.blocks.card import MOST_OFFERS, ranked
from bot.blocks.kit import Block, Message
from bot.blocks.offer import in_full
from core.model.remedies.offers import Offer, OfferState
from core.model.words import dollars

FINDINGS_A_PAGE, OFFERS_A_PAGE = 20, 6


def findings_page(offer: Offer, page: int) -> Message:
    proposal, can_hold = offer.proposal, offer.state is OfferState.OFFERED
    shown, footer = _page(proposal.findings, page, FINDINGS_A_PAGE, "findings", proposal.id)
    rows = (
        kit.section(
            kit.plain(f"{dollars(f.weekly_cost_usd)} · {evidence.name_of(f)} · {evidence.facts(f, with_team=True)}"),
            holds.for_one(f.id) if can_hold else None,
        )
        for f in shown
    )
    return kit.message(proposal.advice.title, [kit.header(proposal.advice.title), *rows, *footer])


def offers_page(card: str, offers: Sequence[Offer], page: int) -> Message:
    shown, footer = _page(ranked(offers)[MOST_OFFERS:], page, OFFERS_A_PAGE, "offers", card)
    title = "The rest of that card" if shown else "The card shows all that is left"
    return kit.message(title, [kit.header(title), *(block for offer in shown for block in in_full(offer)), *footer])


def _page(items: Sequence[Any], page: int, size: int, of: str, id_: str) -> tuple[Sequence[Any], list[Block | None]]:
    last = max(0, len(items) - 1) // size
    page = min(page, last)  # the list may have shrunk since the button was drawn
    turns = [
        kit.button(label, f"{of}_{label.lower()}", f"{id_}:{to}")
        for label, to in (("Previous", page - 1), ("Next", page + 1))
        if 0 <= to <= last
    ]
    footer = [kit.small_print(f"Page {page + 1} of {last + 1}"), kit.buttons(*turns)] if last else []
    return items[page * size : (page + 1) * size], footer
