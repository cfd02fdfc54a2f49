"""The audit trail, oldest first. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
import sys
from collections.abc import Sequence

from core.model.remedies.decisions import AuditEvent
from core.model.words import gpu_hours, listing
from gpuwaste.output.sheet import Grid, print_csv, print_sheet
from gpuwaste.settings import Settings


def print_trail(deeds: Sequence[AuditEvent], settings: Settings) -> None:
    entries = [deed.model_dump(mode="json") for deed in deeds]
    if settings.format == "json":
        print(json.dumps({"decisions": entries}, indent=2))
    elif settings.format == "csv":
        rows = (entry | {name: "; ".join(entry[name]) for name in ("workloads", "teams")} for entry in entries)
        print_csv(list(AuditEvent.model_fields), rows)
    elif not deeds:
        print(f"Nothing has been decided in the cluster {settings.cluster}.", file=sys.stderr)
    else:
        grid = Grid("", ("When (UTC)", "Who", "What", "About"), list(map(_row, deeds)))
        print_sheet(f"Decisions in the cluster {settings.cluster}", [grid], settings.format)


def _row(deed: AuditEvent) -> list[str]:
    until = f"until {deed.until:%Y-%m-%d}" if deed.until else None
    freed = None if deed.freed_gpu_hours is None else f"freed {gpu_hours(deed.freed_gpu_hours)}"
    about = [deed.title or listing(deed.workloads), until, deed.why or freed or deed.pull_url]
    return [f"{deed.at:%Y-%m-%d %H:%M}", deed.who_name or "", deed.what, " · ".join(filter(None, about))]
