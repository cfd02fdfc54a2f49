"""The GPU bill: what each day's GPU-hours went to, in lines that add up to the whole."""

from datetime import date, datetime

from core.model.base import Frozen
from core.model.reasons import Reason
from core.model.waste.prices import Price


class BillLine(Frozen):
    """The GPU-hours of one team and namespace on one pool and model. A line with no team is unallocated time.

    The fields after `usd` are parts of `gpu_hours`. Allocated time that is in none of them was between bursts of work.
    """

    team: str | None
    namespace: str | None
    pool: str
    model: str
    gpu_hours: float
    usd: float
    active: float = 0
    abandoned: float = 0
    stalled: float = 0
    kept: float = 0
    unknown: float = 0


class DayBill(Frozen):
    """The bill for one UTC day, or for the part of it that was asked about."""

    day: date
    observed_hours: float
    lines: tuple[BillLine, ...]
    prices: tuple[Price, ...]


class Quota(Frozen):
    """A suggested ResourceQuota for a namespace that has none."""

    namespace: str
    team: str
    peak: dict[str, int]
    """The most GPUs that its pods have had at once, by resource."""

    @property
    def limits(self) -> str:
        """The entries for the quota's `hard` field, on one line."""
        return ", ".join(f"requests.{resource}: {most}" for resource, most in self.peak.items())


class Bill(Frozen):
    """The bill for a period, day by day."""

    start: datetime
    end: datetime
    days: tuple[DayBill, ...]
    quotas: tuple[Quota, ...] = ()
    notes: tuple[Reason, ...] = ()
