"""A queue that is described by three figures, with no cluster behind it."""

from core.model.base import Frozen
from core.model.errors import GpuWasteError
from core.waits.sizing.erlang import servers_needed, steady

# The sums take a time that grows with the root of this. No cluster comes near it.
MOST_GPUS = 10**9


class WhatIf(Frozen):
    """The three figures that describe a queue, and what Erlang C makes of them."""

    arrivals_per_hour: float
    mean_hours: float
    gpus: int
    load: float
    overloaded: bool
    wait_probability: float
    mean_wait_hours: float | None
    wait_target: float
    gpus_needed: int


def what_if(arrivals_per_hour: float, mean_hours: float, gpus: int, target: float) -> WhatIf:
    """Works out a queue's waits, and the GPUs that would keep the chance of waiting at `target` or less."""
    if max(gpus, arrivals_per_hour * mean_hours) > MOST_GPUS:
        raise GpuWasteError(f"This queue has or needs over {MOST_GPUS:,} GPUs, which is too many to work out.")
    state = steady(arrivals_per_hour, mean_hours, gpus)
    return WhatIf(
        arrivals_per_hour=arrivals_per_hour,
        mean_hours=mean_hours,
        gpus=gpus,
        load=arrivals_per_hour * mean_hours / gpus,
        overloaded=state.is_overloaded,
        wait_probability=state.wait_probability,
        mean_wait_hours=state.mean_wait_hours,
        wait_target=target,
        gpus_needed=servers_needed(arrivals_per_hour * mean_hours, target),
    )
