"""gpuwaste fit"""

from core.service.scan.fit import what_fits, without_metrics
from core.sources.source import inventory_without_metrics
from gpuwaste import wiring
from gpuwaste.cli.holds import read_holds
from gpuwaste.output.fit import print_fit
from gpuwaste.output.progress import progress_bar
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    secrets, at = Secrets(), settings.at or wiring.NOW()
    held = read_holds(settings, secrets)
    if not settings.prometheus and wiring.has_api_access(settings):
        from core.sources.objects.from_api import read_objects

        inventory = inventory_without_metrics(read_objects(wiring.api_server(settings)), settings, at.timestamp())
        answer = without_metrics(inventory, settings, settings.gpus, held, "Pass --prometheus URL.")
    else:
        scanner = wiring.scanner(settings, secrets)
        with progress_bar() as progress:
            answer = what_fits(scanner, settings, settings.gpus, at, held, progress)
    print_fit(answer, settings.format)
