"""Answers how long a job would wait, from the history of jobs in Redis."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec

from core.ledger.store import LATEST, Ledger
from core.model.base import WEEK
from core.model.errors import GpuWasteError, UnavailableError
from core.model.fleet.hardware import hardware_named
from core.model.fleet.outlook import PoolStates, WaitAnswer
from core.model.fleet.waits import Calibration, Forecast
from core.service.waits.job_copy import JobCopy
from core.service.waits.job_history import JobHistory
from core.waits.forecast.answers import Answers
from core.waits.forecast.forecaster import Forecaster
from core.waits.settings import WaitSettings
from core.waits.sizing.pools import PoolSizing

# What was free longer ago than this is no advice.
STALE_SECONDS = 1800


@cache
def _is_installed() -> bool:
    return find_spec("sklearn") is not None


def why_off(settings: WaitSettings) -> str | None:
    """Says why waits are not forecast, or returns None if they are."""
    if not _is_installed():
        return "Waits are not forecast here. Install gpuwaste with its extra, as gpuwaste[waits]."
    return None if settings.wait_forecast else "Waits are not forecast here, since wait_forecast is off."


@dataclass
class Forecasts:
    """The forecaster of one process. Each learns for itself, so that an answer takes no request to Redis."""

    ledger: Ledger
    settings: WaitSettings
    _answers: Answers | None = field(default=None, init=False)
    _copy: JobCopy = field(default_factory=JobCopy, init=False)
    _has_looked: bool = field(default=False, init=False)

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.settings)

    def refresh(self) -> None:
        """Learns from the stored history. It is cheap unless the cluster has been read again since the last time."""
        self._has_looked = True
        pools = self._pools()
        if not pools or (self._answers and self._answers.pools == pools):
            return
        self._copy = self.ledger.transact(self._copy.brought_up_to_date)
        pools = self._copy.pools or pools
        jobs = self._copy.jobs.values()
        self._forecaster.update(jobs, pools.at)
        self._answers = Answers.prepared(self._forecaster, pools, jobs)

    def forecast(self, gpus: float, gpu_type: str | None, pool: str | None) -> Forecast | None:
        """Returns the bare forecast for a request, or None before any history has been read."""
        now = self.ledger.clock().timestamp()
        return self._forecaster.forecast(gpus, gpu_type, pool=pool, now=now) if self._answers else None

    def answer(self, gpus: float, gpu_type: str | None) -> WaitAnswer:
        """Returns the forecast for a request with advice on what to do, or raises the reason why there is none.

        `gpu_type` is a pool's name, or else a model.
        """
        answers = self.current()
        sorts = answers.pools.sorts
        is_a_pool = any(sort.pool.lower() == (gpu_type or "").lower() for sort in sorts)
        hardware = hardware_named(None, gpu_type, sorts) if is_a_pool else hardware_named(gpu_type, None, sorts)
        return answers.to(gpus, hardware)

    def current(self) -> Answers:
        """Returns what answers requests, or raises the reason why nothing can."""
        if why := why_off(self.settings):
            raise GpuWasteError(why)
        answers = self._answers
        if not answers:
            raise UnavailableError("The history of jobs has not been read yet. Try again in a minute.")
        if self.ledger.clock().timestamp() - answers.pools.at > STALE_SECONDS:
            raise UnavailableError("The cluster has not been read for over half an hour. The bot's log says why.")
        return answers

    @property
    def calibration(self) -> Calibration | None:
        return self._forecaster.calibration if self._answers else None

    @property
    def is_starting(self) -> bool:
        """Whether this process has looked for a history, and found none yet."""
        return self._has_looked and not self._pools()

    def weeks_sizing(self) -> list[PoolSizing]:
        """Returns each pool's queue over the last week, for the digest. It is empty while nothing is recorded."""
        pools = None if why_off(self.settings) else self._pools()
        if not pools or pools.since >= pools.at:
            return []
        return JobHistory(self.ledger.transact(lambda tx: tx.gpu_jobs.all()), pools).sizing(WEEK, self.settings)

    def _pools(self) -> PoolStates | None:
        return self.ledger.transact(lambda tx: tx.pools.get(LATEST))
