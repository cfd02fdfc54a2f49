"""`gpuwaste serve --dry-run`: scans every hour, prints the cards and diffs that are due, and sends nothing."""

from contextlib import ExitStack

import structlog

from bot.worker import SCAN_EVERY
from core.service.repeat import repeat_in_a_thread
from gpuwaste.cli.signals import stop_on_signals, wait_for_signal
from gpuwaste.http.server import METRICS_ROUTE, always_well, probe_routes, serving
from gpuwaste.output.bot.dry_run import Transcript
from gpuwaste.wiring import App

log = structlog.get_logger()


def run(app: App) -> None:
    previewer = app.previewer
    transcript = Transcript(app.settings)

    def scan() -> None:
        holds = app.ledger.standing_holds() if app.has_redis else {}
        transcript.add(previewer.preview(app.clock(), holds))

    with ExitStack() as stack:
        if app.settings.listen:
            routes = [*probe_routes(always_well, always_well), METRICS_ROUTE]
            stack.enter_context(serving(app.settings.listen, routes))
        scan()  # a failure of the first is most likely a mistake in the settings, and ends the run
        stopping = stop_on_signals()
        log.info("serving", dry_run=True, next_scan="in an hour")
        if not wait_for_signal(stopping, SCAN_EVERY):
            repeat_in_a_thread(scan, SCAN_EVERY, stopping)
            wait_for_signal(stopping)
