"""`gpuwaste serve`: runs the Slack bot until it is told to stop."""

import gc
import sys
from contextlib import ExitStack

import structlog
from aiohttp import web
from prometheus_client import REGISTRY

from bot.connections import note_connections
from bot.delivery.workspace import own_errors
from core.model.errors import GpuWasteError
from core.service.repeat import repeat_in_a_thread
from core.sources.store.clock import StoreClock
from gpuwaste.cli.bot import dry_run
from gpuwaste.cli.signals import stop_on_signals, wait_for_signal
from gpuwaste.http.gauges import LedgerGauges
from gpuwaste.http.health import BotHealth
from gpuwaste.http.predict import CalibrationGauges, predict_route
from gpuwaste.http.server import METRICS_ROUTE, probe_routes, serving
from gpuwaste.http.stop_list import stop_list_route
from gpuwaste.wiring import App

log = structlog.get_logger()

# How long running jobs get to finish. It is under Kubernetes' default grace period of 30 seconds.
PATIENCE_SECONDS = 20
SET_CLOCK_EVERY_SECONDS = 60


def run(app: App) -> None:
    settings = app.settings
    _check_settings(app)
    # Every part takes its time from this, so it is in place before any is built.
    app.clock = clock = StoreClock(app.prometheus)
    clock.set()
    if settings.dry_run:
        dry_run.run(app)
        return
    worker = app.worker
    _check_connections(app)
    socket = app.socket.client
    socket.on_message_listeners.append(note_connections)
    _favour_clicks()
    with ExitStack() as stack:
        if settings.listen:
            REGISTRY.register(LedgerGauges(app.ledger))
            REGISTRY.register(CalibrationGauges(app.forecasts))
            stack.enter_context(serving(settings.listen, _routes(app)))
        stack.callback(worker.stop, PATIENCE_SECONDS)
        stack.callback(socket.close)
        with own_errors("SLACK_APP_TOKEN"):
            socket.connect()
        stopping = stop_on_signals()
        repeat_in_a_thread(clock.set, SET_CLOCK_EVERY_SECONDS, stopping)
        worker.start()
        log.info("serving", repo=settings.repo, channel=settings.channel, cluster=settings.cluster)
        wait_for_signal(stopping)
    log.info("stopped")


def _routes(app: App) -> list[web.RouteDef]:
    health = BotHealth(app.socket.client, app.worker)
    routes = [*probe_routes(health.why_not_alive, health.why_not_ready), METRICS_ROUTE, predict_route(app.forecasts)]
    if app.settings.culler_url:
        routes.append(stop_list_route(app.callers, app.stop_list))
    return routes


def _favour_clicks() -> None:
    """Tunes the interpreter so that a click is acknowledged quickly while a scan computes in another thread.

    A click has to wait for the interpreter's lock at every step, and for any garbage collection.
    """
    sys.setswitchinterval(0.00002)  # shorter than numpy's turns, or a waiting thread never gets to ask
    gc.freeze()
    gc.set_threshold(2000, 5, 200)


def _check_settings(app: App) -> None:
    """Raises an error that names the first setting or secret that the bot needs and lacks."""
    if app.settings.dry_run and not (app.settings.repo or app.settings.checkout):
        raise GpuWasteError("No repository is set. Pass --repo OWNER/NAME, or --checkout DIR for a local one.")
    if not (app.settings.repo or app.settings.dry_run):
        raise GpuWasteError("No repository is set. Pass --repo OWNER/NAME, where pull requests are to go.")
    if not app.settings.channel:
        raise GpuWasteError("No channel is set. Pass --channel NAME, the platform team's Slack channel.")
    if not app.settings.dry_run:
        for name in ("slack_bot_token", "slack_app_token", "redis_url"):
            app.secrets.required(name)
    if app.settings.culler_url and not app.settings.dry_run:
        if not app.settings.listen:
            raise GpuWasteError("culler_url is set, but nothing would answer there. Pass --listen HOST:PORT.")
        if not (app.has_api_access or app.settings.culler_keys_file):
            raise GpuWasteError(
                "culler_url is set, but with no API access no hub can be recognised. Set culler_keys_file."
            )


def _check_connections(app: App) -> None:
    """Tries every service once.

    A mistake is cheaper as one line now than as a bot that looks alive and says nothing.
    """
    app.ledger.connection.check()
    app.poster.platform_channel()
    app.workspace.check_app_token(app.secrets.required("slack_app_token"))
    for repo in app.repositories.repos:
        repo.head()
    app.scanner.open(app.clock())
