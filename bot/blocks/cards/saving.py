"""Draws the reply in a card's thread that says what a merge really freed, beside the estimate."""

from bot.blocks import kit
from bot.blocks.kit import Message
from core.model.words import dollars, duration, gpu_hours

NOTHING = "The GPUs are still held. Check that the change has reached the cluster, and what the pull request warned of."
METHOD = "From the GPUs held at each scan, against the last before the merge."


def saving(title: str, pull_url: str, hours: float, freed: float, estimate: float, price: float) -> Message:
    """Returns the reply.

    `freed` and `estimate` are GPU-hours in the `hours` after the merge, and `price` is per GPU-hour.
    """
    outcome = f"freed {gpu_hours(freed) if freed else 'nothing'} in {duration(hours)}"
    amounts = ("Measured", freed), ("Estimated", estimate)
    return kit.message(
        f"{title}: the merge {outcome}",
        [
            kit.rich(kit.line(kit.words(title, "bold"))),
            kit.section(kit.mrkdwn(f"{kit.pull_link(pull_url)} {outcome}.")),
            kit.figures(*((name, f"*{dollars(amount * price)}* · {gpu_hours(amount)}") for name, amount in amounts)),
            kit.small_print(
                METHOD if freed else NOTHING, f"Priced at ${price:.2f} a GPU-hour, as in the pull request."
            ),
        ],
    )
