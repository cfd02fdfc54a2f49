"""gpuwaste scan"""

from datetime import UTC, datetime

from gpuwaste import wiring
from gpuwaste.output.formats import print_report
from gpuwaste.output.progress import progress_bar
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    scanner = wiring.scanner(settings, Secrets())
    with progress_bar() as progress:
        survey = scanner.scan(settings.at or datetime.now(UTC), progress)
    print_report(scanner.report(survey), settings.format)
