"""The types for forecasting waits: a job's times, a pool as a queue, and the forecast."""

from typing import Literal

from pydantic import ConfigDict, Field

from core.model.base import Frozen

# More than any cluster has, and few enough to sum in thousandths.
MOST_GPUS_A_JOB = 1_000_000

Basis = Literal["model", "too_little_history", "no_skill"]
"""What a forecast rests on: the trained model, or else the reason why the model was not used."""


class GpuJob(Frozen):
    """When a job was submitted, started and ended, in Unix seconds, and what it asked for.

    A time that is None has not come yet. A job with an end and no start was withdrawn.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    id: str
    submitted: float
    started: float | None = None
    ended: float | None = None
    gpus: float = Field(gt=0, le=MOST_GPUS_A_JOB)
    gpu_type: str | None = None
    pool: str | None = None
    queue: str | None = None
    ran_in: str | None = None
    """The pool that it got. The type and pool above are those that it asked for, which alone a forecast may use."""


class QueuePool(Frozen):
    """A node pool, seen as the servers of a queue. A pool that is not interactive runs batch work."""

    name: str
    gpus: float = Field(ge=0)
    is_autoscaled: bool = False
    is_interactive: bool = False


class Calibration(Frozen):
    """How well the latest forecasts came out. Each was made before the model had learnt from that job."""

    ece: float | None = None
    """The expected calibration error, from 0 to 1, or None while too few forecasts have come due."""
    jobs: int = 0
    is_recalibrated: bool = False


class Forecast(Frozen):
    """The chance that a job waits longer than the threshold, and how long it is likely to wait.

    Unless the basis is the model, the chance is the share of all jobs that waited. With no history there are no
    figures.
    """

    probability: float | None
    threshold_seconds: int
    median_seconds: float | None
    p90_seconds: float | None
    basis: Basis
    calibration: Calibration
    as_of: float | None
    """When the history behind it was read."""
