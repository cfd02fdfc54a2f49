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
    is_from_model: bool


@dataclass(frozen=True)
class Predictor:
    classifier: Classifier | None = None
    correction: Correction | None = None
    basis: Basis = "too_little_history"

    def raw(self, rows: Rows) -> Floats:
        return self.classifier.probabilities(rows) if self.classifier else np.full(len(rows), np.nan)

    def final(self, raw: Floats, base_rates: Floats) -> Floats:
        if self.basis != "model":
            return base_rates
        return self.correction(raw) if self.correction else raw


class Learner:
    def __init__(self, settings: WaitSettings, progress: Progress = lambda *_: None) -> None:
        self._settings, self._progress = settings, progress
        self._forget()

    def _forget(self) -> None:
        self.predictor = Predictor()
        self.told: dict[str, Told] = {}
        self._seen: set[str] = set()
        self._ever_seen = 0
        self._fitted_at = self._reviewed_at = -1

    def catch_up(self, history: JobColumns, features: Features, now: float, tell_from: int | None = None) -> None:
        """Tells the new jobs from position `tell_from` on, and the recent ones before, by which the model is judged."""
        new = self._admit(history)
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
        told, waited = self._recent(history, now, "probability")
        is_recalibrated = self.predictor.basis == "model" and self.predictor.correction is not None
        return Calibration(
            ece=ece(told, waited) if len(told) else None, jobs=len(told), is_recalibrated=is_recalibrated
        )

    def _admit(self, history: JobColumns) -> list[int]:
        """The positions of the new jobs. After a back-fill, or a loss of the history, it starts afresh."""
        ids = [job.id for job in history.jobs]
        kept = len(self._seen.intersection(ids))
        if len(ids) - kept > min(kept, RECENT) or kept < len(self._seen) / 2:
            self._forget()
        new = [position for position, id_ in enumerate(ids) if id_ not in self._seen]
        self._seen = set(ids)
        self._ever_seen += len(new)
        self.told = {id_: told for id_, told in self.told.items() if id_ in self._seen}
        return new

    def _learn(self, history: JobColumns, features: Features, count: int, time: float) -> None:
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
        """The model goes on forecasting while the base rate is served, so that it can earn its place back."""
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
        """One figure of what the latest jobs were told, and whether they then waited."""
        known = history.labelled_among_latest(RECENT, time)
        told = np.array([getattr(self.told.get(history.jobs[at].id), figure, np.nan) for at in known.tolist()])
        return told[~np.isnan(told)], history.waited[known][~np.isnan(told)]

    def _tell(self, history: JobColumns, features: Features, positions: Integers) -> None:
        raw = self.predictor.raw(features.of_jobs[positions])
        base_rates = history.base_rates(self._settings.wait_history_jobs, history.submitted[positions])
        final = self.predictor.final(raw, base_rates)
        is_from_model = self.predictor.basis == "model"
        for index, position in enumerate(positions):
            self.told[history.jobs[position].id] = Told(final[index], base_rates[index], raw[index], is_from_model)


def _has_skill(probabilities: Floats, waited: Flags) -> bool:
    """The variance is the Brier score of the best constant."""
    least = LEAST_SKILL * math.sqrt(RECENT / len(waited))
    return bool(brier(probabilities, waited) < (1 - least) * waited.var())


def _last_review(count: int) -> int:
    return int(count - count % REVIEW_EVERY)


def _last_refit(count: int) -> int:
    last = 0
    while (step := max(REVIEW_EVERY, _last_review(last // 10))) < REFIT_EVERY and last + step <= count:
        last += step
    return last if step < REFIT_EVERY else count - (count - last) % REFIT_EVERY
