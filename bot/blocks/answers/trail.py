"""The answer to /gpuwaste decisions."""

from collections.abc import Sequence

from bot.blocks import kit
from bot.blocks.cards import holds
from bot.blocks.kit import Message
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.words import listing

MOST_ROWS = 10


def trail(standing: Sequence[Hold], events: Sequence[AuditEvent]) -> Message:
    """Returns the Snoozes and Keeps that stand, and the first few `events`, which come latest first."""
    return kit.message(
        "Decisions",
        [
            kit.header("Decisions"),
            *(holds.decided(standing, MOST_ROWS) if standing else [kit.small_print("Nothing is snoozed or kept.")]),
            kit.titled("The latest, in UTC", list(map(_line, events[:MOST_ROWS]))),
            kit.small_print("gpuwaste decisions, on the command line, has them all."),
        ],
    )


def _line(event: AuditEvent) -> str:
    parts = [
        f"{event.at:%Y-%m-%d %H:%M}",
        event.who_name,
        event.what,
        event.title or listing(event.workloads),
        event.why,
    ]
    return " · ".join(filter(None, parts))
