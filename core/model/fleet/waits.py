"""A GPU job's times, and what is foretold of the next one's wait."""

from typing import Literal

from pydantic import ConfigDict, Field

from core.model.base import Frozen

# More than any cluster has, and few enough to sum in thousandths.
MOST_GPUS_A_JOB = 1_000_000

Basis = Literal["model", "too_little_history", "no_skill"]


class GpuJob(Frozen):
    """Times are Unix seconds. One that is None has not come, and an end with no start is a withdrawal."""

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
    """A node pool as its queue sees it. One that is not interactive is batch."""

    name: str
    gpus: float = Field(ge=0)
    is_autoscaled: bool = False
    is_interactive: bool = False


class Calibration(Frozen):
    """How the latest jobs' forecasts came out. Each was made before its job was learnt from."""

    ece: float | None = None
    jobs: int = 0
    is_recalibrated: bool = False


class Forecast(Frozen):
    """Unless the basis is the model, the probability is the base rate. With no history there are no figures."""

    probability: float | None
    threshold_seconds: int
    median_seconds: float | None
    p90_seconds: float | None
    basis: Basis
    calibration: Calibration
    as_of: float | None
    """When the history behind it was read."""
