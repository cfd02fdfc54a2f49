"""The GPU bill: what each day's GPU-hours went to, in lines that add up to the whole."""

from datetime import date, datetime

from core.model.base import Frozen
from core.model.waste.prices import Price


class BillLine(Frozen):
    """With no team it is unallocated time. What is neither active nor named here was between bursts."""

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
    """One UTC day, or the part of it that was asked about."""

    day: date
    observed_hours: float
    lines: tuple[BillLine, ...]
    prices: tuple[Price, ...]


class Quota(Frozen):
    """For a namespace that has none: the most that its pods have had at once, by resource."""

    namespace: str
    team: str
    peak: dict[str, int]

    @property
    def limits(self) -> str:
        return ", ".join(f"requests.{resource}: {most}" for resource, most in self.peak.items())


class Bill(Frozen):
    start: datetime
    end: datetime
    days: tuple[DayBill, ...]
    quotas: tuple[Quota, ...] = ()
    notes: tuple[str, ...] = ()
