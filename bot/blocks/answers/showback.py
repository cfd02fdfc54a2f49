"""The answer to /gpuwaste showback."""

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.showback import UNALLOCATED, Row, Showback
from core.model.words import dollars, gpu_hours, number, percent, rounded

MOST_ROWS = 15
MOST_QUOTAS = 8
# A chart has room for no more points, so a longer period is drawn two days to a bar.
MOST_BARS = 20


def showback(bill: Showback) -> Message:
    """Returns the bill: its shares, a chart of its days, its costliest rows, and any quotas to suggest."""
    rows = [row for row in bill.rows if row.name != UNALLOCATED]
    lines = [_line(row, bill.by in ("pool", "model")) for row in rows[:MOST_ROWS]]
    if rest := rows[MOST_ROWS:]:
        lines.append(_money(sum(row.cost_usd for row in rest), f"{len(rest)} more"))
    for row in bill.rows:
        if row.name == UNALLOCATED:
            lines.append(_money(row.cost_usd, f"unallocated · {gpu_hours(row.unallocated_gpu_hours)}"))
    quotas = [f"{quota.namespace}: {quota.limits}" for quota in bill.quotas]
    return kit.message(
        bill.headline,
        [
            kit.header(bill.headline),
            kit.section(kit.plain(f"{bill.shares} {bill.causes}")) if bill.days else None,
            _chart(bill),
            kit.titled(f"By {bill.by}", lines),
            kit.titled("Missing GPU quotas, at the measured peak", quotas, MOST_QUOTAS),
            kit.small_print(*bill.caveats, *bill.pricing),
        ],
    )


def _line(row: Row, has_own_gpus: bool) -> Block:
    """Returns one row of the bill.

    A pool or a model has GPUs of its own, so its line also says how many were available.
    """
    allocated = gpu_hours(row.allocated_gpu_hours)
    if has_own_gpus:
        allocated = f"{number(rounded(row.allocated_gpu_hours))} of {gpu_hours(row.available_gpu_hours)}"
    active = f", {percent(row.active_of_allocated, 1)} of them active" if row.allocated_gpu_hours else ""
    return _money(row.cost_usd, f"{row.name} · {allocated} allocated{active}")


def _money(usd: float, text: str) -> Block:
    return kit.line(kit.words(dollars(usd), "bold"), kit.words(f" · {text}"))


def _chart(bill: Showback) -> Block | None:
    if not bill.days:
        return None
    days_a_bar = 2 if len(bill.days) > MOST_BARS else 1
    bars = [bill.days[first : first + days_a_bar] for first in range(0, len(bill.days), days_a_bar)]
    series = {
        "Available": [sum(day.available_gpu_hours for day in days) for days in bars],
        "Allocated": [sum(day.allocated_gpu_hours for day in days) for days in bars],
        "Active": [sum(day.active_gpu_hours for day in days) for days in bars],
    }
    title = "GPU-hours by day" if days_a_bar == 1 else "GPU-hours, two days to a bar"
    return kit.bar_chart(title, [f"{days[0].day:%b} {days[0].day.day}" for days in bars], series)
