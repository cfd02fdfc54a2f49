"""The answer to /gpuwaste wait, and what the digest says of waits."""

from collections.abc import Iterator, Mapping, Sequence

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.model.fleet.outlook import Room, WaitAnswer
from core.model.words import length, percent, wait
from core.waits.sizing.erlang import Steady
from core.waits.sizing.pools import PoolSizing
from core.waits.sizing.reclaiming import reclaiming


def wait_answer(answer: WaitAnswer, understood: str) -> Message:
    """Returns the forecast of one job's wait, what to do about it, and how far to trust it."""
    return kit.message(
        answer.headline,
        [
            kit.header(answer.headline),
            kit.small_print(understood),
            _lengths(answer),
            kit.section(kit.plain(answer.recommendation)),
            kit.small_print(*answer.trust),
        ],
    )


def _lengths(answer: WaitAnswer) -> Block | None:
    forecast = answer.forecast
    if answer.room is Room.FREE or forecast.median_seconds is None:
        return None
    median = wait(forecast.median_seconds)
    p90 = wait(forecast.p90_seconds or 0)
    if answer.room is Room.FULL:
        longer = "" if p90 == median else f", and one time in ten *{p90}* or more"
        return kit.section(kit.mrkdwn(f"Going by the queue and by past waits, expect *{median}* or more{longer}."))
    half = "Half of such jobs start" if forecast.basis == "model" else "Half of all jobs have started"
    return kit.section(kit.mrkdwn(f"{half} within *{median}*, and nine in ten within *{p90}*."))


def reliefs(pools: Sequence[PoolSizing], idle: Mapping[str | None, float]) -> Iterator[str]:
    """Yields, for each pool with idle GPUs, what getting them back would do to its wait.

    `idle` has the GPUs that were held and did nothing, on average and by pool.
    """
    for pool in sorted((pool for pool in pools if idle.get(pool.pool)), key=lambda pool: -idle[pool.pool]):
        if relief := reclaiming(pool, idle[pool.pool]):
            change = f"in the model, {_in_words(relief.before)}; with its idle GPUs back, {_in_words(relief.after)}"
            seen = pool.observed_mean_wait_hours
            check = "see gpuwaste queue" if seen is None else f"the observed mean was {length(seen)}"
            rough = f" A rough guide: {check}." if relief.caveats else ""
            yield f"{pool.pool}: {change}.{rough}"
        elif pool.autoscaled:
            yield f"{pool.pool}: it is autoscaled, so reclaiming saves nodes more than waiting."
        else:
            yield f"{pool.pool}: too few jobs to tell."


def _in_words(queue: Steady) -> str:
    if queue.mean_wait_hours is None:
        return "the queue keeps growing"
    return f"{percent(queue.wait_probability, 1)} wait (mean {length(queue.mean_wait_hours)})"
