"""`gpuwaste alerts`: checks the GPUs once for abuse and ill health."""

from core.service.alerts.check import check_alerts
from gpuwaste.output.fleet.alerts import print_alerts
from gpuwaste.wiring import App


def run(app: App) -> None:
    print_alerts(check_alerts(app.source, app.settings, app.settings, app.at), app.settings.format)
