"""gpuwaste serve"""

import signal
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial

import structlog

from bot.delivery.workspace import own_errors
from bot.worker import Worker
from core.model.errors import GpuWasteError
from gpuwaste import wiring
from gpuwaste.http.health import serving_health
from gpuwaste.settings import Secrets, Settings

log = structlog.get_logger()

# Under Kubernetes' default grace period of 30 seconds.
PATIENCE_SECONDS = 20


def run(settings: Settings) -> None:
    secrets = Secrets()
    _require(settings, secrets)
    worker = wiring.worker(settings, secrets, partial(datetime.now, UTC))
    _check_connections(worker, secrets)
    socket = wiring.socket(worker, secrets)
    stop = threading.Event()
    with ExitStack() as stack:
        if settings.listen:
            stack.enter_context(
                serving_health(settings.listen, lambda: socket.client.is_connected() and worker.is_alive)
            )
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


def _require(settings: Settings, secrets: Secrets) -> None:
    if not settings.repo:
        raise GpuWasteError("No repository is set. Pass --repo OWNER/NAME, where pull requests are to go.")
    if not settings.channel:
        raise GpuWasteError("No channel is set. Pass --channel NAME, the platform team's Slack channel.")
    for name in ("slack_bot_token", "slack_app_token", "redis_url"):
        secrets.required(name)


def _check_connections(worker: Worker, secrets: Secrets) -> None:
    """A mistake is cheaper as one line now than as a bot that looks alive and says nothing."""
    worker.ledger.connection.check()
    worker.cards.platform_channel_id()
    worker.cards.poster.workspace.check_app_token(secrets.required("slack_app_token"))
    for repo in worker.proposer.repositories.repos:
        repo.head()
    worker.proposer.scanner.source.look(int(worker.clock().timestamp()))
