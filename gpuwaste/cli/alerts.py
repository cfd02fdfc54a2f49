"""gpuwaste alerts"""

from core.service.alerts.check import check
from gpuwaste import wiring
from gpuwaste.output.alerts import print_alerts
from gpuwaste.settings import Secrets, Settings


def run(settings: Settings) -> None:
    print_alerts(check(wiring.scanner(settings, Secrets()), settings, settings.at or wiring.NOW()), settings.format)
