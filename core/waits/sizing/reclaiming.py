"""Works out what a pool's queue would gain if its idle GPUs were given back."""

from core.model.base import Frozen
from core.model.reasons import Reason
from core.waits.sizing.erlang import Steady
from core.waits.sizing.pools import PoolSizing


class Relief(Frozen):
    """A pool's queue with and without some idle GPUs. Both are by Erlang C, and the caveats say how well that fits."""

    pool: str
    gpus: float
    before: Steady
    after: Steady
    caveats: tuple[Reason, ...]


def reclaiming(sizing: PoolSizing, idle_gpus: float) -> Relief | None:
    """Returns the gain, or None where there is no model, or the GPUs would leave with their nodes
    and shorten no wait.
    """
    demand = sizing.demand
    if not demand or sizing.wait_probability is None or sizing.autoscaled or idle_gpus <= 0:
        return None
    gpus = min(idle_gpus, sizing.gpus)
    before = demand.on(sizing.gpus)
    after = demand.without(gpus).on(sizing.gpus)
    return Relief(pool=sizing.pool, gpus=gpus, before=before, after=after, caveats=sizing.caveats)
