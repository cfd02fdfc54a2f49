"""The thresholds that findings are made by, and the two settings that change them."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from core.model.base import DAY, HOUR, SettingsGroup
from core.model.waste.replay import Boldness

# No work for this long, all of it observed, is idle.
QUIET_HOURS = 4
# How much history is read. Two weekly bursts fit, and it is Prometheus' default retention.
LOOKBACK = 15 * DAY
# A low mean over less than a day may only be the night.
UNDERUTILIZED_HOURS = 24
# Batch work under this mean, with a model in memory, is waiting for its input.
STARVED_MEAN = 0.05
# A GPU that has been free for less than this may only be between two pods.
UNALLOCATED_HOURS = 1
# Half busy over the last hours is plainly at work, and needs no history.
PLAINLY_BUSY = 0.5

UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY}


def _seconds(text: object) -> int:
    """Parses a window such as "7d"."""
    match = re.fullmatch(r"(\d{1,4}) ?([hdw])", str(text).strip().lower())
    seconds = int(match[1]) * UNITS[match[2]] if match else 0
    # Free GPUs are read at five-minute steps, and a range query may have 11,000 steps.
    if not QUIET_HOURS * HOUR <= seconds <= 30 * DAY:
        raise ValueError("give a length from 4h to 30d, such as 7d")
    return seconds


class MinerSettings(SettingsGroup):
    window: Annotated[int, BeforeValidator(_seconds)] = Field(default="7d", validate_default=True)
    """How far back wasted hours are counted, from `4h` to `30d`."""
    noise_floor: float = Field(default=0.0005, ge=0, lt=0.01)
    """Peak activity, as a share of the GPU, up to which it did no work."""
    autoscaling: Annotated[Boldness, BeforeValidator(lambda text: str(text).strip().lower())] = Boldness.BALANCED
    """How much shortage a proposed autoscaler may risk for its saving: `cautious`, `balanced` or `bold`."""

    @property
    def lookback(self) -> int:
        """How many seconds of history are read to learn a workload's rhythm."""
        return max(LOOKBACK, self.window)
