"""`gpuwaste scan`: shows who wastes which GPUs, and what it costs."""

from gpuwaste.output.progress import progress_bar
from gpuwaste.output.waste.report import print_report
from gpuwaste.wiring import App


def run(app: App) -> None:
    decide = app.decide  # first, so that a missing key is reported before the scan
    with progress_bar() as progress:
        scan_result = decide(app.scanner.scan(app.at, progress), ())
    print_report(app.scanner.report(scan_result), app.settings.format)
