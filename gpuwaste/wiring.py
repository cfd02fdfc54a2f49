"""The application: every use case, joined to its clients and its settings. Nothing else assembles them.

A part is built, and its modules are imported, when it is first asked for. So a command needs only the secrets of the
parts that it uses, and does not wait for the SDKs of the others.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from core.decision.rules import Decider, keep_the_rules_choices
from core.ledger.cache import RedisCache
from core.model.cache import Cache, FactStore
from core.model.cluster.focus import Focus
from core.model.errors import GpuWasteError, UnavailableError
from core.model.manual import FOR_REVIEWERS
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.service.scan.scanner import Scanner
from core.sources.objects import from_state_metrics
from core.sources.objects.types import ClusterObjects, Unseen
from core.sources.source import Source
from core.sources.store.clock import skew_seconds
from core.sources.store.prometheus import Prometheus
from gpuwaste import clients
from gpuwaste.settings import Secrets, Settings

if TYPE_CHECKING:
    from slack_bolt.adapter.socket_mode import SocketModeHandler

    from bot.delivery.posting import Poster
    from bot.delivery.workspace import Workspace
    from bot.worker import Worker
    from core.ledger.store import Ledger
    from core.service.notebooks.stop_list import StopList
    from core.service.proposals.planner import ProposalPlanner
    from core.service.proposals.preview import Previewer
    from core.service.proposals.repositories import Repositories
    from core.service.waits.admit import AdmissionService
    from core.service.waits.forecasts import Forecasts
    from core.sources.objects.api_server import ApiServer
    from core.sources.objects.callers import Callers

log = structlog.get_logger()

NO_API = Path("none")
VARIABLES_THAT_NAME_AN_API = {"KUBECONFIG", "KUBERNETES_SERVICE_HOST"}
# With one retry, a click is stored or refused within Slack's three seconds.
CLICK_TIMEOUT_SECONDS = 0.6
# With the SDK's own ten, a few slow replies would leave the next click unacknowledged.
LISTENER_THREADS = 32
# The SDK gives up on a dropped socket after five of these, and until then its clicks fail.
PING_SECONDS = 2


@dataclass
class App:
    """gpuwaste, put together for one cluster."""

    settings: Settings
    secrets: Secrets = field(default_factory=Secrets)
    clock: Callable[[], datetime] = field(default=partial(datetime.now, UTC))

    @cached_property
    def at(self) -> datetime:
        """The time that a one-off command judges: `--at`, or else now by the store's clock."""
        if self.settings.at:
            return self.settings.at
        skew = skew_seconds(self.prometheus) if self.settings.prometheus else 0
        return self.clock() + timedelta(seconds=skew)

    # Reading the cluster

    @cached_property
    def prometheus(self) -> Prometheus:
        return Prometheus(self.settings)

    @property
    def has_api_access(self) -> bool:
        """Whether a kubeconfig or a pod's own account is at hand, and not switched off with `--kubeconfig none`."""
        if self.settings.kubeconfig:
            return self.settings.kubeconfig != NO_API
        if os.environ.keys() & VARIABLES_THAT_NAME_AN_API:
            return True
        # Not pathlib, which raises for a user with no home, as in a container.
        return os.path.exists(os.path.expanduser("~/.kube/config"))  # noqa: PTH110, PTH111

    @cached_property
    def api_server(self) -> "ApiServer":
        from core.sources.objects.api_server import ApiServer

        return ApiServer(self.settings.kubeconfig)

    @cached_property
    def source(self) -> Source:
        """The cluster, with its pods and nodes from the Kubernetes API or else from kube-state-metrics.

        A kubeconfig that was named has to work, and so does a pod's own account. One that was merely found need not.
        """
        from_metrics = partial(from_state_metrics.read_objects, self.prometheus, self.settings)
        source = partial(Source, self.prometheus, settings=self.settings, notebooks=self.settings)
        if not self.has_api_access:
            return source(from_metrics)
        was_merely_found = not (self.settings.kubeconfig or os.environ.keys() & VARIABLES_THAT_NAME_AN_API)
        if was_merely_found:
            try:
                _ = self._working_api_server
            except GpuWasteError as error:
                return source(partial(from_metrics, notes=[Reason(Unseen.API_FAILED, cause=str(error))]))
        return source(self._objects_from_api, read_part=self._part_from_api)

    @cached_property
    def _working_api_server(self) -> "ApiServer":
        """The API server, once it has shown that it lists what a scan cannot do without."""
        from core.sources.objects.from_api import REQUIRED_RESOURCES

        for resource in REQUIRED_RESOURCES:
            self.api_server.require(f"/api/v1/{resource}")
        return self.api_server

    def _objects_from_api(self, _at: float) -> ClusterObjects:
        from core.sources.objects.from_api import read_objects

        return read_objects(self._working_api_server)

    def _part_from_api(self, focus: Focus) -> ClusterObjects:
        from core.sources.objects.from_api import read_part

        return read_part(self._working_api_server, self.settings.pool_label, focus)

    @cached_property
    def scanner(self) -> Scanner:
        return Scanner(self.source, self.settings, self.settings, self._new_cache, self._facts)

    # Redis

    @property
    def has_redis(self) -> bool:
        return bool(self.secrets.redis_url)

    @cached_property
    def ledger(self) -> "Ledger":
        return self._ledger(clients.REDIS_TIMEOUT_SECONDS)

    def holds_if_readable(self) -> dict[str, Hold]:
        """Returns the Snoozes and Keeps, for a command that goes on without them if Redis is unset or down."""
        if not self.has_redis:
            return {}
        try:
            return self.ledger.standing_holds()
        except UnavailableError as error:
            log.warning("going on without Snoozes and Keeps", cause=str(error))
            return {}

    def _ledger(self, timeout: float) -> "Ledger":
        from core.ledger.store import Ledger

        connection = clients.redis_connection(self.secrets.required("redis_url"), self.settings.cluster, timeout)
        return Ledger(connection, self.clock)

    def _new_cache(self) -> Cache | None:
        """Returns a cache for one scan, or None if there is no Redis."""
        return RedisCache(lambda: self.ledger.connection) if self.has_redis else None

    def _facts(self) -> FactStore | None:
        if not self.has_redis:
            return None
        from core.ledger.facts import LedgerFacts

        return LedgerFacts(self.ledger)

    # From findings to proposals

    @cached_property
    def decide(self) -> Decider:
        """Chooses among each finding's allowed actions: by the rules, or by asking Claude."""
        if self.settings.decider == "rules":
            return keep_the_rules_choices
        client = clients.claude_client(self.secrets)
        from core.decision.claude import Claude

        return Claude(client, self.settings, self._new_cache).decide

    @cached_property
    def planner(self) -> "ProposalPlanner":
        from core.service.proposals.planner import ProposalPlanner

        settings = self.settings
        return ProposalPlanner(settings.cluster, settings, settings, settings, settings.manual_page(FOR_REVIEWERS))

    @cached_property
    def repositories(self) -> "Repositories":
        from core.service.proposals.repositories import Repositories

        return Repositories(clients.github_repos(self.settings, self.secrets))

    @cached_property
    def previewer(self) -> "Previewer":
        """What a dry run asks. It reads the repositories on GitHub, or a local checkout if none is set."""
        from core.repos.local import LocalCheckout
        from core.service.proposals.plan import read_checkout
        from core.service.proposals.preview import Previewer

        if self.settings.checkout and not self.settings.repo:
            checkout = LocalCheckout(self.settings.checkout.expanduser())
            return Previewer(self.scanner, self.decide, self.planner, lambda: [read_checkout(checkout)])
        repositories = self.repositories  # first, so that a missing token is reported before the cluster is read
        return Previewer(self.scanner, self.decide, self.planner, lambda: repositories.heads().indexed)

    # What a hub's culler asks

    @cached_property
    def callers(self) -> "Callers":
        from core.sources.objects.callers import Callers, keys_in_file

        if self.settings.culler_keys_file:
            return Callers(partial(keys_in_file, self.settings.culler_keys_file))
        return Callers(self.api_server.signing_keys)

    @cached_property
    def stop_list(self) -> "StopList":
        from core.service.notebooks.stop_list import StopList

        return StopList(self.scanner, self.ledger, self.settings, self.settings.shadow)

    # Waits

    @cached_property
    def forecasts(self) -> "Forecasts":
        from core.service.waits.forecasts import Forecasts

        return Forecasts(self.ledger, self.settings)

    @cached_property
    def admission(self) -> "AdmissionService":
        """What the webhook asks about new GPU work. Without Redis it neither forecasts nor counts."""
        from core.service.waits.admit import AdmissionCounter, AdmissionService
        from core.service.waits.forecasts import why_off

        counter = AdmissionCounter(self.ledger.connection) if self.has_redis else None
        forecasts = self.forecasts if self.has_redis and not why_off(self.settings) else None
        return AdmissionService(self.api_server, self.settings, self.settings, forecasts, counter, self.clock)

    # Slack

    @cached_property
    def workspace(self) -> "Workspace":
        from bot.delivery.workspace import Workspace

        return Workspace(clients.slack_client(self.secrets))

    @cached_property
    def poster(self) -> "Poster":
        from bot.delivery.posting import Poster

        return Poster(self.workspace, self.ledger, self.settings)

    @cached_property
    def worker(self) -> "Worker":
        """The bot's back end, which scans, posts and opens pull requests."""
        from bot.jobs import Jobs
        from bot.worker import Worker
        from core.ledger.jobs import Lane
        from core.ledger.stream import Stream
        from core.service.alerts.incidents import IncidentTracker
        from core.service.clicks.decide import ClickProcessor
        from core.service.proposals.propose import Proposer
        from core.service.pulls.approve import Approver
        from core.service.pulls.follow_up import PullRequestTracker
        from core.service.waits.record import JobRecorder

        settings = self.settings
        pull_requests = PullRequestTracker(self.planner, self.repositories, self.ledger)
        proposer = Proposer(
            self.scanner,
            self.decide,
            self.planner,
            self.repositories,
            pull_requests,
            self.ledger,
            settings.history_days,
        )
        jobs = Jobs(
            scanner=self.scanner,
            proposer=proposer,
            clicks=ClickProcessor(self.ledger, settings, self.workspace.is_member),
            approver=Approver(self.scanner, self.planner, self.repositories, self.ledger, settings),
            poster=self.poster,
            forecasts=self.forecasts,
            notebooks=settings,
        )
        return Worker(
            ledger=self.ledger,
            streams=[Stream(self.ledger.connection, lane) for lane in Lane],
            jobs=jobs,
            pull_requests=pull_requests,
            incidents=IncidentTracker(self.source, settings, settings, self.ledger),
            recorder=JobRecorder(self.source, settings.lookback, self.ledger, settings),
        )

    @cached_property
    def socket(self) -> "SocketModeHandler":
        """The bot's front end, which receives clicks and commands from Slack and queues them."""
        import slack_bolt
        from slack_bolt.adapter.socket_mode import SocketModeHandler
        from slack_bolt.authorization import AuthorizeResult

        from bot.handlers import clicks, command
        from core.service.clicks.inbox import Inbox

        client = clients.slack_client(self.secrets)
        # Without this, Bolt asks Slack during the first click, and if that fails acknowledges the click and drops it.
        ours = AuthorizeResult(enterprise_id=None, team_id=None, bot_token=client.token)
        # A listener runs in the thread that acknowledges, which would otherwise poll for it.
        bolt = slack_bolt.App(name="gpuwaste", client=client, authorize=lambda: ours, process_before_response=True)
        inbox = Inbox(self._ledger(CLICK_TIMEOUT_SECONDS))
        clicks.register(bolt, inbox)
        command.register(bolt, inbox)
        token = self.secrets.required("slack_app_token")
        return SocketModeHandler(bolt, token, concurrency=LISTENER_THREADS, ping_interval=PING_SECONDS)
