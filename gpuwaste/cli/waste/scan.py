"""`gpuwaste scan`: shows who wastes which GPUs, and what it costs."""

from core.model.base import replace
from core.model.remedies.kept import marked
from gpuwaste.output.progress import progress_bar
from gpuwaste.output.waste.report import print_report
from gpuwaste.wiring import App


def run(app: App) -> None:
    decide = app.decide  # first, so that a missing key is reported before the scan
    with progress_bar() as progress:
        scan_result = app.scanner.scan(app.at, progress)
        holds = app.holds_if_readable()
        scan_result = decide(scan_result, holds)
    report = app.scanner.report(scan_result)
    print_report(replace(report, findings=marked(report.findings, holds)), app.settings.format, holds)
