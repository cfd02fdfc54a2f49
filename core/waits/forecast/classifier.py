"""Fits decision trees that tell from a row of features whether a job will wait. Nothing else uses scikit-learn."""

from typing import Any

import numpy as np

from core.model.errors import GpuWasteError
from core.waits.forecast.events import Flags, Floats
from core.waits.forecast.features import Rows

# Fewer jobs, or fewer of either outcome, teach only noise.
FEWEST_JOBS = 150
FEWEST_OF_EACH = 10
# The most jobs that one tree sees, so that a fit takes a second or two however long the history.
JOBS_A_BOOSTED_TREE = 4000
JOBS_A_RANDOM_TREE = 10_000


def ensembles() -> Any:
    """Imports scikit-learn's ensembles, or raises an error that says how to install them."""
    try:
        from sklearn import ensemble
    except ImportError:
        raise GpuWasteError(
            "Forecasting waits needs scikit-learn. Install gpuwaste with its extra waits: "
            "in its checkout, pip install '.[waits]'"
        ) from None
    return ensemble


def is_learnable(waited: Flags) -> bool:
    """Whether there are enough jobs, of both outcomes, to fit a classifier to."""
    return len(waited) >= FEWEST_JOBS and bool(min(waited.sum(), (~waited).sum()) >= FEWEST_OF_EACH)


class Classifier:
    """The mean of two ensembles of trees, since boosting alone is too sure of itself when the cluster changes."""

    def __init__(self, rows: Rows, waited: Flags) -> None:
        # Not the histogram kind of boosting: that answers tree by tree from Python, and starts threads to do so.
        self._boosted = ensembles().GradientBoostingClassifier(
            n_estimators=100,
            learning_rate=0.05,
            max_depth=4,
            min_samples_leaf=20,
            max_features=0.15,
            subsample=min(0.7, JOBS_A_BOOSTED_TREE / len(rows)),
            random_state=0,
        )
        self._boosted.fit(rows, waited)
        # A regressor's mean of ones and zeros is a probability too, even if the latest jobs all fared alike.
        forest = ensembles().ExtraTreesRegressor(20, min_samples_leaf=10, max_features=0.2, random_state=0)
        self._random_trees = forest.fit(rows[-JOBS_A_RANDOM_TREE:], waited[-JOBS_A_RANDOM_TREE:]).estimators_

    def probabilities(self, rows: Rows) -> Floats:
        """Returns the chance that each row's job waits."""
        # The trees are asked directly, as the forest's own way costs milliseconds for a single row.
        by_random_trees = sum(tree.tree_.predict(rows).ravel() for tree in self._random_trees) / len(self._random_trees)
        by_boosting = self._boosted.predict_proba(rows)[:, 1]
        return np.asarray((by_boosting + by_random_trees) / 2, dtype=float)
