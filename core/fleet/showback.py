"""Adds the bill up by team, namespace, pool or model. Every share names its denominator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta

from pydantic import Field

from core.fleet.settings import Grouping
from core.model.base import Frozen
from core.model.fleet.bill import Bill, BillLine, Quota
from core.model.reasons import Reason
from core.model.waste.prices import Price, priced_at
from core.model.words import adding_up, count, dollars, duration, listing, moment

UNALLOCATED = "(unallocated)"
# Less than this is a scrape that was late, and no gap.
NOTABLE_HOURS = 1
# How each cause of inactivity reads. The cards say "idle" for what the JSON calls abandoned.
CAUSES = {
    "abandoned": "idle",
    "stalled": "stalled",
    "between_bursts": "between bursts",
    "kept": "kept",
    "unknown": "unknown",
}


class Inactive(Frozen):
    """The GPU-hours that were allocated but not active, by cause."""

    abandoned: float
    stalled: float
    between_bursts: float
    kept: float
    unknown: float


class Sums(Frozen):
    """The totals of some lines of the bill. A share is None where its denominator is zero."""

    available_gpu_hours: float
    """All GPU-hours that there were. For a team or a namespace, these are the whole fleet's."""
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
    """The answer of `gpuwaste showback`: the fleet's totals, with a row for each group and each day."""

    start: datetime
    end: datetime
    by: Grouping
    rows: tuple[Row, ...]
    days: tuple[DayRow, ...]
    missing_days: tuple[date, ...]
    partial_days: tuple[date, ...]
    prices: tuple[Price, ...]
    quotas: tuple[Quota, ...]
    notes: tuple[Reason, ...]
    whose: str = Field(default="", exclude=True)
    """The team, namespace, pool or model that this is the part of, if it is not the whole bill."""

    @property
    def period(self) -> str:
        """The period in words, as a month's name where it starts with one."""
        if _starts_a_month(self.start) and self.end - self.start <= timedelta(days=31):
            month = f"{self.start:%B %Y}"
            return month if _starts_a_month(self.end) else f"{month}, up to {moment(self.end)}"
        return f"the {duration((self.end - self.start) / timedelta(hours=1))} to {moment(self.end)}"

    @property
    def headline(self) -> str:
        if not self.days:
            return f"No data for {self.period}"
        period = self.period
        if self.missing_days:
            period = f"only {len(self.days)} of the {len(self.days) + len(self.missing_days)} days of {period}"
        elif self.partial_days:
            period = f"only part of {period}"
        whose = f"{self.whose}: " if self.whose else ""
        return f"{whose}{dollars(self.cost_usd)} for {count(round(self.available_gpu_hours), 'GPU-hour')} in {period}"

    @property
    def shares(self) -> str:
        if not self.allocated_gpu_hours:
            return "None of these GPU-hours were allocated."
        if self.whose and not self.unallocated_gpu_hours:
            return f"Kernels ran in {share(self.active_of_allocated)} of the allocated GPU-hours."
        return (
            f"{share(self.allocated_of_available)} of the available GPU-hours were allocated. Kernels ran in "
            f"{share(self.active_of_available)} of the available, "
            f"which is {share(self.active_of_allocated)} of the allocated."
        )

    @property
    def causes(self) -> str:
        """A sentence on why allocated GPUs were not active."""
        hours = adding_up([getattr(self.inactive_gpu_hours, cause) for cause in CAUSES])
        parts = [f"{whole:,} {cause}" for cause, whole in zip(CAUSES.values(), hours, strict=True) if whole]
        return f"GPU-hours allocated but not active: {listing(parts, 5)}." if parts else ""

    @property
    def caveats(self) -> list[str]:
        """Sentences on what the figures leave out."""
        sentences = []
        if self.missing_days:
            sentences.append(f"Missing, and not counted: {listing(_stretches(self.missing_days), 31)}.")
        if self.partial_days:
            sentences.append(f"Counted only in part: {listing(_stretches(self.partial_days), 31)}.")
        return [*sentences, *map(str, self.notes)]

    @property
    def pricing(self) -> list[str]:
        return [priced_at(self.prices)] if self.prices else []


def share(part: float | None) -> str:
    """Writes a share as a percentage with one decimal at most."""
    return "-" if part is None else f"{part:.1%}".replace(".0%", "%")


def showback(bill: Bill, by: Grouping) -> Showback:
    """Adds a bill up, with a row for each team, namespace, pool or model, the costliest first."""
    lines = [line for day in bill.days for line in day.lines]
    groups = defaultdict(list)
    for line in lines:
        groups[getattr(line, by) or UNALLOCATED].append(line)

    # A pool or a model has GPU-hours of its own. A team or a namespace could have had any of the fleet's.
    available = sum(line.gpu_hours for line in lines) if by in ("team", "namespace") else None
    rows = [Row(name=name, **dict(add_up(own_lines, available))) for name, own_lines in groups.items()]
    rows.sort(key=lambda row: (row.name == UNALLOCATED, -row.cost_usd, row.name))

    observed = {day.day: day.observed_hours for day in bill.days}
    asked = dict(hours_by_day(bill.start, bill.end))
    return Showback(
        **dict(add_up(lines)),
        start=bill.start,
        end=bill.end,
        by=by,
        rows=tuple(rows),
        days=tuple(DayRow(day=day.day, **dict(add_up(day.lines))) for day in bill.days),
        missing_days=tuple(day for day, hours in asked.items() if day not in observed and hours >= NOTABLE_HOURS),
        partial_days=tuple(day for day, hours in observed.items() if asked[day] - hours > NOTABLE_HOURS),
        prices=tuple(dict.fromkeys(price for day in bill.days for price in day.prices)),
        quotas=bill.quotas,
        notes=bill.notes,
    )


def add_up(lines: Sequence[BillLine], available: float | None = None) -> Sums:
    """Totals some lines. Unless `available` is given, their own GPU-hours are all that there were."""

    def total(figure: str) -> float:
        return float(sum(getattr(line, figure) for line in lines))

    available = total("gpu_hours") if available is None else available
    allocated = sum(line.gpu_hours for line in lines if line.team)
    active = total("active")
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


def team_bill_sentence(bill: Bill, team: str) -> str | None:
    """Sums one team's bill up in a sentence for its card. Returns None if the team had no GPUs."""
    lines = [line for day in bill.days for line in day.lines if line.team == team]
    if not lines:
        return None
    sums = add_up(lines)
    period = duration(sum(day.observed_hours for day in bill.days))
    return (
        f"Your GPU bill for the {period} to {bill.end:%b} {bill.end.day}: {dollars(sums.cost_usd)} for "
        f"{count(round(sums.allocated_gpu_hours), 'GPU-hour')} allocated, "
        f"{share(sums.active_of_allocated)} of them active."
    )


def hours_by_day(start: datetime, end: datetime) -> Iterator[tuple[date, float]]:
    """Yields each day that a period touches, with how many of its hours lie in the period."""
    while start < end:
        midnight = min(end, datetime.combine(start.date() + timedelta(days=1), time(), start.tzinfo))
        yield start.date(), (midnight - start) / timedelta(hours=1)
        start = midnight


def _starts_a_month(at: datetime) -> bool:
    return at.day == 1 and at.time() == time()


def _stretches(days: Sequence[date]) -> list[str]:
    """Writes days in order, with each unbroken run of them as "first to last"."""
    firsts = [day for day in days if day - timedelta(days=1) not in days]
    lasts = [day for day in days if day + timedelta(days=1) not in days]
    return [f"{first}" if first == last else f"{first} to {last}" for first, last in zip(firsts, lasts, strict=True)]
