"""What a pool's queue would gain if its idle GPUs were given back."""

from core.model.base import Frozen
from core.waits.sizing.erlang import Steady
from core.waits.sizing.pools import PoolSizing


class Relief(Frozen):
    """Both sides are Erlang C's, so they are only as good as its fit, which the caveats tell."""

    pool: str
    gpus: float
    before: Steady
    after: Steady
    caveats: tuple[str, ...]


def reclaiming(sizing: PoolSizing, idle_gpus: float) -> Relief | None:
    """None where there is no model, or where the GPUs would leave with their nodes and shorten no wait."""
    demand = sizing.demand
    if not demand or sizing.wait_probability is None or sizing.autoscaled or idle_gpus <= 0:
        return None
    gpus = min(idle_gpus, sizing.gpus)
    before, after = demand.on(sizing.gpus), demand.without(gpus).on(sizing.gpus)
    return Relief(pool=sizing.pool, gpus=gpus, before=before, after=after, caveats=sizing.caveats)
