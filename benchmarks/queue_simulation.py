"""Seeded, simulated histories of jobs, for the benchmark and the tests of waits."""

import heapq
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from core.ledger.store import Ledger, Transaction
from core.model.base import HOUR, replace
from core.model.fleet.waits import GpuJob

START = 1_700_000_000


def simulated(
    jobs: int,
    arrivals_per_hour: float = 8,
    mean_hours: float = 1,
    gpus: int = 10,
    sizes: Sequence[int] = (1,),
    burst: int = 1,
    seed: int = 0,
    pool: str = "main",
    gpu_type: str = "a100",
) -> list[GpuJob]:
    """Returns the history of one pool that serves jobs in the order of their arrival.

    The jobs arrive at random, `burst` at once, and run for random times.
    """
    random = np.random.default_rng(seed)
    submissions = START + np.cumsum(random.exponential(HOUR * burst / arrivals_per_hour, jobs)).repeat(burst)[:jobs]
    runs = random.exponential(HOUR * mean_hours, jobs)
    asked = random.choice(sizes, jobs)
    free_at = [0] * gpus  # a heap of the times at which each GPU is next free
    history = []
    start = 0
    for index, (submitted, run, size) in enumerate(zip(map(int, submissions), map(round, runs), asked, strict=True)):
        start = max(start, submitted, *(heapq.heappop(free_at) for _ in range(size)))
        for _ in range(size):
            heapq.heappush(free_at, start + run)
        times = {"submitted": submitted, "started": start, "ended": start + run}
        history.append(GpuJob(id=f"{pool}-{index:06}", gpus=size, gpu_type=gpu_type, pool=pool, **times))
    return history


def known_at(jobs: Iterable[GpuJob], now: float) -> list[GpuJob]:
    """Returns the history as a server would have it just before `now`."""
    return [_without_future(job, now) for job in jobs if job.submitted < now]


def _without_future(job: GpuJob, now: float) -> GpuJob:
    later: dict[str, Any] = {}
    for name, time in (("started", job.started), ("ended", job.ended)):
        if time and time >= now:
            later[name] = None
    return replace(job, **later) if later else job


def keep_jobs(ledger: Ledger, jobs: list[GpuJob]) -> None:
    """Stores the jobs in the ledger, as if the bot had recorded them."""

    def work(tx: Transaction) -> None:
        for job in jobs:
            tx.gpu_jobs.put(job.id, job)

    ledger.transact(work)
