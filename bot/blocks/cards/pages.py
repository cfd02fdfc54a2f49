"""Draws what a card has no room for, a page at a time, for the one person who asked."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.cards.card import MOST_IN_BRIEF, arranged, holds_on
from bot.blocks.cards.offer import costs_of, in_brief, in_full
from bot.blocks.kit import Block, Message
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import Offer, OfferState
from core.model.words import dollars

ROWS_A_PAGE = 20
ANSWERED = "You have answered this. The card shows what became of it."

Item = TypeVar("Item")


def findings_page(offer: Offer, page: int) -> Message:
    """Returns a page of the workloads that an offer reaches. While it is undecided, each can be snoozed or kept."""
    proposal = offer.proposal
    rows = []
    for finding in proposal.findings:
        facts = [dollars(finding.weekly_cost_usd), evidence.name_of(finding), evidence.facts(finding, with_team=True)]
        menu = holds.for_one(finding.id) if offer.state is OfferState.OFFERED else None
        rows.append(kit.section(kit.plain(" · ".join(facts)), menu))
    for kept in proposal.kept:
        cost = [dollars(kept.finding.weekly_cost_usd)] if kept.finding else []
        rows.append(kit.section(kit.plain(" · ".join([*cost, kept.name, f"reached though {kept.keeping}"]))))
    shown, footer = _paginate(rows, page, "findings", proposal.id)
    return kit.message(proposal.advice.title, [kit.header(proposal.advice.title), *shown, *footer])


def offer_page(offer: Offer, standing: Iterable[Hold]) -> Message:
    """Returns in full an offer that has only a line on its card."""
    cost = costs_of([offer]).get(offer.proposal.id)
    return kit.message(offer.proposal.advice.title, list(in_full(offer, holds_on(offer, standing), cost)))


def answered_offer_page(offer: Offer) -> Message:
    """Returns an offer's page once one of its buttons has been pressed. Nothing can redraw it later, so it has none."""
    page = offer_page(offer, ())
    pressed = kit.section(kit.plain(ANSWERED))
    return kit.message(
        offer.proposal.advice.title, [pressed if block["type"] == "actions" else block for block in page.blocks]
    )


def offers_page(card: str, offers: Sequence[Offer], order: Sequence[str], page: int) -> Message:
    """Returns a page of the offers that come after those on the card."""
    _, rest = arranged(offers, order)
    shown, footer = _paginate(rest[MOST_IN_BRIEF:], page, "offers", card)
    title = "The rest of that card" if shown else "The card shows all that is left"
    costs = costs_of(offers)
    rows = [in_brief(offer, costs.get(offer.proposal.id)) for offer in shown]
    return kit.message(title, [kit.header(title), *rows, *footer])


def holds_page(id_: str, standing: Iterable[Hold], page: int) -> Message:
    """Returns a page of the Snoozes and Keeps of one click or one card. Each can be undone alone."""
    chosen = sorted((hold for hold in standing if id_ in (hold.decision, hold.card)), key=lambda hold: hold.name)
    shown, footer = _paginate(chosen, page, "holds", id_)
    title = "Snoozed or kept" if shown else "None of those is snoozed or kept any more"
    rows = [
        kit.section(kit.mrkdwn(holds.sentence([hold])), kit.button("Undo", "undo", f"name:{hold.subject.key}"))
        for hold in shown
    ]
    return kit.message(title, [kit.header(title), *rows, *footer])


def _paginate(
    items: Sequence[Item], page: int, action_prefix: str, owner_id: str
) -> tuple[Sequence[Item], list[Block | None]]:
    """Returns the items on a page, counted from 0, and the footer whose buttons turn it."""
    size = ROWS_A_PAGE
    last = max(0, len(items) - 1) // size
    page = min(page, last)  # the list may have shrunk since the button was drawn
    turns = []
    if page > 0:
        turns.append(kit.button("Previous", f"{action_prefix}_previous", f"{owner_id}:{page - 1}"))
    if page < last:
        turns.append(kit.button("Next", f"{action_prefix}_next", f"{owner_id}:{page + 1}"))
    footer = [kit.small_print(f"Page {page + 1} of {last + 1}"), kit.buttons(*turns)] if turns else []
    return items[page * size : (page + 1) * size], footer
