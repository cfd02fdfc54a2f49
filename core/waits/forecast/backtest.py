"""Scores what the forecaster would have told the last jobs of a history."""

from collections.abc import Sequence

import numpy as np

from core.model.base import Frozen
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob
from core.waits.forecast.classifier import ensembles
from core.waits.forecast.features import Features
from core.waits.forecast.history import JobColumns
from core.waits.forecast.learner import Learner, Progress
from core.waits.forecast.scores import Bin, auc, brier, ece, reliability
from core.waits.settings import WaitSettings

SCORED_PERCENT = 30
# The very first jobs have not even a base rate, and a score needs a figure.
EVEN_ODDS = 0.5


class Scores(Frozen):
    """How good the forecasts were. A score is None where the jobs with a known outcome cannot give it."""

    jobs: int
    first_job: str
    scored_jobs: int
    labelled_jobs: int
    """The scored jobs of which it is known whether they waited."""
    waited_jobs: int
    model_jobs: int
    """The scored jobs that got the model's forecast, and not the base rate."""
    threshold_seconds: int
    auc: float | None
    ece: float | None
    brier: float | None
    base_rate_brier: float | None
    reliability: list[Bin]


class Backtest(Frozen):
    scores: Scores
    probabilities: dict[str, float]
    """What each scored job would have been told, by id."""


def backtest(
    jobs: Sequence[GpuJob], settings: WaitSettings, from_job: str | None = None, progress: Progress = lambda *_: None
) -> Backtest:
    """Replays a history, and scores its last 30% or the jobs from `from_job` on."""
    scored = _jobs_to_score(jobs, from_job)
    ensembles()  # a short history fits no model, and would hide that the extra is missing
    history = JobColumns(jobs, settings.wait_threshold_seconds)
    learner = Learner(settings, progress)
    learner.catch_up(history, Features(history), history.submitted[-1], history.count_before(scored[0].submitted))
    told = [learner.told[job.id] for job in scored]
    probabilities = np.nan_to_num([one.probability for one in told], nan=EVEN_ODDS)
    base_rates = np.nan_to_num([one.base_rate for one in told], nan=EVEN_ODDS)
    position_of = {job.id: position for position, job in enumerate(history.jobs)}
    positions = [position_of[job.id] for job in scored]
    has_label = history.labelled[positions] <= _last_event(history)
    judged = probabilities[has_label]
    waited = history.waited[positions][has_label]
    scores = Scores(
        jobs=len(jobs),
        first_job=scored[0].id,
        scored_jobs=len(scored),
        labelled_jobs=len(waited),
        waited_jobs=int(waited.sum()),
        model_jobs=len([one for one in told if one.is_from_model]),
        threshold_seconds=history.threshold,
        auc=auc(judged, waited),
        ece=ece(judged, waited) if len(waited) else None,
        brier=brier(judged, waited) if len(waited) else None,
        base_rate_brier=brier(base_rates[has_label], waited) if len(waited) else None,
        reliability=reliability(judged, waited),
    )
    return Backtest(scores=scores, probabilities=dict(zip((job.id for job in scored), probabilities, strict=True)))


def _jobs_to_score(jobs: Sequence[GpuJob], from_job: str | None) -> list[GpuJob]:
    """Returns the last jobs in order of submission. Those submitted at the same time keep the order given."""
    ordered = sorted(jobs, key=lambda job: job.submitted)
    ids = [job.id for job in ordered]
    if not ids:
        raise GpuWasteError("There are no jobs to replay.")
    if from_job is None:
        return ordered[len(ids) * (100 - SCORED_PERCENT) // 100 :]
    if from_job not in ids:
        raise GpuWasteError(f"No job has the id {from_job}. Check --from-job.")
    return ordered[ids.index(from_job) :]


def _last_event(history: JobColumns) -> float:
    """Returns the latest time in a history, after which nothing is known."""
    times = np.concatenate([history.submitted, history.started, history.ended])
    return float(times[np.isfinite(times)].max())
