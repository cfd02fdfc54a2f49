"""The reply in a card's thread: what a merge really freed, beside the estimate."""

from bot.blocks import kit
from bot.blocks.kit import Message
from core.model.words import count, dollars, duration

NOTHING = "The GPUs are still held. Check that the change has reached the cluster, and what the pull request warned of."
METHOD = "Counted from the GPUs that were held at each scan, against the last scan before the merge."


def saving(title: str, pull_url: str, hours: float, freed: float, estimate: float, price: float) -> Message:
    outcome = f"freed {count(freed, 'GPU-hour')}" if freed else "freed nothing"
    return kit.message(
        f"{title}: the merge {outcome} in {duration(hours)}",
        [
            kit.rich(kit.line(kit.words(title, "bold"))),
            kit.section(kit.mrkdwn(f"{kit.pull_link(pull_url)} was merged, and {outcome} in {duration(hours)}.")),
            kit.figures(
                *(
                    (name, f"*{count(gpu_hours, 'GPU-hour')}* · {dollars(gpu_hours * price)}")
                    for name, gpu_hours in (("Measured", freed), ("Estimated for that time", estimate))
                )
            ),
            kit.small_print(METHOD if freed else NOTHING),
        ],
    )
