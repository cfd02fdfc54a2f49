"""Time to rebuild the wait forecaster, to update it and to answer, and how often waits stay within its quantiles.

Run as `python -m benchmarks.waits [JOBS.csv]`. Without a file, the history is 20,000 simulated jobs.
"""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.queue_simulation import known_at, simulated
from core.model.fleet.waits import Forecast, GpuJob
from core.waits.forecast.forecaster import Forecaster
from core.waits.settings import WaitSettings
from gpuwaste.cli.waits.jobs_file import read_jobs

# The forecaster is brought up to date for this many of the last 30% of jobs, and asked about each.
ASKED = 200
PAUSE_SECONDS = 0.005


def ask(forecaster: Forecaster, job: GpuJob) -> Forecast:
    """Returns the forecast that the job would have been given when it was submitted."""
    return forecaster.forecast(job.gpus, job.gpu_type, pool=job.pool, queue=job.queue, now=job.submitted)


def answer_seconds(forecaster: Forecaster, job: GpuJob, pause: float = PAUSE_SECONDS) -> float:
    """Returns the seconds that one forecast takes, when asked for after a pause.

    They count from when it was due, so that waiting for another thread counts, as it would for a request.
    """
    due = time.perf_counter() + pause
    time.sleep(pause)
    ask(forecaster, job)
    return time.perf_counter() - due


def update_seconds(forecaster: Forecaster, jobs: Sequence[GpuJob], now: float) -> float:
    start = time.perf_counter()
    forecaster.update(jobs, now)
    return time.perf_counter() - start


def spread(seconds: Sequence[float]) -> str:
    """Returns the median and the 95th percentile of the timings as text, in milliseconds."""
    median, p95 = np.quantile(seconds, [0.5, 0.95]) * 1000
    return f"median {median:.1f} ms, p95 {p95:.1f} ms, of {len(seconds):,}"


def speed() -> None:
    """Prints how long the forecaster takes to rebuild, to update and to answer, on simulated jobs."""
    jobs = sorted(
        simulated(15_000, 12, gpus=48, sizes=(1, 1, 2, 8)) + simulated(5_000, 4, gpus=5, pool="small", gpu_type="l4"),
        key=lambda job: job.submitted,
    )
    forecaster = Forecaster(WaitSettings())
    last = jobs[-1]
    known = known_at(jobs, last.submitted)
    print(f"Rebuilt from {len(jobs):,} simulated jobs in {update_seconds(forecaster, known, last.submitted):.1f} s")
    if ask(forecaster, last).basis != "model":
        sys.exit("The model did not answer, so the speed means nothing.")
    print(f"An update with no refit: {update_seconds(forecaster, known, last.submitted):.1f} s")
    print(f"Answers back to back: {spread([answer_seconds(forecaster, job, 0) for job in jobs[-1000:]])}")
    print(f"An answer after a pause: {spread([answer_seconds(forecaster, job) for job in jobs[-1000:]])}")
    with ThreadPoolExecutor(1) as pool:
        rebuilding = pool.submit(Forecaster(WaitSettings()).update, known, last.submitted)
        seconds = []
        while not rebuilding.done():
            seconds.append(answer_seconds(forecaster, last))
    print(f"An answer while another thread rebuilds: {spread(seconds)}")


def coverage(path: Path) -> None:
    """Prints how often the jobs in the file waited no longer than their forecast median and 90th percentile."""
    jobs = sorted(read_jobs(path), key=lambda job: job.submitted)
    started = [job for job in jobs[len(jobs) * 7 // 10 :] if job.started is not None]
    forecaster = Forecaster(WaitSettings())
    rows = []
    for job in started[:: max(1, len(started) // ASKED)]:
        forecaster.update(known_at(jobs, job.submitted), job.submitted)
        answer = ask(forecaster, job)
        rows.append(((job.started or 0) - job.submitted, answer.median_seconds, answer.p90_seconds))
    waits, *quantiles = np.array(rows, dtype=float).T
    for name, limits in zip(("median", "90th percentile"), quantiles, strict=True):
        under = np.mean(waits < limits)
        within = np.mean(waits <= limits)
        print(f"Of {len(waits)} jobs, {under:.0%} waited less than their {name}, and {within:.0%} no longer")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.waits", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    if file := parser.parse_args().file:
        coverage(file)
    else:
        speed()


if __name__ == "__main__":
    main()
