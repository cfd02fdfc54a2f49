"""Checks a GPU's activity against its power and energy, so that a broken metric cannot make it look idle.

They can disprove a reading of no activity, but cannot confirm one.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.miner.settings import QUIET_HOURS
from core.model.base import HOUR, replace
from core.model.cluster.gpu_models import (
    LEAST_SUSPECT_WATTS_WITH_NO_PROCESS,
    NEVER_AT_REST_WATTS,
    OVER_LIMIT,
    most_watts_at_rest,
)
from core.model.cluster.history import NO_MEMORY_MIB, Buckets, Mask, UsageSeries, Values, runs
from core.model.cluster.witnesses import NEARLY_QUIET, Witnesses
from core.model.reasons import Reason, Wording

# A GPU that has never been seen at rest is taken to draw this share of its model's limit there.
USUAL_SHARE_AT_REST = 0.2
# A GPU that draws this share of the limit that it has been set to is being held back by it.
AT_ITS_CAP = 0.85
# An energy counter that rises faster than this is in some other unit than its name says.
MOST_WATTS = 1500
# The hours with at least this mean activity show what a GPU draws while it works.
BUSY_HOUR_MEAN = 0.1
# This share of that draw, or more, suggests that it is still working.
SHARE_OF_BUSY_DRAW = 0.9
# A CUDA context alone can add two thirds to the draw at rest, so work must pass it by this factor and these watts.
ABOVE_REST_FACTOR = 1.75
ABOVE_REST_WATTS = 40
# One hour's sample may be a glitch. It counts as work all the same, but it does not show that the counter is broken.
HOURS_TO_DOUBT = 2
# Two samples that are closer together than this may be one and the same collection.
LEAST_HOURS_APART = 0.25


class PowerDoubt(Wording):
    FROZEN = "its GPU's energy counter has stood still for {hours:duration}, so the exporter is repeating old values"
    DRAWS_AS_AT_WORK = (
        "its GPU shows next to no work while it draws {watts:.0f} W, so the activity counter seems broken"
    )


@dataclass(frozen=True)
class PowerWitness:
    """The power and energy of the GPUs that one running pod holds."""

    series: UsageSeries
    witnesses: Witnesses
    buckets: Buckets
    limit_watts: float | None

    @property
    def doubt(self) -> Reason | None:
        """Why the series cannot be believed, if it cannot."""
        frozen = runs(self._frozen_hours)
        if frozen and frozen[-1].stop >= len(self.buckets) - 1:
            return Reason(PowerDoubt.FROZEN, hours=float(self.buckets.hours[frozen[-1]].sum()))
        unseen_work = self._hours_of_unseen_work
        if unseen_work.sum() >= HOURS_TO_DOUBT:
            return Reason(PowerDoubt.DRAWS_AS_AT_WORK, watts=float(np.median(self._watts[unseen_work])))
        return None

    @property
    def corrected(self) -> UsageSeries:
        """The series, in which frozen hours count as unobserved, and hours of unexplained high power as work."""
        series = self.series
        if self._frozen_hours.any():
            series = replace(series, coverage=np.where(self._frozen_hours, 0, series.coverage))
        unseen_work = self._hours_of_unseen_work
        if unseen_work.any():
            last_work = max(series.last_work or 0, float(self.buckets.ends[unseen_work][-1]))
            # Any peak over the noise floor is work, and a low one does not pass for a measurement.
            series = replace(series, peak=np.where(unseen_work, NEARLY_QUIET, series.peak), last_work=last_work)
        return series

    @cached_property
    def _frozen_hours(self) -> Mask:
        """Whether an energy counter stood still. A live GPU uses energy even at rest."""
        frozen = np.full(len(self.buckets), False)
        for joules in self._of_its_devices(self.witnesses.joules):
            frozen |= np.diff(joules, prepend=np.nan) == 0
        return np.asarray(frozen & (self.buckets.hours >= LEAST_HOURS_APART) & (self.series.coverage > 0))

    @cached_property
    def _watts(self) -> Values:
        """The higher of the draw at each hour's end, and the hour's mean draw by the energy counter."""
        draws = [np.full(len(self.buckets), np.nan), *self._of_its_devices(self.witnesses.watts)]
        # Part of the first hour's energy is the previous holder's.
        was_there_before = np.pad(self.series.coverage > 0, (1, 0))[:-1] & (self.buckets.hours >= LEAST_HOURS_APART)
        for joules in self._of_its_devices(self.witnesses.joules):
            mean = np.diff(joules, prepend=np.nan) / (self.buckets.hours * HOUR)
            draws.append(np.where(was_there_before & (mean > 0) & (mean <= MOST_WATTS), mean, np.nan))
        return np.asarray(np.fmax.reduce(draws))

    @cached_property
    def _hours_of_unseen_work(self) -> Mask:
        """Whether the GPU drew too much for one at rest, in the hours since it last showed any real activity."""
        series = self.series
        if np.isnan(self._watts).all():
            return np.full(len(self.buckets), False)
        is_active_later = np.logical_or.accumulate((series.peak > NEARLY_QUIET)[::-1])[::-1]
        is_suspect = self._draws_too_much & ~is_active_later & (series.coverage > 0) & ~self._frozen_hours
        if series.memory_peak_mib is not None and series.memory_peak_mib <= NO_MEMORY_MIB:
            is_suspect &= self._watts > LEAST_SUSPECT_WATTS_WITH_NO_PROCESS
        return np.asarray(is_suspect & self._hours_that_power_speaks_for)

    @property
    def _hours_that_power_speaks_for(self) -> Mask:
        """A slice or a sharer has its whole GPU's power, which tells of it only while nothing there shows work."""
        hours = np.full(len(self.buckets), self.series.has_own_power)
        if self.witnesses.on_quiet_gpus.issuperset(self.series.devices):
            hours[-QUIET_HOURS:] = True
        return hours

    @property
    def _draws_too_much(self) -> Mask:
        watts = self._watts
        too_much = watts >= NEVER_AT_REST_WATTS
        if self.limit_watts:
            # A draw that is far over the model's usual limit only shows that the wrong limit was assumed.
            too_much |= (watts > most_watts_at_rest(self.limit_watts)) & (watts <= OVER_LIMIT * self.limit_watts)
        for cap in self._of_its_devices(self.witnesses.capped_at_watts):
            too_much |= watts >= AT_ITS_CAP * cap[-1]
        at_work = watts[(self.series.mean >= BUSY_HOUR_MEAN) & ~np.isnan(watts)]
        if len(at_work):
            rest = min(np.nanmin(watts), USUAL_SHARE_AT_REST * (self.limit_watts or np.inf))
            well_above_rest = max(ABOVE_REST_FACTOR * rest, rest + ABOVE_REST_WATTS)
            too_much |= watts >= max(SHARE_OF_BUSY_DRAW * float(np.median(at_work)), well_above_rest)
        return np.asarray(too_much)

    def _of_its_devices(self, by_device: Mapping[str, Values]) -> list[Values]:
        return [by_device[device] for device in self.series.devices if device in by_device]
