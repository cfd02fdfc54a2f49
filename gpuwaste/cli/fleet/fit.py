"""`gpuwaste fit`: shows how many pods would fit now, and why jobs wait."""

from core.service.scan.fit import fit_without_metrics, what_fits
from core.sources.source import inventory_without_metrics
from gpuwaste.output.fleet.fit import print_fit
from gpuwaste.output.progress import progress_bar
from gpuwaste.wiring import App


def run(app: App) -> None:
    """Answers from a scan, or from the Kubernetes API alone if no Prometheus is set."""
    settings = app.settings
    held = app.holds_if_readable()
    if not settings.prometheus and app.has_api_access:
        from core.sources.objects.from_api import read_objects

        inventory = inventory_without_metrics(read_objects(app.api_server), settings, app.at.timestamp())
        answer = fit_without_metrics(inventory, settings, settings.gpus, held, "Pass --prometheus URL.")
    else:
        with progress_bar() as progress:
            answer = what_fits(app.scanner, settings, settings.gpus, app.at, held, progress)
    print_fit(answer, settings.format)
