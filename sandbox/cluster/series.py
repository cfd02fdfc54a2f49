"""The moments at which a simulated cluster is scraped, and one series over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sandbox.cluster.activity import Floats, Mask

Labels = dict[str, str]


@dataclass(frozen=True)
class Timeline:
    seconds: NDArray[np.int64]
    end: int  # the epoch second that is "0 hours ago"

    @cached_property
    def hours_ago(self) -> Floats:
        """Scrapes after the end see the cluster as it is described at the end."""
        return np.maximum((self.end - self.seconds) / 3600, 0)

    def lifetime(self, age: float, ended: float | None = None) -> Mask:
        begun = self.hours_ago <= age
        return begun if ended is None else begun & (self.hours_ago > ended)


@dataclass(frozen=True)
class Series:
    metric: str
    labels: Labels
    present: Mask  # at which of the timeline's moments it was scraped
    values: Floats | float = 1

    @property
    def identity(self) -> tuple[tuple[str, str], ...]:
        """Its labels as Prometheus stores them: sorted, and without the empty ones."""
        labels = self.labels | {"__name__": self.metric}
        return tuple(sorted((name, value) for name, value in labels.items() if value))
