"""Answers "how long will this request wait?" from the history that it was last told.

An update builds a new outlook aside and swaps it in, so an answer never waits for a refit or sees half of one.
"""

import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from core.model.errors import GpuWasteError
from core.model.fleet.waits import MOST_GPUS_A_JOB, Calibration, Forecast, GpuJob
from core.waits.forecast.classifier import ensembles
from core.waits.forecast.durations import Durations
from core.waits.forecast.features import Features, Present
from core.waits.forecast.history import JobColumns
from core.waits.forecast.learner import Learner, Predictor
from core.waits.forecast.scopes import WaitRequest
from core.waits.settings import WaitSettings

# With fewer jobs on a type of GPU or in a pool, the model would only be guessing from the others.
FEWEST_ALIKE = 20
# The time of the empty history that a forecaster starts with.
NEVER = -1.0


@dataclass(frozen=True)
class _Outlook:
    """All that is needed to answer requests, as of one update."""

    as_of: float
    threshold: int
    base_rate: float
    present: Present
    durations: Durations
    predictor: Predictor
    calibration: Calibration

    def forecast(self, request: WaitRequest, now: float, must_wait: bool) -> Forecast:
        # `now` gives only the time of day. A job that was pending at the update may have started, so none is aged.
        row = self.present.row(request, now)
        on_same_hardware = self.present.groups.are_on_hardware_of(request)
        predictor = self.predictor if on_same_hardware.sum() >= FEWEST_ALIKE else Predictor()
        probability = float(predictor.final(predictor.raw(row), np.array([self.base_rate]))[0])
        is_known = not math.isnan(probability)
        if must_wait and is_known:
            probability = 1
        return Forecast(
            probability=probability if is_known else None,
            threshold_seconds=self.threshold,
            median_seconds=self.durations.quantile(0.5, probability, row, on_same_hardware) if is_known else None,
            p90_seconds=self.durations.quantile(0.9, probability, row, on_same_hardware) if is_known else None,
            basis=predictor.basis,
            calibration=self.calibration,
            as_of=None if self.as_of == NEVER else self.as_of,
        )


class Forecaster:
    def __init__(self, settings: WaitSettings) -> None:
        ensembles()  # so that a missing extra is named at once, and not at the first refit
        self._settings = settings
        self._learner = Learner(settings)
        self._updating = threading.Lock()
        self.update([], NEVER)

    def update(self, jobs: Iterable[GpuJob], now: float) -> None:
        """Takes the whole history as known at `now`. It may refit, which takes seconds."""
        with self._updating:
            history = JobColumns(jobs, self._settings.wait_threshold_seconds)
            features = Features(history)
            self._learner.catch_up(history, features, now)
            self._outlook = _Outlook(
                as_of=now,
                threshold=history.threshold,
                base_rate=float(history.base_rates(self._settings.wait_history_jobs, np.array([now]))[0]),
                present=features.at(now),
                durations=Durations(history, features.of_jobs, now),
                predictor=self._learner.predictor,
                calibration=self._learner.calibration(history, now),
            )

    def forecast(
        self,
        gpus: float,
        gpu_type: str | None = None,
        *,
        pool: str | None = None,
        queue: str | None = None,
        now: float,
        must_wait: bool = False,
    ) -> Forecast:
        """Forecasts a request. If it is known that it `must_wait`, the lengths are those of the jobs that waited."""
        if not 0 < gpus <= MOST_GPUS_A_JOB:
            raise GpuWasteError(f"Give a number of GPUs above 0 and up to {MOST_GPUS_A_JOB:,}.")
        return self._outlook.forecast(WaitRequest(gpus, gpu_type, pool, queue), now, must_wait)

    @property
    def calibration(self) -> Calibration:
        return self._outlook.calibration
