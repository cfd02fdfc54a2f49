"""Answers requests for one reading of the cluster. The usual ones are worked out before they are asked."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product

from core.model.errors import GpuWasteError
from core.model.fleet.outlook import PoolState, PoolStates, WaitAnswer
from core.model.fleet.waits import GpuJob
from core.model.words import count, listing
from core.waits.forecast.forecaster import Forecaster
from core.waits.forecast.outlook import pools_matching, recommend

USUAL_SIZES = range(1, 9)
MOST_KEPT = 256


@dataclass(frozen=True)
class Answers:
    forecaster: Forecaster
    pools: PoolStates
    pools_of_untyped_jobs: Collection[str | None]
    """The pools whose jobs mostly name no GPU model, as behind Kueue's flavors."""
    _kept: dict[tuple[object, ...], WaitAnswer] = field(default_factory=dict, init=False)

    @classmethod
    def prepared(cls, forecaster: Forecaster, pools: PoolStates, jobs: Collection[GpuJob]) -> "Answers":
        """Returns the answers, with those for one to eight GPUs of each model ready."""
        typed = Counter(job.ran_in for job in jobs if job.gpu_type)
        untyped = Counter(job.ran_in for job in jobs if not job.gpu_type)
        answers = cls(forecaster, pools, {pool for pool in untyped if untyped[pool] > typed[pool]})
        for gpus, model in product(USUAL_SIZES, {None, *(pool.model for pool in pools.pools)}):
            with suppress(GpuWasteError):  # there is no such pool, and whoever asks will be told
                answers.to(gpus, model)
        return answers

    def to(self, gpus: float, gpu_type: str | None) -> WaitAnswer:
        """Returns the answer to a request, or raises if no pool could ever take it."""
        wanted = pools_matching(self.pools.pools, gpu_type)
        if not wanted:
            models = listing(sorted({pool.model for pool in self.pools.pools}), 10) or "no GPU node"
            raise GpuWasteError(f"No pool has the model {gpu_type or 'asked for'}. The cluster has {models}.")
        largest = max(pool.gpus for pool in wanted)
        if gpus > largest and not any(pool.is_autoscaled for pool in wanted):
            raise GpuWasteError(f"It would never start: the largest such pool has {count(largest, 'GPU')}.")

        key = (gpus, bool(gpu_type), *(pool.name for pool in wanted))
        answer = self._kept.get(key) or self._work_out(gpus, wanted, names_a_model=bool(gpu_type))
        if len(self._kept) < MOST_KEPT:
            self._kept[key] = answer
        return answer

    def _work_out(self, gpus: float, wanted: Sequence[PoolState], names_a_model: bool) -> WaitAnswer:
        """Forecasts a request for some pools.

        If it matches several models, its job would go where the wait is least.
        """
        is_like_untyped_jobs = not names_a_model or all(pool.name in self.pools_of_untyped_jobs for pool in wanted)
        pool = wanted[0].name if len(wanted) == 1 and not is_like_untyped_jobs else None
        forecasts = {}
        for model in sorted({one.model for one in wanted}) if names_a_model else [""]:
            gpu_type = None if is_like_untyped_jobs else model
            forecasts[model] = self.forecaster.forecast(gpus, gpu_type, pool=pool, now=self.pools.at)
        best = min(forecasts, key=lambda model: (forecasts[model].basis != "model", forecasts[model].probability or 0))
        advice = recommend(gpus, wanted, self.pools.pools)
        return WaitAnswer(gpus=gpus, gpu_type=best or None, forecast=forecasts[best], recommendation=advice)
