"""gpuwaste serve --dry-run"""

import signal
from contextlib import ExitStack, suppress
from time import sleep

import structlog

from bot.worker import SCAN_EVERY
from core.model.errors import GpuWasteError
from gpuwaste import wiring
from gpuwaste.http.server import serving
from gpuwaste.output.dry_run import Transcript
from gpuwaste.settings import Secrets, Settings

log = structlog.get_logger()


def run(settings: Settings, secrets: Secrets) -> None:
    previewer, transcript = wiring.previewer(settings, secrets), Transcript(settings)
    ledger = wiring.ledger(settings, secrets) if secrets.redis_url else None

    def scan() -> None:
        transcript.add(previewer.preview(wiring.NOW(), ledger.standing_holds() if ledger else {}))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        if settings.listen:
            stack.enter_context(serving(settings.listen, dict.fromkeys(["/healthz", "/readyz"], lambda: None)))
        scan()  # a failure of the first is most likely a mistake in the settings, and ends the run
        log.info("serving", dry_run=True, next_scan="in an hour")
        while True:
            sleep(SCAN_EVERY)
            try:
                scan()
            except GpuWasteError as error:
                log.error("the scan failed", cause=str(error))
