"""Keep the job history in Redis, and answer from it how long a job would wait."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.util import find_spec

from core.ledger.history import store
from core.ledger.jobs import Post
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.base import WEEK
from core.model.errors import GpuWasteError, UnavailableError
from core.model.outlook import Pools, WaitAnswer
from core.model.waits import Calibration, Forecast
from core.model.words import count, listing
from core.service.job_history import History, read_history
from core.service.scan import Scanner
from core.waits.forecaster import Forecaster
from core.waits.pools import matching, recommend
from core.waits.settings import WaitSettings
from core.waits.sizing import PoolSizing

# What was free longer ago than this is no advice.
STALE_SECONDS = 1800
# An answer holds until the cluster is read again.
ANSWERS_KEPT = 256


@cache
def _is_installed() -> bool:
    return find_spec("sklearn") is not None


def why_off(settings: WaitSettings) -> str | None:
    if not _is_installed():
        return "Waits are not forecast here. Install gpuwaste with its extra, as gpuwaste[waits]."
    return None if settings.wait_forecast else "Waits are not forecast here, since wait_forecast is off."


@dataclass(frozen=True)
class Recorder:
    scanner: Scanner
    ledger: Ledger
    settings: WaitSettings

    def record(self) -> None:
        stored, last = self.ledger.transact(lambda tx: (tx.history.all(), tx.pools.get(LATEST)))
        at, most = int(self.ledger.clock().timestamp()), self.settings.wait_history_jobs
        jobs, pools = read_history(self.scanner, at, self.scanner.miner.lookback, most, stored, last)

        def work(tx: Transaction) -> None:
            if tx.pools.get(LATEST) == last:  # else another replica has recorded since
                dropped = store(tx, stored, jobs, most)
                since = max([pools.since, *(job.submitted for job in dropped if job.ended)])
                tx.pools.put(LATEST, pools.model_copy(update={"since": since}))
            if not last:
                tx.enqueue(Post(what="digest"))  # it may have waited for this

        self.ledger.transact(work)


@dataclass
class Forecasts:
    """Each process learns for itself, so that an answer takes no request to Redis."""

    ledger: Ledger
    settings: WaitSettings
    _pools: Pools | None = field(default=None, init=False)
    _answers: dict[tuple[float, str | None], WaitAnswer] = field(default_factory=dict, init=False)
    _taken_by_any: set[str | None] = field(default_factory=set, init=False)
    """The pools whose jobs mostly name no hardware, as behind Kueue's flavors."""
    _has_looked: bool = field(default=False, init=False)

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.settings)

    def refresh(self) -> None:
        """Cheap, unless the cluster has been read again."""
        self._has_looked = True
        if (pools := self.ledger.transact(lambda tx: tx.pools.get(LATEST))) and pools != self._pools:
            jobs = self.ledger.transact(lambda tx: tx.history.all()).values()
            self._forecaster.update(jobs, pools.at)
            unnamed = Counter(job.ran_in for job in jobs if not job.gpu_type)
            named = Counter(job.ran_in for job in jobs if job.gpu_type)
            self._taken_by_any = {pool for pool, jobs_there in unnamed.items() if jobs_there > named[pool]}
            self._pools, self._answers = pools, {}

    def forecast(self, gpus: float, gpu_type: str | None, pool: str | None) -> Forecast | None:
        now = self.ledger.clock().timestamp()
        return self._forecaster.forecast(gpus, gpu_type, pool=pool, now=now) if self._pools else None

    @property
    def is_starting(self) -> bool:
        """Whether this process has looked for a history, and found none yet."""
        return self._has_looked and not self.ledger.transact(lambda tx: tx.pools.get(LATEST))

    def weeks_sizing(self) -> list[PoolSizing]:
        jobs, pools = self.ledger.transact(lambda tx: (tx.history.all(), tx.pools.get(LATEST)))
        is_on_record = pools and pools.since < pools.at and not why_off(self.settings)
        return History(jobs, pools).sizing(WEEK, self.settings) if pools and is_on_record else []

    @property
    def calibration(self) -> Calibration | None:
        return self._forecaster.calibration if self._pools else None

    def answer(self, gpus: float, gpu_type: str | None) -> WaitAnswer:
        if why := why_off(self.settings):
            raise GpuWasteError(why)
        if not (pools := self._pools):
            raise UnavailableError("The history of jobs has not been read yet. Try again in a minute.")
        if self.ledger.clock().timestamp() - pools.at > STALE_SECONDS:
            raise UnavailableError("The cluster has not been read for over half an hour. The bot's log says why.")
        if len(self._answers) >= ANSWERS_KEPT:
            self._answers = {}
        answers = self._answers
        if (gpus, gpu_type) not in answers:
            answers[gpus, gpu_type] = self._answer(gpus, gpu_type, self._pools or pools)
        return answers[gpus, gpu_type]

    def _answer(self, gpus: float, gpu_type: str | None, pools: Pools) -> WaitAnswer:
        if not (wanted := matching(pools.pools, gpu_type)):
            models = listing(sorted({pool.model for pool in pools.pools}), 10) or "no GPU node"
            raise GpuWasteError(f"No pool has the model {gpu_type or 'asked for'}. The cluster has {models}.")
        if gpus > (most := max(pool.gpus for pool in wanted)) and not any(pool.is_autoscaled for pool in wanted):
            raise GpuWasteError(f"It would never start: the largest such pool has {count(most, 'GPU')}.")
        # A model can have several names, and its job would go where the wait is least.
        asks = {pool.model: pool.name if len(wanted) == 1 else None for pool in wanted} if gpu_type else {"": None}
        is_any = all(pool.name in self._taken_by_any for pool in wanted)
        now, ask = self.ledger.clock().timestamp(), self._forecaster.forecast
        forecasts = {
            m: ask(gpus, now=now) if is_any else ask(gpus, m or None, pool=p, now=now) for m, p in asks.items()
        }
        model = min(forecasts, key=lambda name: (forecasts[name].basis != "model", forecasts[name].probability or 0))
        advice = recommend(gpus, wanted, pools.pools)
        return WaitAnswer(gpus=gpus, gpu_type=model or None, forecast=forecasts[model], recommendation=advice)
