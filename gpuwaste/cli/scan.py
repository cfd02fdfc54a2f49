"""gpuwaste scan"""

from gpuwaste import wiring
from gpuwaste.output.formats import print_report
from gpuwaste.output.progress import progress_bar
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    secrets = Secrets()
    decide, scanner = wiring.decider(settings, secrets), wiring.scanner(settings, secrets)
    with progress_bar() as progress:
        scan_result = decide(scanner.scan(settings.at or wiring.NOW(), progress), ())
    print_report(scanner.report(scan_result), settings.format)
