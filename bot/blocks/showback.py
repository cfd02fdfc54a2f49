"""The answer to /gpuwaste showback."""

from bot.blocks import kit
from bot.blocks.kit import Block, Message
from core.fleet.showback import UNALLOCATED, Row, Showback, share
from core.model.words import dollars

MOST_ROWS = 15
MOST_QUOTAS = 8
# A chart has room for no more points, so a longer period is drawn two days to a bar.
MOST_BARS = 20


def showback(bill: Showback) -> Message:
    rows = [row for row in bill.rows if row.name != UNALLOCATED]
    lines = [_line(row, bill.by in ("pool", "model")) for row in rows[:MOST_ROWS]]
    if rest := rows[MOST_ROWS:]:
        lines.append(_money(sum(row.cost_usd for row in rest), f"{len(rest)} more"))
    lines += [
        _money(row.cost_usd, f"unallocated · {row.unallocated_gpu_hours:,.0f} GPU-hours")
        for row in bill.rows
        if row.name == UNALLOCATED
    ]
    quotas = [f"{quota.namespace}: {quota.limits}" for quota in bill.quotas[:MOST_QUOTAS]]
    return kit.message(
        bill.headline,
        [
            kit.header(bill.headline),
            kit.section(kit.plain(f"{bill.shares} {bill.causes}")) if bill.days else None,
            _chart(bill),
            kit.rich(kit.line(kit.words(f"By {bill.by}", "bold")), kit.bullets(lines)) if lines else None,
            kit.titled("With no GPU quota; one at the measured peak would be", quotas),
            kit.small_print(*bill.caveats, *bill.pricing),
        ],
    )


def _line(row: Row, has_own_gpus: bool) -> Block:
    of = f" of {row.available_gpu_hours:,.0f}" * has_own_gpus
    active = f", {share(row.active_of_allocated)} of them active" * bool(row.allocated_gpu_hours)
    return _money(row.cost_usd, f"{row.name} · {row.allocated_gpu_hours:,.0f}{of} GPU-hours allocated{active}")


def _money(usd: float, text: str) -> Block:
    return kit.line(kit.words(dollars(usd), "bold"), kit.words(f" · {text}"))


def _chart(bill: Showback) -> Block | None:
    each = 1 + (len(bill.days) > MOST_BARS)
    bars = [bill.days[n : n + each] for n in range(0, len(bill.days), each)]
    series = {
        name.capitalize(): [sum(getattr(day, f"{name}_gpu_hours") for day in days) for days in bars]
        for name in ("available", "allocated", "active")
    }
    title = "GPU-hours by day" if each == 1 else "GPU-hours, two days to a bar"
    return kit.bar_chart(title, [f"{days[0].day:%b} {days[0].day.day}" for days in bars], series) if bars else None
