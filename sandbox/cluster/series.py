"""The moments at which a simulated cluster is scraped, and one series over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sandbox.cluster.activity import Floats, Mask

Labels = dict[str, str]


@dataclass(frozen=True)
class Timeline:
    """The moments, in epoch seconds, at which a simulated cluster is scraped."""

    seconds: NDArray[np.int64]
    end: int  # the epoch second that is "0 hours ago"

    @cached_property
    def hours_ago(self) -> Floats:
        """Returns how many hours before the end each moment is.

        Moments after the end count as 0, so that later scrapes see the cluster as it is described at the end.
        """
        return np.maximum((self.end - self.seconds) / 3600, 0)

    def lifetime(self, age: float, ended: float | None = None) -> Mask:
        """Returns the moments at which something exists that began `age` hours ago and ended `ended` hours ago."""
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
        """Returns the series' labels as Prometheus stores them: sorted, and without the empty ones."""
        labels = self.labels | {"__name__": self.metric}
        return tuple(sorted((name, value) for name, value in labels.items() if value))
