"""The answer to /gpuwaste decisions."""

from collections.abc import Sequence

from bot.blocks import holds, kit
from bot.blocks.kit import Message
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.words import listing

MOST_ROWS = 10


def trail(standing: Sequence[Hold], deeds: Sequence[AuditEvent]) -> Message:
    """`deeds` has the latest first."""
    return kit.message(
        "Decisions",
        [
            kit.header("Decisions"),
            *(holds.decided(standing, MOST_ROWS) if standing else [kit.small_print("Nothing is snoozed or kept.")]),
            kit.titled("The latest, in UTC", list(map(_line, deeds[:MOST_ROWS]))),
            kit.small_print("gpuwaste decisions, on the command line, has them all."),
        ],
    )


def _line(deed: AuditEvent) -> str:
    parts = [f"{deed.at:%Y-%m-%d %H:%M}", deed.who_name, deed.what, deed.title or listing(deed.workloads), deed.why]
    return " · ".join(filter(None, parts))
