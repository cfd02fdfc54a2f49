"""A report as JSON, CSV or Markdown. The fields named here are public, and are only ever added to."""

import csv
import json
import sys
from collections.abc import Iterator
from typing import Any

from core.model.waste.findings import Finding, Report
from core.model.words import code_span, dollars, markdown_text, number, printable, rounded
from gpuwaste.output import summary

COLUMNS = (
    "kind",
    "namespace",
    "name",
    "object_kind",
    "node_pool",
    "team",
    "user",
    "gpus",
    "gpu_model",
    "wasted_gpu_hours",
    "weekly_cost_usd",
    "weekly_rate_usd",
    "action",
)
DETAILS = ("allowed_actions", "refused_actions", "decided_by", "decision_note", "price", "evidence")


def print_report(report: Report, format_: str) -> None:
    if format_ == "json":
        print(json.dumps(_json(report), indent=2))
    elif format_ == "csv":
        csv.writer(sys.stdout).writerows([(*COLUMNS, "price_source", "evidence"), *map(_row, report.findings)])
        for caveat in summary.caveats(report):
            print(printable(caveat), file=sys.stderr)
    elif format_ == "markdown":
        print("\n\n".join(_markdown(report)))
    else:
        from gpuwaste.output.table import print_table

        print_table(report)


def _json(report: Report) -> dict[str, Any]:
    findings = [finding.model_dump(mode="json") for finding in report.findings]
    return {
        "headline": report.headline,
        **report.model_dump(mode="json", exclude={"findings"}),
        "findings": [{key: finding[key] for key in (*COLUMNS, *DETAILS)} for finding in findings],
    }


def _row(finding: Finding) -> list[object]:
    cells = [*(getattr(finding, column) for column in COLUMNS), finding.price.source, str(finding.evidence.summary)]
    return [as_text(cell) if isinstance(cell, str) else cell for cell in cells]


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _markdown(report: Report) -> Iterator[str]:
    yield f"## {report.headline}"
    yield from map(markdown_text, [*summary.introduction(report), *summary.caveats(report)])
    if report.findings:
        head = ["| Kind | Name | Team | Pool | GPUs | GPU-hours | Wasted | Evidence | Action |", "|---" * 9 + "|"]
        yield "\n".join([*head, *map(_markdown_row, report.findings)])
    for title, subjects in (("Kept", report.kept), ("Could not be judged", report.unjudged)):
        if subjects:
            yield f"### {title}"
            yield "\n".join(f"- {code_span(s.label)}: {markdown_text(str(s.reason))}" for s in subjects)


def _markdown_row(finding: Finding) -> str:
    names = (code_span(name) if name else "" for name in (finding.label, finding.team, finding.node_pool))
    figures = number(finding.gpus), number(rounded(finding.wasted_gpu_hours)), dollars(finding.weekly_cost_usd)
    cells = [finding.kind, *names, *figures, markdown_text(str(finding.evidence.summary)), code_span(finding.action)]
    return f"| {' | '.join(cells)} |"
