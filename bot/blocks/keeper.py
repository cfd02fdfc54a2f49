"""Draws the direct message to someone whose Snooze or Keep does not spare a workload from a change."""

from collections.abc import Sequence

from bot.blocks import kit
from bot.blocks.cards.offer import kept_lines
from bot.blocks.kit import Message
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.offers import Offer

MOST_KEPT = 20


def keeper_notice(offer: Offer, kept: Sequence[KeptWorkload], shadow: bool = False) -> Message:
    link = kit.pull_link(offer.pull_url or "")
    if offer.was_merged:
        title = "A merged change reaches what you kept"
        advice = f"{link} was merged, so save your work. To undo it for everyone, press Restore on its card."
    else:
        title = "A proposed change would reach what you kept"
        advice = f"{link} is open, and makes no exception for a Snooze or Keep. To object, comment on it or close it."
    return kit.message(
        title,
        [
            kit.small_print("Shadow mode: this would go to whoever kept these.") if shadow else None,
            kit.header(title),
            kit.rich(
                kit.line(kit.words(offer.proposal.advice.title, "bold")), kit.bullets(kept_lines(kept, MOST_KEPT))
            ),
            kit.section(kit.mrkdwn(advice)),
        ],
    )
