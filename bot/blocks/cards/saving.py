"""Draws the reply in a card's thread that says what a merge really freed, beside the estimate."""

from bot.blocks import kit
from bot.blocks.cards.status import restore_button
from bot.blocks.kit import Block, Message
from core.model.remedies.offers import MeasuredSaving
from core.model.words import dollars, duration, gpu_hours

NOTHING = "The GPUs are still held. Check that the change has reached the cluster, and what the pull request warned of."
METHOD = "From the GPUs held at each scan, against the last before the merge."
WAY_BACK = "Restore opens the pull request that undoes it. To keep part of the saving, raise the minimum instead."


def saving(measured: MeasuredSaving) -> Message:
    freed = measured.gpu_hours
    price = measured.usd_per_gpu_hour
    outcome = f"freed {gpu_hours(freed) if freed else 'nothing'} in {duration(measured.observed_hours)}"
    amounts = ("Measured", freed), ("Estimated", measured.estimated_gpu_hours)
    return kit.message(
        f"{measured.title}: {'requests now wait' if measured.requests_now_wait else f'the merge {outcome}'}",
        [
            kit.rich(kit.line(kit.words(measured.title, "bold"))),
            kit.section(kit.mrkdwn(f"{kit.pull_link(measured.pull_url)} {outcome}.")),
            _queueing(measured),
            kit.figures(*((name, f"*{dollars(amount * price)}* · {gpu_hours(amount)}") for name, amount in amounts)),
            kit.small_print(
                METHOD if freed else NOTHING, f"Priced at ${price:.2f} a GPU-hour, as in the pull request."
            ),
        ],
    )


def _queueing(measured: MeasuredSaving) -> Block | None:
    """Returns what became of a service's queue, if that was measured, and the way back if it has grown."""
    if measured.queued_hours is None:
        return None
    waited = f"waited for {duration(measured.queued_hours)}, against {duration(measured.queued_hours_before)} before."
    if measured.requests_now_wait:
        return kit.section(
            kit.mrkdwn(f"*Requests now wait.* They {waited} {WAY_BACK}"), restore_button(measured.pull_url)
        )
    return kit.section(kit.plain(f"Requests {waited}"))
