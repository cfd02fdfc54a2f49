"""The answer to /gpuwaste fit."""

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.fit import Fit
from core.model.words import count, duration, listing
from core.placement.pending import PendingJob

MOST_POOLS = 12
MOST_JOBS = 8


def fit(answer: Fit) -> Message:
    if len(answer.sizes) > 1:
        parts = [_sizes(answer), kit.titled("Waiting", list(map(_job, answer.pending)), MOST_JOBS)]
    else:
        waiting = f"{count(len(answer.pending), 'job')} waiting: /gpuwaste fit says why."
        parts = [_pools(answer), kit.small_print(waiting) if answer.pending else None]
    return kit.message(
        answer.headline,
        [
            kit.header(answer.headline),
            kit.small_print(*answer.notes),
            *parts,
            kit.small_print(f"Not modelled: {listing(answer.not_modelled, 10)}."),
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
    pools = sorted(answer.sizes[0].pools, key=lambda pool: -pool.slots)
    lines = [
        f"{pool.node_pool}: {count(pool.slots, 'slot')}" + (f" · room to grow: {pool.growth}" if pool.growth else "")
        for pool in pools
    ]
    return kit.titled("By pool", lines, MOST_POOLS)


def _job(job: PendingJob) -> Block:
    facts = f" · {count(job.gpus, 'GPU')}, {duration(job.waited_hours)} · blocked by {job.blocked_by}. {job.way_out}"
    return kit.line(kit.words(job.label, "code"), kit.words(facts.rstrip(), most=900))
