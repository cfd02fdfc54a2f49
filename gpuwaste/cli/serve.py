"""gpuwaste serve"""

import gc
import signal
import sys
import threading
from contextlib import ExitStack
from functools import partial

import structlog
from prometheus_client import REGISTRY

from bot.delivery.workspace import own_errors
from bot.worker import Worker
from core.model.errors import GpuWasteError
from gpuwaste import wiring
from gpuwaste.cli import dry_run
from gpuwaste.http.gauges import Gauges
from gpuwaste.http.health import Health
from gpuwaste.http.predict import CalibrationGauges, predict
from gpuwaste.http.server import serving
from gpuwaste.settings import Secrets, Settings

log = structlog.get_logger()

# Under Kubernetes' default grace period of 30 seconds.
PATIENCE_SECONDS = 20


def run(settings: Settings) -> None:
    secrets = Secrets()
    _require(settings, secrets)
    if settings.dry_run:
        dry_run.run(settings, secrets)
        return
    worker = wiring.worker(settings, secrets)
    _check_connections(worker, secrets)
    socket = wiring.socket(settings, secrets)
    _favour_clicks()
    stop = threading.Event()
    with ExitStack() as stack:
        if settings.listen:
            health = Health(socket.client, worker)
            REGISTRY.register(Gauges(worker.ledger))
            REGISTRY.register(CalibrationGauges(worker.jobs.forecasts))
            probes = {"/healthz": health.why_not_alive, "/readyz": health.why_not_ready}
            routes = {"/predict": partial(predict, worker.jobs.forecasts)}
            stack.enter_context(serving(settings.listen, probes, routes))
        stack.callback(worker.stop, PATIENCE_SECONDS)
        stack.callback(socket.client.close)
        with own_errors("SLACK_APP_TOKEN"):
            socket.client.connect()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        worker.start()
        log.info("serving", repo=settings.repo, channel=settings.channel, cluster=settings.cluster)
        stop.wait()
    log.info("stopped")


def _favour_clicks() -> None:
    """A click waits for the interpreter at every hop, and for any collection, while a scan computes."""
    sys.setswitchinterval(0.00002)  # shorter than numpy's turns, or a waiting thread never gets to ask
    gc.freeze()
    gc.set_threshold(2000, 5, 200)


def _require(settings: Settings, secrets: Secrets) -> None:
    if not settings.repo:
        raise GpuWasteError("No repository is set. Pass --repo OWNER/NAME, where pull requests are to go.")
    if not settings.channel:
        raise GpuWasteError("No channel is set. Pass --channel NAME, the platform team's Slack channel.")
    for name in () if settings.dry_run else ("slack_bot_token", "slack_app_token", "redis_url"):
        secrets.required(name)


def _check_connections(worker: Worker, secrets: Secrets) -> None:
    """A mistake is cheaper as one line now than as a bot that looks alive and says nothing."""
    worker.ledger.connection.check()
    worker.jobs.poster.platform_channel()
    worker.jobs.poster.workspace.check_app_token(secrets.required("slack_app_token"))
    for repo in worker.jobs.proposer.repositories.repos:
        repo.head()
    worker.jobs.proposer.scanner.source.look(int(worker.ledger.clock().timestamp()))
