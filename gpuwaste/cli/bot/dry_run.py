"""`gpuwaste serve --dry-run`: scans every hour, prints the cards and diffs that are due, and sends nothing."""

from contextlib import ExitStack

import structlog

from bot.worker import SCAN_EVERY
from core.service.proposals.preview import Preview
from core.service.repeat import repeat_in_a_thread
from gpuwaste.cli.signals import stop_on_signals, wait_for_signal
from gpuwaste.http.server import METRICS_ROUTE, always_well, probe_routes, serving
from gpuwaste.output.bot.dry_run import Transcript
from gpuwaste.wiring import App

log = structlog.get_logger()


def run(app: App) -> None:
    previewer = app.previewer
    transcript = Transcript(app.settings)

    def preview() -> Preview:
        holds = app.ledger.standing_holds() if app.has_redis else {}
        return previewer.preview(app.settings.at or app.clock(), holds)

    with ExitStack() as stack:
        if app.settings.listen:
            routes = [*probe_routes(always_well, always_well), METRICS_ROUTE]
            stack.enter_context(serving(app.settings.listen, routes))
        log.info("scanning", manifests=app.settings.repo or app.settings.checkout)
        first = preview()  # a failure here is most likely a mistake in the settings, and ends the run
        stopping = stop_on_signals()  # before anything is printed, since whoever reads that may then end the run
        transcript.add(first)
        log.info("serving", dry_run=True, next_scan="in an hour")
        if not wait_for_signal(stopping, SCAN_EVERY):
            repeat_in_a_thread(lambda: transcript.add(preview()), SCAN_EVERY, stopping)
            wait_for_signal(stopping)
