"""What each request is told, for one reading of the cluster. The usual ones are worked out before they are asked."""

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
from core.waits.forecast.outlook import matching, recommend

USUAL_SIZES = range(1, 9)
MOST_KEPT = 256


@dataclass(frozen=True)
class Answers:
    forecaster: Forecaster
    pools: PoolStates
    taken_by_any: Collection[str | None]
    """The pools whose jobs mostly name no hardware, as behind Kueue's flavors."""
    _kept: dict[tuple[object, ...], WaitAnswer] = field(default_factory=dict, init=False)

    @classmethod
    def prepared(cls, forecaster: Forecaster, pools: PoolStates, jobs: Collection[GpuJob]) -> "Answers":
        kinds = Counter((job.ran_in, bool(job.gpu_type)) for job in jobs)
        answers = cls(forecaster, pools, {pool for pool, _ in kinds if kinds[pool, False] > kinds[pool, True]})
        for gpus, model in product(USUAL_SIZES, {None, *(pool.model for pool in pools.pools)}):
            with suppress(GpuWasteError):  # there is no such pool, and whoever asks will be told
                answers.to(gpus, model)
        return answers

    def to(self, gpus: float, gpu_type: str | None) -> WaitAnswer:
        if not (wanted := matching(self.pools.pools, gpu_type)):
            models = listing(sorted({pool.model for pool in self.pools.pools}), 10) or "no GPU node"
            raise GpuWasteError(f"No pool has the model {gpu_type or 'asked for'}. The cluster has {models}.")
        if gpus > (most := max(pool.gpus for pool in wanted)) and not any(pool.is_autoscaled for pool in wanted):
            raise GpuWasteError(f"It would never start: the largest such pool has {count(most, 'GPU')}.")
        key = gpus, bool(gpu_type), *(pool.name for pool in wanted)
        answer = self._kept.get(key) or self._worked_out(gpus, wanted, is_typed=bool(gpu_type))
        if len(self._kept) < MOST_KEPT:
            self._kept[key] = answer
        return answer

    def _worked_out(self, gpus: float, wanted: Sequence[PoolState], is_typed: bool) -> WaitAnswer:
        """A name can match several models, and its job would go where the wait is least."""
        is_any = not is_typed or all(pool.name in self.taken_by_any for pool in wanted)
        pool = None if is_any or wanted[1:] else wanted[0].name
        forecasts = {
            model: self.forecaster.forecast(gpus, None if is_any else model, pool=pool, now=self.pools.at)
            for model in (sorted({one.model for one in wanted}) if is_typed else [""])
        }
        model = min(forecasts, key=lambda name: (forecasts[name].basis != "model", forecasts[name].probability or 0))
        advice = recommend(gpus, wanted, self.pools.pools)
        return WaitAnswer(gpus=gpus, gpu_type=model or None, forecast=forecasts[model], recommendation=advice)
