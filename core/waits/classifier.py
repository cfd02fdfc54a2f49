"""Gradient-boosted trees that tell from a row of features whether a job will wait. The only user of scikit-learn."""

from typing import Any

import numpy as np

from core.model.errors import GpuWasteError
from core.waits.events import Flags, Floats
from core.waits.features import Rows

# Fewer jobs, or fewer of either outcome, teach only noise.
FEWEST_JOBS, FEWEST_OF_EACH = 150, 10
# Each tree sees a sample of this size at most, so that a fit takes about a second however long the history.
JOBS_A_TREE = 4000


def boosting() -> Any:
    """Not the histogram kind: that one answers tree by tree from Python, and starts threads to do so."""
    try:
        from sklearn.ensemble import GradientBoostingClassifier
    except ImportError:
        raise GpuWasteError(
            "Forecasting waits needs scikit-learn. Install gpuwaste with its extra waits: "
            "in its checkout, pip install '.[waits]'"
        ) from None
    return GradientBoostingClassifier


def is_learnable(waited: Flags) -> bool:
    return len(waited) >= FEWEST_JOBS and bool(min(waited.sum(), (~waited).sum()) >= FEWEST_OF_EACH)


class Classifier:
    def __init__(self, rows: Rows, waited: Flags) -> None:
        self._trees = boosting()(
            n_estimators=100,
            learning_rate=0.05,
            max_depth=4,
            min_samples_leaf=20,
            max_features=0.15,
            subsample=min(0.7, JOBS_A_TREE / len(rows)),
            random_state=0,
        ).fit(rows, waited)

    def probabilities(self, rows: Rows) -> Floats:
        return np.asarray(self._trees.predict_proba(rows)[:, 1], dtype=float)
