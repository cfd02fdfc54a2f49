"""Answers requests for one reading of the cluster: the forecast, within what is free and what is queued."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from core.fleet.fit import SizeFit
from core.model.base import HOUR, replace
from core.model.errors import GpuWasteError
from core.model.fleet.hardware import Hardware
from core.model.fleet.outlook import PoolState, PoolStates, Room, WaitAnswer
from core.model.fleet.waits import Forecast, GpuJob
from core.waits.forecast.bounds import as_fit_sees, pools_that_could_hold, room_for, sizes_up_to
from core.waits.forecast.forecaster import Forecaster
from core.waits.forecast.outlook import recommend

LARGEST_USUAL_SIZE = 8


@dataclass(frozen=True)
class Answers:
    forecaster: Forecaster
    pools: PoolStates
    pools_of_untyped_jobs: Collection[str | None]
    """The pools whose jobs mostly name no GPU model, as behind Kueue's flavors."""
    _kept: dict[tuple[object, ...], Forecast] = field(default_factory=dict, init=False)

    @classmethod
    def prepared(cls, forecaster: Forecaster, pools: PoolStates, jobs: Collection[GpuJob]) -> "Answers":
        """Returns the answers, with the forecasts for one to eight GPUs of each model ready."""
        typed = Counter(job.ran_in for job in jobs if job.gpu_type)
        untyped = Counter(job.ran_in for job in jobs if not job.gpu_type)
        answers = cls(forecaster, pools, {pool for pool in untyped if untyped[pool] > typed[pool]})
        for model in {None, *(pool.model for pool in pools.pools)}:
            with suppress(GpuWasteError):  # that size can never start, and whoever asks will be told
                for gpus in sizes_up_to(LARGEST_USUAL_SIZE):
                    answers.to(gpus, Hardware(model))
        return answers

    def to(self, gpus: float, hardware: Hardware, pods: int | None = None, fit: SizeFit | None = None) -> WaitAnswer:
        """Returns the answer for `pods` pods of `gpus` each, or raises if no pool could ever take them.

        With no `pods`, the GPUs may be on any number of nodes. `fit` is for pods that ask for more than GPUs.
        """
        named = [pool for pool in self.pools.pools if hardware.includes(pool.sort)]
        wanted = as_fit_sees(named, fit) if fit else named
        usable = pools_that_could_hold(gpus, pods, wanted)
        room = room_for(gpus, pods, usable)
        total = gpus * (pods or 1)

        # A job waits at least as long as any smaller one would, whatever the few jobs of its own size went through.
        *smaller, own_size = sizes_up_to(total)
        forecast = self._bounded(own_size, room, named, hardware, usable)
        for size in smaller if room is not Room.FREE else ():
            each, pods_of_it = (size, None) if size <= gpus else (gpus, int(size // gpus))
            its_pools = pools_that_could_hold(each, pods_of_it, wanted)
            its_room = room_for(each, pods_of_it, its_pools)
            forecast = _longer(forecast, self._bounded(size, its_room, named, hardware, its_pools))
        # Naming fewer pools cannot help a job that only those pools could hold.
        if room is Room.FULL and len(named) > 1:
            alone = [self.to(gpus, Hardware(hardware.model, pool.name), pods, fit).forecast for pool in usable]
            forecast = _longer(forecast, _shortest(alone))

        models = {pool.model for pool in usable}
        return WaitAnswer(
            gpus=total,
            gpu_type=(min(models) if len(models) == 1 else hardware.model) if any(hardware) else None,
            room=room,
            forecast=forecast,
            recommendation=recommend(gpus, pods or 1, usable, [] if fit else self.pools.pools),
        )

    def _bounded(
        self, gpus: int, room: Room, named: Sequence[PoolState], hardware: Hardware, usable: Sequence[PoolState]
    ) -> Forecast:
        """Returns the forecast for one size, corrected where it contradicts what is free and what is queued."""
        forecast = self._from_history(gpus, named, any(hardware), must_wait=False)
        if room is Room.FREE:
            return replace(forecast, probability=0, median_seconds=0, p90_seconds=0)
        if room is Room.UNSURE:
            return forecast
        model_expects_a_wait = forecast.basis == "model" and (forecast.probability or 0) > 0.5
        if not model_expects_a_wait:
            forecast = _longer(forecast, self._from_history(gpus, named, any(hardware), must_wait=True))
        if forecast.probability is None:
            return forecast
        # What has already happened to the job at the head of the queue can happen to this one.
        longest = min(pool.longest_wait_hours for pool in usable) * HOUR
        least = forecast.threshold_seconds
        return _longer(forecast, replace(forecast, median_seconds=least, p90_seconds=max(least, longest)))

    def _from_history(self, gpus: int, wanted: Sequence[PoolState], names_a_model: bool, must_wait: bool) -> Forecast:
        """Forecasts a request for some pools. If it matches several models, it would go where the wait is least."""
        key = (gpus, names_a_model, must_wait, *(pool.name for pool in wanted))
        if key not in self._kept:
            is_untyped = not names_a_model or all(pool.name in self.pools_of_untyped_jobs for pool in wanted)
            pool = wanted[0].name if len(wanted) == 1 and not is_untyped else None
            forecasts = [
                self.forecaster.forecast(gpus, model, pool=pool, now=self.pools.at, must_wait=must_wait)
                for model in ([None] if is_untyped else sorted({one.model for one in wanted}))
            ]
            self._kept[key] = min(forecasts, key=lambda one: (one.basis != "model", one.probability or 0))
        return self._kept[key]


def _shortest(forecasts: Sequence[Forecast]) -> Forecast:
    """Returns the lowest of each figure among some forecasts."""
    return replace(
        forecasts[0],
        probability=min(one.probability or 0 for one in forecasts),
        median_seconds=min(one.median_seconds or 0 for one in forecasts),
        p90_seconds=min(one.p90_seconds or 0 for one in forecasts),
    )


def _longer(forecast: Forecast, other: Forecast) -> Forecast:
    """Returns a forecast with each figure raised to another's, where that is higher."""

    def higher(own: float | None, others: float | None) -> float | None:
        return max(own or 0, others) if others else own

    return replace(
        forecast,
        probability=higher(forecast.probability, other.probability),
        median_seconds=higher(forecast.median_seconds, other.median_seconds),
        p90_seconds=higher(forecast.p90_seconds, other.p90_seconds),
    )
