"""Prints the GPU bill. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from core.fleet.showback import Inactive, Showback, Sums
from core.model.fleet.bill import Quota
from core.model.words import dollars, number, percent, rounded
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
    named: list[tuple[str, Sums]] = [(row.name, row) for row in bill.rows]
    named.append(("Total", bill))
    yield _hours_table(bill, named)
    yield _inactive_table(bill, named)
    yield _chart(bill)
    if bill.quotas:
        text = yaml.safe_dump_all(
            map(_manifest, bill.quotas), default_flow_style=None, sort_keys=False, explicit_start=True, width=200
        )
        yield Snippet("These namespaces have no GPU quota. At the measured peak, one would be:", text.rstrip())
        yield Say("A quota counts waiting pods too, and refuses those that would exceed it.", "dim")


def _inactive_table(bill: Showback, named: Sequence[tuple[str, Sums]]) -> Grid:
    """Returns the GPU-hours that were allocated but not active, by cause."""
    causes = [f">{cause.replace('_', ' ').capitalize()}" for cause in Inactive.model_fields]
    rows = []
    for name, sums in named:
        if sums.allocated_gpu_hours:
            rows.append([name, *(_hours(hours) for _, hours in sums.inactive_gpu_hours)])
    return Grid("GPU-hours allocated but not active", [bill.by.capitalize(), *causes], rows)


def _hours_table(bill: Showback, named: Sequence[tuple[str, Sums]]) -> Grid:
    """Returns each row's cost and GPU-hours. A team has no GPUs of its own, so its shares are of the whole fleet."""
    first = "available" if bill.by in ("pool", "model") else "unallocated"
    headings = [">Cost", f">{first.capitalize()}", ">Allocated", ">of avail.", ">Active", ">of alloc."]
    rows = [
        [
            name,
            dollars(sums.cost_usd),
            _hours(getattr(sums, f"{first}_gpu_hours")),
            _hours(sums.allocated_gpu_hours),
            percent(sums.allocated_of_available or None, 1),
            _hours(sums.active_gpu_hours),
            percent(sums.active_of_allocated, 1),
        ]
        for name, sums in named
    ]
    return Grid(f"GPU-hours by {bill.by}", [bill.by.capitalize(), *headings], rows)


def _chart(bill: Showback) -> Grid:
    """Returns a bar for each day, split into active, allocated and unallocated GPU-hours."""
    scale = BAR_WIDTH / max(day.available_gpu_hours or 1 for day in bill.days)
    rows = []
    for day in bill.days:
        hours = day.active_gpu_hours, day.allocated_gpu_hours, day.available_gpu_hours
        active, allocated, available = (round(n * scale) for n in hours)
        bar = (ACTIVE * active).ljust(allocated, ALLOCATED).ljust(available, UNALLOCATED)
        rows.append([f"{day.day:%b %d}", bar, *map(_hours, hours), dollars(day.cost_usd)])
    legend = f"{ACTIVE} active {ALLOCATED} allocated {UNALLOCATED} unallocated"
    return Grid("GPU-hours by day", ["UTC", legend, ">Active", ">Alloc.", ">Avail.", ">Cost"], rows)


def _hours(hours: float) -> str:
    return number(rounded(hours)) if hours else "-"


def _manifest(quota: Quota) -> dict[str, Any]:
    """Returns a suggested quota as a ResourceQuota."""
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "gpus", "namespace": quota.namespace},
        "spec": {"hard": {f"requests.{resource}": str(most) for resource, most in quota.peak.items()}},
    }
