"""Prints the GPU bill. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from core.fleet.showback import CAUSES, Inactive, Showback, Sums
from core.model.fleet.bill import Quota
from core.model.words import adding_up, dollar_rows, dollars, percent
from gpuwaste.output.sheet import Grid, Part, Say, Snippet, print_sheet
from gpuwaste.output.spreadsheet import print_csv

BAR_WIDTH = 30
ACTIVE = "█"
ALLOCATED = "▒"
UNALLOCATED = "·"
FIGURES = [name for name in Sums.model_fields if name != "inactive_gpu_hours"]


def print_showback(bill: Showback, format_: str) -> None:
    if format_ == "json":
        quotas = [quota.model_dump() | {"manifest": _manifest(quota)} for quota in bill.quotas]
        print(json.dumps({"headline": bill.headline, **bill.model_dump(mode="json"), "quotas": quotas}, indent=2))
    elif format_ == "csv":
        causes = [f"{cause}_gpu_hours" for cause in Inactive.model_fields]
        rows = []
        for row in bill.rows:
            inactive = {f"{cause}_gpu_hours": hours for cause, hours in row.inactive_gpu_hours}
            rows.append({**dict(row), bill.by: row.name, **inactive})
        print_csv([bill.by, *FIGURES, *causes], rows, [*bill.caveats, *bill.pricing])
    else:
        print_sheet(bill.headline, _parts(bill), format_)


def _parts(bill: Showback) -> Iterator[Part]:
    """Yields the caveats, the tables of hours, the chart of days, and any quotas to suggest."""
    if bill.days:
        yield from (Say(sentence, "dim") for sentence in [bill.shares, *bill.pricing])
    yield from (Say(caveat, "yellow") for caveat in bill.caveats)
    if not bill.days:
        return
    yield _hours_table(bill)
    yield _inactive_table(bill)
    yield _chart(bill)
    if bill.quotas:
        text = yaml.safe_dump_all(
            map(_manifest, bill.quotas), default_flow_style=None, sort_keys=False, explicit_start=True, width=200
        )
        yield Snippet("These namespaces have no GPU quota. At the measured peak, one would be:", text.rstrip())
        yield Say("A quota counts waiting pods too, and refuses those that would exceed it.", "dim")


def _inactive_table(bill: Showback) -> Grid:
    """Returns the GPU-hours that were allocated but not active, by cause."""
    rows = [row for row in bill.rows if row.allocated_gpu_hours]
    columns = [_hours_and_total([getattr(row.inactive_gpu_hours, cause) for row in rows]) for cause in CAUSES]
    names = [*(row.name for row in rows), "Total"]
    headings = [bill.by.capitalize(), *(f">{cause.capitalize()}" for cause in CAUSES.values())]
    return Grid("GPU-hours allocated but not active", headings, list(map(list, zip(names, *columns, strict=True))))


def _hours_table(bill: Showback) -> Grid:
    """Returns each row's cost and GPU-hours. A team has no GPUs of its own, so its shares are of the whole fleet."""
    first = "available" if bill.by in ("pool", "model") else "unallocated"
    rows = bill.rows
    with_total: list[Sums] = [*rows, bill]
    columns = {
        bill.by.capitalize(): [*(row.name for row in rows), "Total"],
        ">Cost": [*dollar_rows([row.cost_usd for row in rows]), dollars(bill.cost_usd)],
        f">{first.capitalize()}": _hours_and_total([getattr(row, f"{first}_gpu_hours") for row in rows]),
        ">Allocated": _hours_and_total([row.allocated_gpu_hours for row in rows]),
        ">of avail.": [percent(sums.allocated_of_available or None, 1) for sums in with_total],
        ">Active": _hours_and_total([row.active_gpu_hours for row in rows]),
        ">of alloc.": [percent(sums.active_of_allocated, 1) for sums in with_total],
    }
    return Grid(f"GPU-hours by {bill.by}", list(columns), list(map(list, zip(*columns.values(), strict=True))))


def _chart(bill: Showback) -> Grid:
    """Returns a bar for each day, split into active, allocated and unallocated GPU-hours."""
    scale = BAR_WIDTH / max(day.available_gpu_hours or 1 for day in bill.days)
    hours = [(day.active_gpu_hours, day.allocated_gpu_hours, day.available_gpu_hours) for day in bill.days]
    bars = []
    for figures in hours:
        active, allocated, available = (round(n * scale) for n in figures)
        bars.append((ACTIVE * active).ljust(allocated, ALLOCATED).ljust(available, UNALLOCATED))
    columns = [
        [f"{day.day:%b %d}" for day in bill.days],
        bars,
        *(_hours_and_total(column)[:-1] for column in zip(*hours, strict=True)),
        dollar_rows([day.cost_usd for day in bill.days]),
    ]
    legend = f"{ACTIVE} active {ALLOCATED} allocated {UNALLOCATED} unallocated"
    headings = ["UTC", legend, ">Active", ">Alloc.", ">Avail.", ">Cost"]
    return Grid("GPU-hours by day", headings, list(map(list, zip(*columns, strict=True))))


def _hours_and_total(hours: Sequence[float]) -> list[str]:
    """Writes a column of whole GPU-hours, and below it the total that they add up to."""
    wholes = adding_up(hours)
    exact = [*hours, sum(hours)]
    return [f"{whole:,}" if some else "-" for whole, some in zip([*wholes, sum(wholes)], exact, strict=True)]


def _manifest(quota: Quota) -> dict[str, Any]:
    """Returns a suggested quota as a ResourceQuota."""
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "gpus", "namespace": quota.namespace},
        "spec": {"hard": {f"requests.{resource}": str(most) for resource, most in quota.peak.items()}},
    }
