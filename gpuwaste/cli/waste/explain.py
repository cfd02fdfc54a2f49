"""`gpuwaste explain`: says why a workload was or was not flagged."""

from core.model.base import replace
from core.model.remedies.kept import marked
from core.service.scan.explain import explain_workload
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.waste.explanation import print_explanation
from gpuwaste.wiring import App


def run(name: str, app: App) -> None:
    with progress_bar() as progress:
        explanation = explain_workload(app.scanner, name.strip(), app.at, progress)
    print_explanation(replace(explanation, findings=marked(explanation.findings, app.holds_if_readable())))
