"""Scores how good some forecast probabilities turned out to be."""

import numpy as np

from core.model.base import Frozen
from core.waits.forecast.events import Flags, Floats, Integers

BINS = 10


class Bin(Frozen):
    """The forecasts from `low` up to, but without, `high`, beside what happened. The last bin includes 1."""

    low: float
    high: float
    jobs: int
    predicted: float | None
    observed: float | None


def brier(probabilities: Floats, waited: Flags) -> float:
    """Returns the Brier score, which is the mean squared error of the probabilities."""
    return float(np.mean((probabilities - waited) ** 2))


def ece(probabilities: Floats, waited: Flags) -> float:
    """Returns the expected calibration error: the gap between forecast and outcome in each bin,
    weighted by its jobs.
    """
    return float(np.abs(np.bincount(_bins(probabilities), probabilities - waited)).sum() / len(waited))


def auc(probabilities: Floats, waited: Flags) -> float | None:
    """Returns the chance that a job which waited was given more than one which did not. Ties count half."""
    of_those_that_waited = probabilities[waited]
    of_the_others = np.sort(probabilities[~waited])
    if not len(of_those_that_waited) or not len(of_the_others):
        return None
    lower = np.searchsorted(of_the_others, of_those_that_waited, "left")
    lower_or_equal = np.searchsorted(of_the_others, of_those_that_waited, "right")
    return float((lower + lower_or_equal).mean() / 2 / len(of_the_others))


def reliability(probabilities: Floats, waited: Flags) -> list[Bin]:
    """Returns ten bins of forecasts, each with the share of its jobs that really waited."""
    bins = _bins(probabilities)
    return [_bin(index, probabilities[bins == index], waited[bins == index]) for index in range(BINS)]


def _bin(index: int, probabilities: Floats, waited: Flags) -> Bin:
    predicted = float(probabilities.mean()) if len(waited) else None
    observed = float(waited.mean()) if len(waited) else None
    return Bin(low=index / BINS, high=(index + 1) / BINS, jobs=len(waited), predicted=predicted, observed=observed)


def _bins(probabilities: Floats) -> Integers:
    return np.minimum((probabilities * BINS).astype(np.int64), BINS - 1)
