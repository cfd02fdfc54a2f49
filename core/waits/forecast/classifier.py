"""Trees that tell from a row of features whether a job will wait. The only user of scikit-learn."""

from typing import Any

import numpy as np

from core.model.errors import GpuWasteError
from core.waits.forecast.events import Flags, Floats
from core.waits.forecast.features import Rows

# Fewer jobs, or fewer of either outcome, teach only noise.
FEWEST_JOBS, FEWEST_OF_EACH = 150, 10
# The most jobs that one tree sees, so that a fit takes a second or two however long the history.
JOBS_A_BOOSTED_TREE, JOBS_A_RANDOM_TREE = 4000, 10_000


def ensembles() -> Any:
    try:
        from sklearn import ensemble
    except ImportError:
        raise GpuWasteError(
            "Forecasting waits needs scikit-learn. Install gpuwaste with its extra waits: "
            "in its checkout, pip install '.[waits]'"
        ) from None
    return ensemble


def is_learnable(waited: Flags) -> bool:
    return len(waited) >= FEWEST_JOBS and bool(min(waited.sum(), (~waited).sum()) >= FEWEST_OF_EACH)


class Classifier:
    """The mean of two ensembles. Boosting alone is too sure of itself when the cluster changes."""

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
        """The trees are asked directly, as the forest's own way costs milliseconds for a single row."""
        random = sum(tree.tree_.predict(rows).ravel() for tree in self._random_trees) / len(self._random_trees)
        return np.asarray((self._boosted.predict_proba(rows)[:, 1] + random) / 2, dtype=float)
