"""gpuwaste webhook"""

import signal
import threading
import time
from collections.abc import Callable

import structlog

from core.model.errors import GpuWasteError
from core.service.waits.admit import AdmissionService, Tally
from core.service.waits.forecasts import Forecasts, why_off
from gpuwaste import wiring
from gpuwaste.http.webhook import Certificate, reviewing
from gpuwaste.settings import Secrets, Settings

log = structlog.get_logger()

DEFAULT_ADDRESS = ("127.0.0.1", 8443)
HISTORY_SECONDS = 10


def run(settings: Settings) -> None:
    if not (settings.tls_cert_file and settings.tls_key_file):
        raise GpuWasteError("The API server calls a webhook only over TLS. Pass --tls-cert-file and --tls-key-file.")
    certificate = Certificate(settings.tls_cert_file, settings.tls_key_file)
    if not wiring.has_api_access(settings):
        raise GpuWasteError("The webhook reads the Kubernetes API. Pass --kubeconfig FILE, or run it in a pod.")
    secrets, stop = Secrets(), threading.Event()
    ledger = wiring.ledger(settings, secrets) if secrets.redis_url else None
    tally = Tally(ledger.connection) if ledger else None
    why_not = why_off(settings) if ledger else "Waits are not forecast, and nothing is counted, without REDIS_URL."
    forecasts = Forecasts(ledger, settings) if ledger and not why_not else None
    admitter = AdmissionService(wiring.api_server(settings), settings, settings, forecasts, tally, wiring.NOW)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    probes = {"/healthz": lambda: None, "/readyz": admitter.why_not_ready}
    with reviewing(settings.listen or DEFAULT_ADDRESS, certificate, admitter.review, probes):
        _repeat(admitter.refresh, settings.webhook_refresh_seconds, "cluster_not_read")
        if tally:
            _repeat(tally.store_next, 0, "not_counted")
        if forecasts:
            _repeat(forecasts.refresh, HISTORY_SECONDS, "history_not_read")
        else:
            log.info("no_forecast", why=why_not)
        log.info("reviewing", cluster=settings.cluster, enforce=str(settings.enforce).lower())
        stop.wait()
    log.info("stopped")


def _repeat(work: Callable[[], object], rest_seconds: float, failure: str) -> None:
    """In a thread of its own, which outlives any failure."""

    def loop() -> None:
        while True:
            try:
                work()
            except GpuWasteError as error:
                log.warning(failure, error=str(error))
            except Exception:
                log.exception(failure)
            time.sleep(rest_seconds)

    threading.Thread(target=loop, daemon=True).start()
