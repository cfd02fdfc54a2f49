"""The answer to /gpuwaste showback."""

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.showback import UNALLOCATED, Row, Showback
from core.model.words import adding_up, dollar_rows, gpu_hours, percent

MOST_ROWS = 15
MOST_QUOTAS = 8
# A chart has room for no more points, so a longer period is drawn two days to a bar.
MOST_BARS = 20


def showback(bill: Showback) -> Message:
    """Returns the bill: its shares, a chart of its days, its costliest rows, and any quotas to suggest."""
    lines = _lines(bill)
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


def _lines(bill: Showback) -> list[Block]:
    """Returns the costliest rows, one for the rest, and one for what was unallocated. Their dollars add up."""
    rows = [row for row in bill.rows if row.name != UNALLOCATED]
    hours = adding_up([row.allocated_gpu_hours for row in rows])
    # A pool or a model has GPUs of its own, unless this is only one team's part of it.
    has_own_gpus = bill.by in ("pool", "model") and bool(bill.unallocated_gpu_hours or not bill.whose)
    costs = {
        _words(row, whole, has_own_gpus): row.cost_usd for row, whole in zip(rows[:MOST_ROWS], hours, strict=False)
    }
    if rest := rows[MOST_ROWS:]:
        costs[f"{len(rest)} more"] = sum(row.cost_usd for row in rest)
    for row in bill.rows:
        if row.name == UNALLOCATED:
            costs[f"unallocated · {gpu_hours(row.unallocated_gpu_hours)}"] = row.cost_usd
    shown = zip(dollar_rows(list(costs.values())), costs, strict=True)
    return [kit.line(kit.words(usd, "bold"), kit.words(f" · {text}")) for usd, text in shown]


def _words(row: Row, allocated_hours: int, has_own_gpus: bool) -> str:
    allocated = gpu_hours(allocated_hours)
    if has_own_gpus:
        allocated = f"{allocated_hours:,} of {gpu_hours(row.available_gpu_hours)}"
    active = f", {percent(row.active_of_allocated, 1)} of them active" if row.allocated_gpu_hours else ""
    return f"{row.name} · {allocated} allocated{active}"


def _chart(bill: Showback) -> Block | None:
    if not bill.days:
        return None
    days_a_bar = 2 if len(bill.days) > MOST_BARS else 1
    bars = [bill.days[first : first + days_a_bar] for first in range(0, len(bill.days), days_a_bar)]
    # Slack colours a series by its position, so these are in the same order as on a card.
    series = {
        "Allocated": [sum(day.allocated_gpu_hours for day in days) for days in bars],
        "Active": [sum(day.active_gpu_hours for day in days) for days in bars],
        "Unallocated": [sum(day.unallocated_gpu_hours for day in days) for days in bars],
    }
    title = "GPU-hours by day" if days_a_bar == 1 else "GPU-hours, two days to a bar"
    return kit.bar_chart(title, [f"{days[0].day:%b} {days[0].day.day}" for days in bars], series)
