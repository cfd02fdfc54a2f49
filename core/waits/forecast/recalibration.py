"""Corrects forecasts by Platt scaling: a line through their log-odds that brings them back to their outcomes."""

from dataclasses import dataclass

import numpy as np

from core.waits.forecast.events import Flags, Floats

# The pull towards no correction, worth a few dozen jobs. It keeps the line finite when all outcomes are alike.
PRIOR = 5.0
# Newton's method has long settled by then.
STEPS = 25


@dataclass(frozen=True)
class Correction:
    slope: float
    shift: float

    def __call__(self, probabilities: Floats) -> Floats:
        return _chance(self.slope * _log_odds(probabilities) + self.shift)


def fit_correction(probabilities: Floats, waited: Flags) -> Correction:
    """Fits the line to some forecasts and their outcomes, by logistic regression."""
    inputs = np.column_stack([_log_odds(probabilities), np.ones(len(waited))])
    unchanged = np.array([1.0, 0.0])
    line = np.zeros(2)  # from a flat line, no step overshoots
    for _ in range(STEPS):
        chance = _chance(inputs @ line)
        gradient = inputs.T @ (chance - waited) + PRIOR * (line - unchanged)
        curvature = (inputs.T * chance * (1 - chance)) @ inputs + PRIOR * np.eye(2)
        line = line - np.linalg.solve(curvature, gradient)
    return Correction(float(line[0]), float(line[1]))


def _log_odds(probabilities: Floats) -> Floats:
    inside = np.clip(probabilities, 1e-6, 1 - 1e-6)
    return np.asarray(np.log(inside / (1 - inside)))


def _chance(log_odds: Floats) -> Floats:
    """Turns log-odds back into probabilities, in a form that cannot overflow."""
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
