"""How good probabilities turned out to be."""

import numpy as np

from core.model.base import Frozen
from core.waits.forecast.events import Flags, Floats, Integers

BINS = 10


class Bin(Frozen):
    """Forecasts from `low` up to, but without, `high`. The last bin includes 1."""

    low: float
    high: float
    jobs: int
    predicted: float | None
    observed: float | None


def brier(probabilities: Floats, waited: Flags) -> float:
    return float(np.mean((probabilities - waited) ** 2))


def ece(probabilities: Floats, waited: Flags) -> float:
    """The gap between forecast and outcome in bins of equal width, weighted by their jobs."""
    return float(np.abs(np.bincount(_bins(probabilities), probabilities - waited)).sum() / len(waited))


def auc(probabilities: Floats, waited: Flags) -> float | None:
    """The chance that a job which waited was given more than one which did not. Ties count half."""
    others, theirs = np.sort(probabilities[~waited]), probabilities[waited]
    if not (len(others) and len(theirs)):
        return None
    beaten = np.searchsorted(others, theirs, "left") + np.searchsorted(others, theirs, "right")
    return float(beaten.mean() / 2 / len(others))


def reliability(probabilities: Floats, waited: Flags) -> list[Bin]:
    bins = _bins(probabilities)
    return [_bin(index, probabilities[bins == index], waited[bins == index]) for index in range(BINS)]


def _bin(index: int, probabilities: Floats, waited: Flags) -> Bin:
    predicted, observed = (float(probabilities.mean()), float(waited.mean())) if len(waited) else (None, None)
    return Bin(low=index / BINS, high=(index + 1) / BINS, jobs=len(waited), predicted=predicted, observed=observed)


def _bins(probabilities: Floats) -> Integers:
    return np.minimum((probabilities * BINS).astype(np.int64), BINS - 1)
