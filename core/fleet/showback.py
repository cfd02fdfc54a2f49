"""The books, added up by team, namespace, pool or model. Every share names its denominator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta

from core.fleet.settings import Grouping
from core.model.base import Frozen
from core.model.fleet.bill import Bill, BillLine, Quota
from core.model.waste.prices import Price, priced_at
from core.model.words import count, dollars, duration, listing

UNALLOCATED = "(unallocated)"
# Less than this is a scrape that was late, and no gap.
NOTABLE_HOURS = 1


class Inactive(Frozen):
    abandoned: float
    stalled: float
    between_bursts: float
    kept: float
    unknown: float


class Sums(Frozen):
    available_gpu_hours: float
    """A team's and a namespace's are the whole fleet's."""
    allocated_gpu_hours: float
    active_gpu_hours: float
    unallocated_gpu_hours: float
    inactive_gpu_hours: Inactive
    allocated_of_available: float | None
    active_of_available: float | None
    active_of_allocated: float | None
    cost_usd: float


class Row(Sums):
    name: str


class DayRow(Sums):
    day: date


class Showback(Sums):
    start: datetime
    end: datetime
    by: Grouping
    rows: tuple[Row, ...]
    days: tuple[DayRow, ...]
    missing_days: tuple[date, ...]
    partial_days: tuple[date, ...]
    prices: tuple[Price, ...]
    quotas: tuple[Quota, ...]
    notes: tuple[str, ...]

    @property
    def period(self) -> str:
        if (self.start.day, self.start.time()) == (1, time()) and self.end - self.start <= timedelta(days=31):
            is_over = (self.end.day, self.end.time()) == (1, time())
            return f"{self.start:%B %Y}" + ("" if is_over else f", up to {self.end:%Y-%m-%d %H:%M} UTC")
        return f"the {duration((self.end - self.start) / timedelta(hours=1))} to {self.end:%Y-%m-%d %H:%M} UTC"

    @property
    def headline(self) -> str:
        return f"{dollars(self.cost_usd)} for {count(round(self.available_gpu_hours), 'GPU-hour')} in {self.period}"

    @property
    def shares(self) -> str:
        return (
            f"{share(self.allocated_of_available)} of the available GPU-hours were allocated. Kernels ran in "
            f"{share(self.active_of_available)} of the available, "
            f"which is {share(self.active_of_allocated)} of the allocated."
        )

    @property
    def causes(self) -> str:
        parts = [f"{hours:,.0f} {cause.replace('_', ' ')}" for cause, hours in self.inactive_gpu_hours if hours >= 0.5]
        return f"GPU-hours allocated but not active: {listing(parts, 5)}." if parts else ""

    @property
    def caveats(self) -> list[str]:
        gaps = {"Missing, and not counted": self.missing_days, "Counted only in part": self.partial_days}
        return [
            *(f"{what}: {listing(list(_stretches(days)), 31)}." for what, days in gaps.items() if days),
            *self.notes,
        ]

    @property
    def pricing(self) -> list[str]:
        return [priced_at(self.prices)] if self.prices else []


def share(part: float | None) -> str:
    return "-" if part is None else f"{part:.1%}".replace(".0%", "%")


def showback(books: Bill, by: Grouping) -> Showback:
    lines = [line for day in books.days for line in day.lines]
    fleet, groups = sum(line.gpu_hours for line in lines), defaultdict(list)
    for line in lines:
        groups[getattr(line, by) or UNALLOCATED].append(line)
    rows = [
        Row(name=name, **dict(add_up(own, fleet if by in ("team", "namespace") else None)))
        for name, own in groups.items()
    ]
    observed, asked = {day.day: day.observed_hours for day in books.days}, dict(hours_by_day(books.start, books.end))
    return Showback(
        **dict(add_up(lines)),
        start=books.start,
        end=books.end,
        by=by,
        rows=tuple(sorted(rows, key=lambda row: (row.name == UNALLOCATED, -row.cost_usd, row.name))),
        days=tuple(DayRow(day=day.day, **dict(add_up(day.lines))) for day in books.days),
        missing_days=tuple(day for day, hours in asked.items() if day not in observed and hours >= NOTABLE_HOURS),
        partial_days=tuple(day for day, hours in observed.items() if asked[day] - hours > NOTABLE_HOURS),
        prices=tuple(dict.fromkeys(price for day in books.days for price in day.prices)),
        quotas=books.quotas,
        notes=books.notes,
    )


def add_up(lines: Sequence[BillLine], available: float | None = None) -> Sums:
    def total(figure: str) -> float:
        return float(sum(getattr(line, figure) for line in lines))

    available = total("gpu_hours") if available is None else available
    allocated, active = sum(line.gpu_hours for line in lines if line.team), total("active")
    causes = {cause: total(cause) for cause in ("abandoned", "stalled", "kept", "unknown")}
    causes["between_bursts"] = max(0, allocated - active - sum(causes.values()))
    return Sums(
        available_gpu_hours=round(available, 2),
        allocated_gpu_hours=round(allocated, 2),
        active_gpu_hours=round(active, 2),
        unallocated_gpu_hours=round(sum(line.gpu_hours for line in lines if not line.team), 2),
        inactive_gpu_hours=Inactive(**{cause: round(hours, 2) for cause, hours in causes.items()}),
        allocated_of_available=round(allocated / available, 4) if available else None,
        active_of_available=round(active / available, 4) if available else None,
        active_of_allocated=round(active / allocated, 4) if allocated else None,
        cost_usd=round(total("usd"), 2),
    )


def bill(books: Bill, team: str) -> str | None:
    """One team's, in a sentence."""
    if not (lines := [line for day in books.days for line in day.lines if line.team == team]):
        return None
    sums, period = add_up(lines), duration(sum(day.observed_hours for day in books.days))
    return (
        f"Your GPU bill for the {period} to {books.end:%b} {books.end.day}: {dollars(sums.cost_usd)} for "
        f"{count(round(sums.allocated_gpu_hours), 'GPU-hour')} allocated, "
        f"{share(sums.active_of_allocated)} of them active."
    )


def hours_by_day(start: datetime, end: datetime) -> Iterator[tuple[date, float]]:
    while start < end:
        midnight = min(end, datetime.combine(start.date() + timedelta(days=1), time(), start.tzinfo))
        yield start.date(), (midnight - start) / timedelta(hours=1)
        start = midnight


def _stretches(days: Sequence[date]) -> Iterator[str]:
    firsts = [day for day in days if day - timedelta(days=1) not in days]
    lasts = [day for day in days if day + timedelta(days=1) not in days]
    return (f"{first}" if first == last else f"{first} to {last}" for first, last in zip(firsts, lasts, strict=True))
