"""Prints what looks like abuse or ill health.

Its JSON fields and CSV columns are public, and are only ever added to.
"""

import json
from collections.abc import Iterator
from typing import Any

from core.model.fleet.alerts import Alert
from core.model.waste.prices import priced_at
from core.model.words import dollars
from core.service.alerts.check import AlertReport
from gpuwaste.output.sheet import Grid, Part, Say, print_sheet
from gpuwaste.output.spreadsheet import print_csv

COLUMNS = (
    "kind",
    "audience",
    "namespace",
    "pod",
    "node",
    "node_pool",
    "team",
    "image",
    "service_account",
    "gpus",
    "since",
    "cost_usd",
    "summary",
)


def print_alerts(report: AlertReport, format_: str) -> None:
    alerts = list(map(_fields, report.alerts))
    if format_ == "json":
        print(json.dumps({"headline": report.headline, **report.model_dump(mode="json"), "alerts": alerts}, indent=2))
    elif format_ == "csv":
        print_csv(COLUMNS, alerts, report.notes)
    else:
        print_sheet(report.headline, _parts(report), format_)


def _fields(alert: Alert) -> dict[str, Any]:
    """Returns an alert's public fields."""
    fields = alert.model_dump(mode="json") | {"audience": "security" if alert.is_abuse else "platform"}
    return {name: fields[name] for name in (*COLUMNS, "price", "notes")}


def _parts(report: AlertReport) -> Iterator[Part]:
    """Yields the notes, and then a table for each kind of alert."""
    yield from (Say(note, "dim") for note in report.notes)
    for title in dict.fromkeys(alert.title for alert in report.alerts):
        alerts = [alert for alert in report.alerts if alert.title == title]
        headings = ["Pod", "Node", "Image", "Service account", ">Cost so far", "Evidence"]
        yield Grid(title, headings, list(map(_row, alerts)))
    if priced := [alert.price for alert in report.alerts if alert.cost_usd]:
        yield Say(priced_at(priced), "dim")


def _row(alert: Alert) -> list[str]:
    names = [alert.pod and alert.label, alert.node, alert.image, alert.service_account]
    cost = dollars(alert.cost_usd) if alert.since else "-"
    return [*(name or "-" for name in names), cost, " ".join([f"{alert.summary}.", *map(str, alert.notes)])]
