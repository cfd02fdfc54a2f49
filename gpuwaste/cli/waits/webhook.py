"""`gpuwaste webhook`: runs the admission webhook that warns of the wait at `kubectl apply`."""

import structlog

from core.model.errors import GpuWasteError
from core.service.repeat import repeat_in_a_thread
from core.service.waits.forecasts import why_off
from gpuwaste.cli.signals import stop_on_signals, wait_for_signal
from gpuwaste.http.certificate import Certificate
from gpuwaste.http.server import always_well, probe_routes, serving
from gpuwaste.http.webhook import review_route
from gpuwaste.wiring import App

log = structlog.get_logger()

DEFAULT_ADDRESS = ("127.0.0.1", 8443)
# How often the forecast looks for new jobs in Redis.
HISTORY_SECONDS = 10


def run(app: App) -> None:
    """Answers reviews until it is told to stop. Everything slow happens in the background, and never in a review."""
    settings = app.settings
    if not (settings.tls_cert_file and settings.tls_key_file):
        raise GpuWasteError("The API server calls a webhook only over TLS. Pass --tls-cert-file and --tls-key-file.")
    certificate = Certificate(settings.tls_cert_file, settings.tls_key_file)
    if not app.has_api_access:
        raise GpuWasteError("The webhook reads the Kubernetes API. Pass --kubeconfig FILE, or run it in a pod.")
    admission = app.admission
    stopping = stop_on_signals()
    routes = [*probe_routes(always_well, admission.why_not_ready), review_route(admission.review)]
    with serving(settings.listen or DEFAULT_ADDRESS, routes, certificate.context):
        repeat_in_a_thread(admission.refresh, settings.webhook_refresh_seconds, stopping)
        if admission.counter:
            repeat_in_a_thread(admission.counter.store_next, 0, stopping)
        if admission.forecasts:
            repeat_in_a_thread(admission.forecasts.refresh, HISTORY_SECONDS, stopping)
        elif app.has_redis:
            log.info("no_forecast", why=why_off(settings))
        else:
            log.info("no_forecast", why="Waits are not forecast, and nothing is counted, without REDIS_URL.")
        log.info("reviewing", cluster=settings.cluster, enforce=str(settings.enforce).lower())
        wait_for_signal(stopping)
    log.info("stopped")
