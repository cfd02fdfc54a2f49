"""Prints the audit trail. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
import sys
from collections.abc import Sequence

from core.model.remedies.decisions import AuditEvent
from core.model.words import gpu_hours, listing
from gpuwaste.output.sheet import Grid, print_sheet
from gpuwaste.output.spreadsheet import print_csv


def print_trail(events: Sequence[AuditEvent], cluster: str, format_: str) -> None:
    entries = [event.model_dump(mode="json") for event in events]
    if format_ == "json":
        print(json.dumps({"decisions": entries}, indent=2))
    elif format_ == "csv":
        for entry in entries:
            entry["workloads"] = "; ".join(entry["workloads"])
            entry["teams"] = "; ".join(entry["teams"])
        print_csv(list(AuditEvent.model_fields), entries)
    elif not events:
        print(f"Nothing has been decided in the cluster {cluster}.", file=sys.stderr)
    else:
        grid = Grid("", ("When (UTC)", "Who", "What", "About"), list(map(_row, events)))
        print_sheet(f"Decisions in the cluster {cluster}", [grid], format_)


def _row(event: AuditEvent) -> list[str]:
    until = f"until {event.until:%Y-%m-%d}" if event.until else None
    freed = None if event.freed_gpu_hours is None else f"freed {gpu_hours(event.freed_gpu_hours)}"
    about = [event.title or listing(event.workloads), until, event.why or freed or event.pull_url]
    return [f"{event.at:%Y-%m-%d %H:%M}", event.who_name or "", event.what, " · ".join(filter(None, about))]
