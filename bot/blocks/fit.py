"""The answer to /gpuwaste fit."""

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.fit import Fit
from core.fleet.pending import Pending
from core.model.words import count, duration, listing

MOST_POOLS = 12
MOST_JOBS = 8


def fit(answer: Fit) -> Message:
    jobs = list(map(_job, answer.pending[:MOST_JOBS]))
    jobs += [kit.line(kit.words(f"and {len(answer.pending) - MOST_JOBS} more"))] * (len(answer.pending) > MOST_JOBS)
    is_overview, waiting = (
        len(answer.sizes) > 1,
        f"{count(len(answer.pending), 'job')} waiting: /gpuwaste fit says why.",
    )
    return kit.message(
        answer.headline,
        [
            kit.header(answer.headline),
            _sizes(answer) if is_overview else _pools(answer),
            kit.rich(kit.line(kit.words("Waiting", "bold")), kit.bullets(jobs)) if jobs and is_overview else None,
            kit.small_print(
                *[waiting] * bool(jobs and not is_overview),
                *answer.notes,
                f"Not modelled: {listing(answer.not_modelled, 10)}.",
            ),
        ],
    )


def _sizes(answer: Fit) -> Block | None:
    lines = [
        f"{count(size.gpus, 'GPU')}: {count(size.slots, 'slot')}"
        + (f" on {count(size.eligible_nodes, 'node')}" if size.slots else "")
        + (f", and {size.growth} by autoscaling" if size.growth else "")
        for size in answer.sizes
    ]
    return kit.titled("For a pod of", lines)


def _pools(answer: Fit) -> Block | None:
    pools = sorted(answer.sizes[0].pools, key=lambda pool: -pool.slots)[:MOST_POOLS]
    lines = [
        f"{pool.node_pool}: {count(pool.slots, 'slot')}" + (f" · room to grow: {pool.growth}" if pool.growth else "")
        for pool in pools
    ]
    return kit.titled("By pool", lines)


def _job(job: Pending) -> Block:
    facts = f" · {count(job.gpus, 'GPU')}, {duration(job.waited_hours)} · blocked by {job.blocked_by}. {job.way_out}"
    return kit.line(kit.words(job.label, "code"), kit.words(facts.rstrip(), most=900))
