"""`gpuwaste explain`: says why a workload was or was not flagged."""

from core.model.base import replace
from core.model.remedies.kept import marked
from core.service.scan.explain import SeveralWorkloadsError, explain_workload
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.waste.explanation import print_explanation
from gpuwaste.output.waste.table import print_findings_of
from gpuwaste.wiring import App


def run(name: str, app: App) -> None:
    """Explains one workload. For a team, a pool or a node, it prints the findings there and the names to ask about."""
    holds = app.holds_if_readable()
    try:
        with progress_bar() as progress:
            explanation = explain_workload(app.scanner, name.strip(), app.at, progress)
    except SeveralWorkloadsError as several:
        with progress_bar() as progress:
            report = app.scanner.report(app.scanner.scan(app.at, progress))
        findings = marked(several.among(report.findings), holds)
        print_findings_of(several.name, replace(report, findings=findings), str(several))
    else:
        print_explanation(replace(explanation, findings=marked(explanation.findings, holds)))
