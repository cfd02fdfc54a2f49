"""Prints each pool's queue. The JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator, Sequence

from core.model.words import count, length, number, percent, wait
from core.waits.settings import WaitSettings
from core.waits.sizing.pools import PoolSizing, load_range
from gpuwaste.output.sheet import HEADING, Grid, Part, Say, print_sheet
from gpuwaste.output.spreadsheet import print_csv

COLUMNS = [name for name, field in PoolSizing.model_fields.items() if not field.exclude]


def print_queues(pools: Sequence[PoolSizing], settings: WaitSettings, format_: str) -> None:
    terms = {"wait_target": settings.wait_target, "threshold_seconds": settings.wait_threshold_seconds}
    if format_ == "json":
        print(json.dumps({**terms, "pools": [pool.model_dump() for pool in pools]}, indent=2))
    elif format_ == "csv":
        print_csv([*COLUMNS, *terms], [pool.model_dump() | terms for pool in pools])
    else:
        parts: list[Part] = []
        for pool in sorted(pools, key=lambda pool: -pool.jobs):
            parts.extend(_parts(pool, settings))
        print_sheet(_headline(pools), parts, format_)


def _headline(pools: Sequence[PoolSizing]) -> str:
    if not pools:
        return "No pool has GPUs"
    jobs = sum(pool.jobs for pool in pools)
    return f"{count(jobs, 'job')} in {count(len(pools), 'pool')} over {length(pools[0].hours)}"


def _parts(pool: PoolSizing, settings: WaitSettings) -> Iterator[Part]:
    """Yields one pool's traffic, its load, the GPUs that it needs, and the model beside what was observed."""
    autoscaled = ", autoscaled" if pool.autoscaled else ""
    yield Say(f"{pool.pool}: {count(pool.gpus, 'GPU')}{autoscaled}", HEADING)
    yield _traffic(pool)
    if pool.load is not None:
        low, high = load_range(pool.interactive)
        kind = "an interactive" if pool.interactive else "a batch"
        suits = f"the {low * 100:.0f} to {high:.0%} that suits {kind} pool"
        yield f"Load is {percent(pool.load, 1)}: {pool.load_mark} {suits}."
    if pool.overloaded:
        yield "The queue is overloaded: work arrives at least as fast as it can be done."
    if pool.gpus_needed is not None:
        target = f"a chance of waiting of {settings.wait_target * 100:g}% or less"
        yield f"By Erlang C it needs {count(pool.gpus_needed, 'GPU')} for {target}."
    if pool.jobs:
        yield Grid("", ("", ">Model", ">Observed"), _comparison(pool, settings.wait_threshold_seconds))
        yield from map(Say, pool.caveats)


def _traffic(pool: PoolSizing) -> str:
    """Says how many jobs arrived, and how long they ran."""
    if not pool.jobs:
        return f"No job arrived in {length(pool.hours)}."
    rate = f"{pool.arrivals_per_hour:.2g}" if pool.arrivals_per_hour < 1 else number(pool.arrivals_per_hour)
    runs = "None has finished." if pool.mean_hours is None else f"A job runs for {length(pool.mean_hours)} on average."
    return f"{count(pool.jobs, 'job')} arrived in {length(pool.hours)}, or {rate} an hour. {runs}"


def _comparison(pool: PoolSizing, threshold: int) -> list[tuple[str, str, str]]:
    """Returns rows of a figure's name, its value in the queueing model, and its observed value."""
    mean_wait = "no end" if pool.overloaded else length(pool.mean_wait_hours)
    by_little = "-" if pool.littles_law_jobs is None else number(pool.littles_law_jobs)
    return [
        ("Waiting at all, by Erlang C", percent(pool.wait_probability, 1), "-"),
        (
            f"Waiting over {wait(threshold)}",
            percent(pool.long_wait_probability, 1),
            percent(pool.observed_long_wait_share, 1),
        ),
        ("Mean wait", mean_wait, length(pool.observed_mean_wait_hours)),
        ("Jobs present, by Little's law", by_little, number(pool.jobs_present)),
    ]
