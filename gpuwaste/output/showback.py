"""The GPU bill. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from core.fleet.showback import Inactive, Showback, Sums
from core.model.fleet.bill import Quota
from core.model.words import dollars, number, percent, rounded
from gpuwaste.output.sheet import Grid, Part, Say, Snippet, print_csv, print_sheet

BAR_WIDTH = 30
ACTIVE, ALLOCATED, UNALLOCATED = "█▒·"
FIGURES = [name for name in Sums.model_fields if name != "inactive_gpu_hours"]


def print_showback(bill: Showback, format_: str) -> None:
    if format_ == "json":
        quotas = [quota.model_dump() | {"manifest": _manifest(quota)} for quota in bill.quotas]
        print(json.dumps({"headline": bill.headline, **bill.model_dump(mode="json"), "quotas": quotas}, indent=2))
    elif format_ == "csv":
        causes = {f"{cause}_gpu_hours": cause for cause in Inactive.model_fields}
        rows = (
            dict(row)
            | {bill.by: row.name}
            | {column: getattr(row.inactive_gpu_hours, c) for column, c in causes.items()}
            for row in bill.rows
        )
        print_csv([bill.by, *FIGURES, *causes], rows, [*bill.caveats, *bill.pricing])
    else:
        print_sheet(bill.headline, _parts(bill), format_)


def _parts(bill: Showback) -> Iterator[Part]:
    yield from (Say(sentence, "dim") for sentence in ([bill.shares, *bill.pricing] if bill.days else ()))
    yield from (Say(caveat, "yellow") for caveat in bill.caveats)
    if not bill.days:
        return
    named: list[tuple[str, Sums]] = [*((row.name, row) for row in bill.rows), ("Total", bill)]
    yield _measures(bill, named)
    causes = [f">{cause.replace('_', ' ').capitalize()}" for cause in Inactive.model_fields]
    rows = [
        [name, *(_hours(n) for _, n in sums.inactive_gpu_hours)] for name, sums in named if sums.allocated_gpu_hours
    ]
    yield Grid("GPU-hours allocated but not active", [bill.by.capitalize(), *causes], rows)
    yield _chart(bill)
    if bill.quotas:
        text = yaml.safe_dump_all(
            map(_manifest, bill.quotas), default_flow_style=None, sort_keys=False, explicit_start=True, width=200
        )
        yield Snippet("These namespaces have no GPU quota. At the measured peak, one would be:", text.rstrip())
        yield Say("A quota counts waiting pods too, and refuses those that would exceed it.", "dim")


def _measures(bill: Showback, named: Sequence[tuple[str, Sums]]) -> Grid:
    """A team has no GPUs of its own, so its denominator is the fleet's."""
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
    return {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "gpus", "namespace": quota.namespace},
        "spec": {"hard": {f"requests.{resource}": str(most) for resource, most in quota.peak.items()}},
    }
