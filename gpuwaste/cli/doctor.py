"""`gpuwaste doctor`: checks the installation, one service at a time, and says how to mend each gap."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

from bot.delivery.checks import check_groups, check_security_channel, check_slack
from core.artifacts.formats import is_readable
from core.ledger.checks import check_redis
from core.model.checks import Check, Status, gap, skipped
from core.repos.checks import check_repo
from core.repos.local import LocalCheckout
from core.service.proposals.plan import read_checkout
from core.service.proposals.sources import check_sources
from core.service.scan.diagnose import ClusterDoctor, Section, examine
from core.sources.checks import IN_SETTINGS
from core.sources.checks.access import check_access
from core.sources.checks.store import check_store
from gpuwaste.output.diagnosis import print_section, print_verdict
from gpuwaste.wiring import App

NO_API = gap(
    "There is no API access, so kube-state-metrics is used alone",
    "Jobs queued in Kueue are not shown, and one disruption budget protects its whole namespace.",
    IN_SETTINGS,
    "kubeconfig: ~/.kube/config",
)


def run(app: App) -> int:
    """Prints each section as it is checked. Returns the exit status: 1 if anything failed, and 0 for gaps alone."""
    checks: list[Check] = []
    for title, section in _sections(app, checks).items():
        found = list(examine(section))
        print_section(title, found)
        checks += found
    print_verdict(checks)
    return 1 if _any_failed(checks) else 0


def _sections(app: App, so_far: list[Check]) -> dict[str, Section]:
    """Returns the checks by title, not yet run. `so_far` fills as they run, so that one can depend on those before."""
    settings = app.settings
    doctor = ClusterDoctor(cache(lambda: app.scanner.open(app.at)), settings)

    def prometheus() -> Iterator[Check]:
        yield from check_store(app.prometheus, settings, int(app.at.timestamp()), settings.lookback)

    def kubernetes() -> Iterator[Check]:
        yield from check_access(app.api_server) if app.has_api_access else [NO_API]

    def cluster() -> Iterator[Check]:
        if _any_failed(so_far):
            yield skipped("Mend what failed above first")
            return
        yield from doctor.checks()
        yield from doctor.check_teams([*settings.approvers, *settings.pilot_teams])

    def redis() -> Iterator[Check]:
        yield from check_redis(app.ledger.connection)

    def slack() -> Iterator[Check]:
        workspace = app.workspace
        yield from check_slack(workspace, app.secrets.required("slack_app_token"), settings.channel, doctor.channels)
        yield check_security_channel(workspace, settings.security_channel)
        yield from check_groups(workspace, chain(settings.platform_approvers, *settings.approvers.values()))

    def github() -> Iterator[Check]:
        for repo in app.repositories.repos:
            yield from examine(partial(check_repo, repo, is_readable))

    def sources() -> Iterator[Check]:
        if _any_failed(so_far):
            yield skipped("Mend what failed above first")
            return
        if settings.checkout:
            repositories = [read_checkout(LocalCheckout(settings.checkout.expanduser()))]
        else:
            repositories = app.repositories.heads().indexed
        yield from check_sources(app.planner.finder(repositories, doctor.open_cluster().inventory))

    return {
        "Prometheus": prometheus,
        "Kubernetes": kubernetes,
        "Cluster": cluster,
        "Redis": redis if app.has_redis else _only_for_serve("REDIS_URL"),
        "Slack": slack if app.secrets.slack_bot_token else _only_for_serve("SLACK_BOT_TOKEN"),
        "GitHub": github if settings.repo else _only_for_serve("--repo"),
        **({"Sources": sources} if settings.repo or settings.checkout else {}),
    }


def _only_for_serve(name: str) -> Section:
    """Returns a section that is skipped because a setting is missing."""
    return lambda: [skipped(f"{name} is not set; only serve needs it")]


def _any_failed(checks: list[Check]) -> bool:
    return any(check.status is Status.FAILED for check in checks)
