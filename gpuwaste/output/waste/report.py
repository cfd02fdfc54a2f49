"""Prints a scan's report in any format. The fields named here are public, and are only ever added to."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_core import to_json

from core.model.markdown import code_span, markdown_table, markdown_text
from core.model.remedies.decisions import Hold
from core.model.remedies.kept import keeping
from core.model.waste.findings import Finding, Report
from core.model.words import dollars, number, rounded
from gpuwaste.output.spreadsheet import print_csv
from gpuwaste.output.waste import summary
from gpuwaste.output.waste.table import print_table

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
# The fields that JSON has beside the columns.
DETAILS = ("allowed_actions", "refused_actions", "decided_by", "decision_note", "price", "evidence")


def print_report(report: Report, format_: str, holds: Mapping[str, Hold] | None = None) -> None:
    """Prints a report. `holds` has the standing Snoozes and Keeps, by workload key."""
    held = {key: str(keeping(hold)) for key, hold in (holds or {}).items()}
    if format_ == "json":
        print(to_json(_json(report, held), indent=2, ensure_ascii=True).decode())
    elif format_ == "csv":
        rows = [_csv_row(finding) | {"held": held.get(finding.key)} for finding in report.findings]
        print_csv((*COLUMNS, "price_source", "evidence", "held"), rows, summary.caveats(report))
    elif format_ == "markdown":
        print("\n\n".join(_markdown(report, held)))
    else:
        print_table(report)


def _json(report: Report, held: Mapping[str, str]) -> dict[str, Any]:
    """Returns the report with only the public fields of each finding."""
    findings = []
    for finding in report.findings:
        fields = finding.model_dump(mode="json", include={*COLUMNS, *DETAILS})
        findings.append({name: fields[name] for name in (*COLUMNS, *DETAILS)} | {"held": held.get(finding.key)})
    return {"headline": report.headline, **report.model_dump(mode="json", exclude={"findings"}), "findings": findings}


def _csv_row(finding: Finding) -> dict[str, object]:
    return dict(finding) | {"price_source": finding.price.source, "evidence": finding.evidence.summary}


def _markdown(report: Report, held: Mapping[str, str]) -> Iterator[str]:
    """Yields the report's paragraphs."""
    yield f"## {report.headline}"
    yield from map(markdown_text, [*summary.introduction(report), *summary.caveats(report)])
    if report.findings:
        headings = ["Kind", "Name", "Team", "Pool", "GPUs", "GPU-hours", "Wasted", "Evidence", "Action"]
        yield markdown_table(headings, map(_markdown_row, report.findings))
    if labels := {finding.key: finding.label for finding in report.findings if finding.key in held}:
        yield "### Snoozed or kept in Slack"
        yield "\n".join(f"- {code_span(label)}: {code_span(held[key])}" for key, label in labels.items())
    for title, subjects in (("Kept", report.kept), ("Could not be judged", report.unjudged)):
        if subjects:
            yield f"### {title}"
            yield "\n".join(f"- {code_span(one.label)}: {markdown_text(str(one.reason))}" for one in subjects)


def _markdown_row(finding: Finding) -> list[str]:
    names = [code_span(name) if name else "" for name in (finding.label, finding.team, finding.node_pool)]
    figures = [number(finding.gpus), number(rounded(finding.wasted_gpu_hours)), dollars(finding.weekly_cost_usd)]
    return [finding.kind, *names, *figures, markdown_text(str(finding.evidence.summary)), code_span(finding.action)]
