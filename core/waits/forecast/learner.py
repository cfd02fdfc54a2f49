"""Replays jobs in order: forecasts each, then learns from it. The server and the backtest both run this.

When it refits and reviews depends only on how many jobs came before, and a review looks only at the latest jobs.
So a replay that starts a little before a job tells it just what a replay of everything would.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from core.model.fleet.waits import Basis, Calibration
from core.waits.forecast.classifier import Classifier, is_learnable
from core.waits.forecast.events import Flags, Floats, Integers
from core.waits.forecast.features import Features, Rows
from core.waits.forecast.history import JobColumns
from core.waits.forecast.recalibration import Correction, fit_correction
from core.waits.forecast.scores import brier, ece
from core.waits.settings import WaitSettings

# The jobs that a review looks back on. Over fewer, one burst of jobs can switch the model on or off.
RECENT = 2000
REVIEW_EVERY = 25
# A refit comes when the history has grown by a tenth, and after this many jobs at the latest.
REFIT_EVERY = 500
# With fewer forecasts to judge it by, a model has not earned its place.
FEWEST_JUDGED = 100
# The share of a constant's Brier score that a model must save over that many jobs. Over fewer, luck saves more.
LEAST_SKILL = 0.02

Progress = Callable[[str, int, int], None]


class Told(NamedTuple):
    """What a job was told at its submission. A figure that did not exist yet is NaN."""

    probability: float
    base_rate: float
    raw: float
    """What the classifier said, before any correction, and even while the base rate was served in its place."""
    is_from_model: bool


@dataclass(frozen=True)
class Predictor:
    """The classifier as it stands, its correction, and whether it has earned being used."""

    classifier: Classifier | None = None
    correction: Correction | None = None
    basis: Basis = "too_little_history"

    def raw(self, rows: Rows) -> Floats:
        """Returns the classifier's own probabilities, or NaN while there is none."""
        return self.classifier.probabilities(rows) if self.classifier else np.full(len(rows), np.nan)

    def final(self, raw: Floats, base_rates: Floats) -> Floats:
        """Returns what jobs are told: the corrected probabilities, or the base rates while the model is not in use."""
        if self.basis != "model":
            return base_rates
        return self.correction(raw) if self.correction else raw


class Learner:
    """Keeps a predictor up to date with a growing history, and remembers what each job was told."""

    def __init__(self, settings: WaitSettings, progress: Progress = lambda *_: None) -> None:
        self._settings = settings
        self._progress = progress
        self._forget()

    def _forget(self) -> None:
        self.predictor = Predictor()
        self.told: dict[str, Told] = {}
        self._seen: set[str] = set()
        self._ever_seen = 0
        self._fitted_at = self._reviewed_at = -1

    def catch_up(self, history: JobColumns, features: Features, now: float, tell_from: int | None = None) -> None:
        """Replays the jobs that are new, as far back as is needed to judge the model.

        With `tell_from`, every job from that position on gets its forecast too, as a backtest needs.
        """
        new = self._note_new_jobs(history)
        dropped = self._ever_seen - len(history)
        # For each job, and for the next one to come, how many have ever come before it.
        counts = dropped + np.append(np.searchsorted(history.submitted, history.submitted), history.count_before(now))
        oldest_judged = _last_review(counts[-1 if tell_from is None else tell_from]) - RECENT - dropped
        start = _last_refit(counts[max(0, oldest_judged)])
        replayed = [position for position in new if counts[position] >= start]
        for count, batch in groupby(replayed, lambda position: _last_review(counts[position])):
            positions = np.array(list(batch))
            self._progress("Replaying jobs", int(positions[0]) - replayed[0], len(history) - replayed[0])
            self._learn(history, features, count, history.submitted[positions[0]])
            self._tell(history, features, positions)
        self._learn(history, features, _last_review(counts[-1]), now)

    def calibration(self, history: JobColumns, now: float) -> Calibration:
        """Returns how well what the latest jobs were told has matched what happened."""
        told, waited = self._recent(history, now, "probability")
        is_recalibrated = self.predictor.basis == "model" and self.predictor.correction is not None
        return Calibration(
            ece=ece(told, waited) if len(told) else None, jobs=len(told), is_recalibrated=is_recalibrated
        )

    def _note_new_jobs(self, history: JobColumns) -> list[int]:
        """Returns the positions of the jobs not seen before.

        After a back-fill or a loss of history, it starts afresh.
        """
        ids = [job.id for job in history.jobs]
        kept = len(self._seen.intersection(ids))
        if len(ids) - kept > min(kept, RECENT) or kept < len(self._seen) / 2:
            self._forget()
        new = [position for position, job_id in enumerate(ids) if job_id not in self._seen]
        self._seen = set(ids)
        self._ever_seen += len(new)
        self.told = {job_id: told for job_id, told in self.told.items() if job_id in self._seen}
        return new

    def _learn(self, history: JobColumns, features: Features, count: int, time: float) -> None:
        """Refits the classifier and reviews it, if either is due after `count` jobs."""
        if _last_refit(count) > self._fitted_at:
            self._fitted_at = _last_refit(count)
            known = history.labelled_among_latest(self._settings.wait_history_jobs, time)
            waited = history.waited[known]
            classifier = Classifier(features.of_jobs[known], waited) if is_learnable(waited) else None
            self.predictor = replace(self.predictor, classifier=classifier)
        if count > self._reviewed_at:
            self._reviewed_at = count
            self.predictor = self._reviewed(history, time)

    def _reviewed(self, history: JobColumns, time: float) -> Predictor:
        """Judges the classifier by its recent forecasts, and returns it corrected, in use or set aside.

        It goes on forecasting while the base rate is served, so that it can earn its place back.
        """
        classifier = self.predictor.classifier
        raw, waited = self._recent(history, time, "raw")
        if not classifier or len(raw) < FEWEST_JUDGED:
            # A long history in which hardly any job waits, or nearly all do, leaves nothing to learn.
            is_long = not classifier and history.count_before(time) >= RECENT / 2
            return Predictor(classifier, basis="no_skill" if is_long else "too_little_history")
        correction = fit_correction(raw, waited) if ece(raw, waited) > self._settings.wait_ece_budget else None
        has_skill = _has_skill(correction(raw) if correction else raw, waited)
        return Predictor(classifier, correction, "model" if has_skill else "no_skill")

    def _recent(self, history: JobColumns, time: float, figure: str) -> tuple[Floats, Flags]:
        """Returns one figure of what the latest jobs were told, and whether they then waited."""
        known = history.labelled_among_latest(RECENT, time)
        told = np.array([getattr(self.told.get(history.jobs[at].id), figure, np.nan) for at in known.tolist()])
        return told[~np.isnan(told)], history.waited[known][~np.isnan(told)]

    def _tell(self, history: JobColumns, features: Features, positions: Integers) -> None:
        """Forecasts some jobs with the present predictor, and remembers what they were told."""
        raw = self.predictor.raw(features.of_jobs[positions])
        base_rates = history.base_rates(self._settings.wait_history_jobs, history.submitted[positions])
        final = self.predictor.final(raw, base_rates)
        is_from_model = self.predictor.basis == "model"
        for index, position in enumerate(positions):
            self.told[history.jobs[position].id] = Told(final[index], base_rates[index], raw[index], is_from_model)


def _has_skill(probabilities: Floats, waited: Flags) -> bool:
    """Whether forecasts beat the best constant, whose Brier score is the variance, by more than luck would."""
    least = LEAST_SKILL * math.sqrt(RECENT / len(waited))
    return bool(brier(probabilities, waited) < (1 - least) * waited.var())


def _last_review(count: int) -> int:
    """Returns the number of jobs at which the model was last reviewed, when there have been `count`."""
    return int(count - count % REVIEW_EVERY)


def _last_refit(count: int) -> int:
    """Returns the number of jobs at which the model was last refitted, when there have been `count`."""
    last = 0
    while True:
        step = max(REVIEW_EVERY, _last_review(last // 10))
        if step >= REFIT_EVERY:
            return count - (count - last) % REFIT_EVERY
        if last + step > count:
            return last
        last += step
