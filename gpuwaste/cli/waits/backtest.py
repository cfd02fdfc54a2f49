"""`gpuwaste backtest`: scores the forecast of waits on a history of jobs."""

import csv
import os
from collections.abc import Mapping
from pathlib import Path

from core.model.errors import GpuWasteError, root_cause
from core.waits.forecast.backtest import backtest
from gpuwaste.cli.waits.jobs_file import read_jobs
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.spreadsheet import as_text
from gpuwaste.output.waits.backtest import print_scores
from gpuwaste.wiring import App


def run(file: Path, app: App) -> None:
    settings = app.settings
    source = Path(file).expanduser()
    target = settings.predictions.expanduser() if settings.predictions else None
    jobs = read_jobs(source)
    if target:
        _check_target(target, source)
    with progress_bar() as progress:
        result = backtest(jobs, settings, settings.from_job, progress)
    if target:
        _write_predictions(target, result.probabilities)
    print_scores(result.scores, settings.format)


def _check_target(target: Path, source: Path) -> None:
    """Checks that the predictions can be written, before the replay, which takes a while."""
    exists = os.access(target, os.F_OK)
    if exists and target.samefile(source):
        raise GpuWasteError(f"{target} is the history itself. Give --predictions another file.")
    if (exists and target.is_dir()) or not os.access(target if exists else target.parent, os.W_OK):
        raise GpuWasteError(f"{target} cannot be written. Give --predictions a file in a folder that you may write.")


def _write_predictions(target: Path, probabilities: Mapping[str, float]) -> None:
    rows = ((as_text(job), f"{probability:.6f}") for job, probability in probabilities.items())
    try:
        with target.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("job_id", "probability"), *rows])
    except OSError as error:
        raise GpuWasteError(f"{target} cannot be written ({root_cause(error)}).") from None
