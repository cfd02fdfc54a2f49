"""The only place where clients are built.

Each function imports its own SDK, since together they take over a second and a scan needs few.
"""

import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from core.decision.rules import Decider, as_chosen
from core.model.cache import Cache
from core.model.errors import GpuWasteError
from core.service.scan.scanner import Scanner
from core.sources.metrics.prometheus import Prometheus
from core.sources.objects import from_state_metrics
from core.sources.objects.types import ClusterObjects
from core.sources.source import Source
from gpuwaste.settings import Secrets, Settings

if TYPE_CHECKING:
    from github.Auth import AppAuth
    from slack_bolt.adapter.socket_mode import SocketModeHandler
    from slack_sdk import WebClient

    from bot.worker import Worker
    from core.ledger.connection import Connection
    from core.ledger.store import Ledger
    from core.repos.github_repo import GitHubRepo
    from core.service.proposals.planner import ProposalPlanner
    from core.service.proposals.preview import Previewer
    from core.sources.objects.api_server import ApiServer

NO_API = Path("none")
NAMES_AN_API = {"KUBECONFIG", "KUBERNETES_SERVICE_HOST"}
NOW = partial(datetime.now, UTC)
REDIS_TIMEOUT_SECONDS = 5.0
# Options in a URL that other programs share, under which redis-py would give the ledger replies that it cannot read.
OTHER_REPLY_SHAPES = re.compile(r"(?<=[?&])(decode_responses=\w*|legacy_responses=\w*|protocol=3)(?=&|$)")
# With one retry, a click is stored or refused within Slack's three seconds.
CLICK_TIMEOUT_SECONDS = 0.6
# With the SDK's own ten, a few slow replies would leave the next click unacknowledged.
LISTENER_THREADS = 32
# The SDK gives up on a dropped socket after five of these, and until then its clicks fail.
PING_SECONDS = 2
CLAUDE_TIMEOUT_SECONDS = 60


def scanner(settings: Settings, secrets: Secrets) -> Scanner:
    store = prometheus(settings)
    source = Source(store, _object_reader(store, settings), settings)
    return Scanner(source, settings, settings, _cache(settings, secrets))


def prometheus(settings: Settings) -> Prometheus:
    return Prometheus(settings)


def api_server(settings: Settings) -> "ApiServer":
    from core.sources.objects.api_server import ApiServer

    return ApiServer(settings.kubeconfig)


def connection(url: str, settings: Settings, timeout: float = REDIS_TIMEOUT_SECONDS) -> "Connection":
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    from core.ledger.connection import Connection

    url = OTHER_REPLY_SHAPES.sub("", url)
    try:
        client = redis.Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=min(1, timeout), retry=Retry(NoBackoff(), 1)
        )
        client.connection_pool.make_connection()  # opens nothing, but is where the URL's options are checked
    except (ValueError, TypeError):
        raise GpuWasteError(
            "REDIS_URL is not valid: give one such as redis://localhost:6379/0, or rediss:// for TLS."
        ) from None
    return Connection(client, settings.cluster)


def ledger(
    settings: Settings, secrets: Secrets, clock: Callable[[], datetime] = NOW, timeout: float = REDIS_TIMEOUT_SECONDS
) -> "Ledger":
    from core.ledger.store import Ledger

    return Ledger(connection(secrets.required("redis_url"), settings, timeout), clock)


def _cache(settings: Settings, secrets: Secrets) -> Callable[[], Cache | None]:
    if not secrets.redis_url:
        return lambda: None
    from core.ledger.cache import RedisCache

    return partial(RedisCache, connection(secrets.redis_url.get_secret_value(), settings))


def _object_reader(store: Prometheus, settings: Settings) -> Callable[[float], ClusterObjects]:
    """A kubeconfig that was named has to work, and so does a pod's own account. One that was merely found need not."""
    if not has_api_access(settings):
        return partial(from_state_metrics.read_objects, store, settings)
    from core.sources.objects import from_api

    try:
        api = api_server(settings)
        for path in from_api.REQUIRED:
            api.require(path)
    except GpuWasteError as error:
        if settings.kubeconfig or os.environ.keys() & NAMES_AN_API:
            raise
        note = f"kube-state-metrics was used in place of the Kubernetes API. {error}"
        return partial(from_state_metrics.read_objects, store, settings, notes=[note])
    return lambda _: from_api.read_objects(api)


def has_api_access(settings: Settings) -> bool:
    if settings.kubeconfig:
        return settings.kubeconfig != NO_API
    # Not pathlib, which raises for a user with no home, as in a container.
    return bool(os.environ.keys() & NAMES_AN_API) or os.path.exists(os.path.expanduser("~/.kube/config"))  # noqa: PTH110, PTH111


def worker(settings: Settings, secrets: Secrets, clock: Callable[[], datetime] = NOW) -> "Worker":
    from bot.delivery.posting import Poster
    from bot.delivery.workspace import Workspace
    from bot.jobs import Jobs
    from bot.worker import Worker
    from core.ledger.jobs import Lane
    from core.ledger.stream import Stream
    from core.service.alerts.incidents import IncidentTracker
    from core.service.clicks.decide import ClickProcessor
    from core.service.proposals.propose import Proposer
    from core.service.proposals.repositories import Repositories
    from core.service.pulls.approve import Approver
    from core.service.pulls.follow_up import PullRequestTracker
    from core.service.waits.forecasts import Forecasts
    from core.service.waits.record import JobRecorder

    drafts, repositories, decide = planner(settings), Repositories(repos(settings, secrets)), decider(settings, secrets)
    store, scans = ledger(settings, secrets, clock), scanner(settings, secrets)
    workspace, follower = Workspace(slack_client(secrets)), PullRequestTracker(drafts, repositories, store)
    jobs = Jobs(
        proposer=Proposer(scans, decide, drafts, repositories, follower, store, settings, settings.history_days),
        clerk=ClickProcessor(store, settings, workspace.is_member),
        approver=Approver(scans, drafts, repositories, store, settings),
        poster=Poster(workspace, store, settings),
        forecasts=Forecasts(store, settings),
    )
    streams = [Stream(store.connection, lane) for lane in Lane]
    return Worker(
        store, streams, jobs, follower, IncidentTracker(scans, settings, store), JobRecorder(scans, store, settings)
    )


def previewer(settings: Settings, secrets: Secrets) -> "Previewer":
    from core.service.proposals.preview import Previewer
    from core.service.proposals.repositories import Repositories

    repositories = Repositories(repos(settings, secrets))
    return Previewer(scanner(settings, secrets), decider(settings, secrets), planner(settings), repositories, settings)


def planner(settings: Settings) -> "ProposalPlanner":
    from core.service.proposals.planner import ProposalPlanner

    return ProposalPlanner(settings.cluster, settings, settings)


def decider(settings: Settings, secrets: Secrets) -> Decider:
    if settings.decider == "rules":
        return as_chosen
    key = secrets.required("anthropic_api_key")
    from anthropic import Anthropic

    from core.decision.claude import Claude

    # No retries: the client obeys any Retry-After, however long, and the rules are there to decide.
    client = Anthropic(api_key=key, base_url=secrets.anthropic_base_url, timeout=CLAUDE_TIMEOUT_SECONDS, max_retries=0)
    return Claude(client, settings, _cache(settings, secrets)).decide


def repos(settings: Settings, secrets: Secrets) -> list["GitHubRepo"]:
    from github import Auth, Github, GithubIntegration

    from core.repos.github_repo import APP, TOKEN, GitHubRepo

    url, app = secrets.github_api_url.rstrip("/"), _github_app(secrets)
    token = None if app else Auth.Token(secrets.required("github_token"))

    @cache
    def auth(name: str) -> Auth.Auth | None:
        """An App's installation is looked up once, and renews its own token."""
        if not app:
            return token
        return app.get_installation_auth(
            GithubIntegration(auth=app, base_url=url).get_repo_installation(*name.split("/")).id
        )

    def connect(name: str, lazy: bool) -> Github:
        # No retries inside the client: it would repeat a POST. The job is retried, and asks what exists first.
        return Github(
            auth=auth(name),
            base_url=url,
            retry=None,
            lazy=lazy,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    return [
        GitHubRepo(partial(connect, name), name, branch, APP if app else TOKEN)
        for name, branch in settings.branches.items()
    ]


def _github_app(secrets: Secrets) -> "AppAuth | None":
    from github import Auth
    from jwt import PyJWTError

    if not (secrets.github_app_id or secrets.github_app_private_key):
        return None
    if not (secrets.github_app_id and secrets.github_app_private_key):
        raise GpuWasteError("A GitHub App needs both GITHUB_APP_ID and GITHUB_APP_PRIVATE_KEY. Set the other too.")
    app = Auth.AppAuth(secrets.github_app_id, secrets.github_app_private_key.get_secret_value())
    try:
        app.create_jwt()
    except (PyJWTError, ValueError, TypeError, AttributeError):
        raise GpuWasteError(
            "GITHUB_APP_PRIVATE_KEY is not valid: give the whole text of the App's .pem file."
        ) from None
    return app


def slack_client(secrets: Secrets) -> "WebClient":
    from slack_sdk import WebClient
    from slack_sdk.http_retry import RateLimitErrorRetryHandler

    # In place of the default handler, which sends a post again when the connection drops.
    retry = RateLimitErrorRetryHandler(max_retry_count=3)
    return WebClient(secrets.required("slack_bot_token"), secrets.slack_api_url, retry_handlers=[retry])


def socket(settings: Settings, secrets: Secrets, clock: Callable[[], datetime] = NOW) -> "SocketModeHandler":
    from slack_bolt import App
    from slack_bolt.adapter.socket_mode import SocketModeHandler
    from slack_bolt.authorization import AuthorizeResult

    from bot.handlers import clicks, command
    from core.service.clicks.inbox import Inbox

    client = slack_client(secrets)
    # Without this, Bolt asks Slack during the first click, and if that fails acknowledges the click and drops it.
    ours = AuthorizeResult(enterprise_id=None, team_id=None, bot_token=client.token)
    # A listener runs in the thread that acknowledges, which would otherwise poll for it.
    app = App(name="gpuwaste", client=client, authorize=lambda: ours, process_before_response=True)
    inbox = Inbox(ledger(settings, secrets, clock, CLICK_TIMEOUT_SECONDS))
    clicks.register(app, inbox)
    command.register(app, inbox)
    token = secrets.required("slack_app_token")
    return SocketModeHandler(app, token, concurrency=LISTENER_THREADS, ping_interval=PING_SECONDS)
