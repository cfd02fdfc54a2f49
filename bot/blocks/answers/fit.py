"""The answer to /gpuwaste fit."""

from collections.abc import Mapping

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.fit import Fit
from core.model.base import replace
from core.model.words import count, duration, listing
from core.placement.pending import PendingJob

MOST_POOLS = 12
MOST_JOBS = 8


def fit(answer: Fit, understood: str) -> Message:
    """Returns the slots by size of pod and the waiting jobs, or the slots by pool if one size was asked about."""
    if not answer.is_understood:
        return kit.note(" ".join(map(str, answer.notes)))
    if len(answer.sizes) > 1:
        jobs = [_job(job, answer.shown_names) for job in answer.pending]
        parts = [_sizes(answer), kit.titled("Waiting", jobs, MOST_JOBS)]
    else:
        waiting = f"{count(len(answer.pending), 'job')} waiting: /gpuwaste fit says why."
        parts = [_pools(answer), kit.small_print(waiting) if answer.pending else None]
    return kit.message(
        answer.headline,
        [
            kit.header(answer.headline),
            kit.small_print(understood, *answer.notes),
            *parts,
            kit.small_print(f"Not modelled: {listing(answer.not_modelled, 10)}."),
        ],
    )


def _sizes(answer: Fit) -> Block | None:
    lines = []
    for size in answer.sizes:
        line = f"{count(size.gpus, 'GPU')}: {count(size.slots, 'slot')}"
        if size.slots:
            line += f" on {count(size.eligible_nodes, 'node')}"
        if size.growth:
            line += f", and {size.growth} by autoscaling"
        lines.append(line)
    return kit.titled("For a pod of", lines)


def _pools(answer: Fit) -> Block | None:
    lines = []
    for pool in sorted(answer.sizes[0].pools, key=lambda pool: -pool.slots):
        growth = f" · room to grow: {pool.growth}" if pool.growth else ""
        lines.append(f"{pool.node_pool}: {count(pool.slots, 'slot')}{growth}")
    return kit.titled("By pool", lines, MOST_POOLS)


def _job(job: PendingJob, shown_names: Mapping[str, str]) -> Block:
    """Returns a line on a waiting job, which names notebooks as the cards do."""
    if job.plan:
        # With no noun, an owner's name would read as if a person were to be released.
        names = [one if shown_names[one] == one else f"notebook {shown_names[one]}" for one in job.plan.release]
        job = replace(job, plan=replace(job.plan, release=tuple(names)))
    facts = f" · {count(job.gpus, 'GPU')}, {duration(job.waited_hours)} · blocked by {job.blocked_by}. {job.way_out}"
    return kit.line(kit.words(shown_names[job.label], "code"), kit.words(facts.rstrip(), most=900))
