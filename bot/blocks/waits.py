"""The answer to /gpuwaste wait, and what the digest says of waits."""

from collections.abc import Iterator, Mapping, Sequence

from bot.blocks import kit
from bot.blocks.kit import Message
from core.model.base import HOUR
from core.model.outlook import WaitAnswer
from core.model.words import count, length, percent
from core.waits.erlang import Steady
from core.waits.reclaiming import reclaiming
from core.waits.sizing import PoolSizing


def wait_answer(answer: WaitAnswer) -> Message:
    median, p90 = answer.forecast.median_seconds, answer.forecast.p90_seconds
    times = (("Half of such jobs start within", median), ("Nine in ten start within", p90))
    return kit.message(
        answer.headline,
        [
            kit.header(answer.headline),
            kit.figures(*((name, f"*{length((seconds or 0) / HOUR)}*") for name, seconds in times))
            if median is not None
            else None,
            kit.section(kit.plain(answer.recommendation)),
            kit.small_print(*answer.trust),
        ],
    )


def reliefs(pools: Sequence[PoolSizing], idle: Mapping[str | None, float]) -> Iterator[str]:
    """`idle` has the GPUs that are held and do nothing, by pool."""
    for pool in sorted((pool for pool in pools if idle.get(pool.pool)), key=lambda pool: -idle[pool.pool]):
        lead = f"{pool.pool}, with {count(idle[pool.pool], 'GPU')} back"
        if relief := reclaiming(pool, idle[pool.pool]):
            rough = " A rough guide; gpuwaste queue says why." * bool(relief.caveats)
            yield f"{lead}: from {_state(relief.before)} to {_state(relief.after)}.{rough}"
        elif pool.autoscaled:
            yield f"{lead}: it is autoscaled, so that saves nodes more than waiting."
        else:
            yield f"{lead}: too few jobs have come and gone to tell."


def _state(queue: Steady) -> str:
    if queue.mean_wait_hours is None:
        return "a queue that keeps growing"
    return f"{percent(queue.wait_probability)} of jobs waiting, {length(queue.mean_wait_hours)} on average"
