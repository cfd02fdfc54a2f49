"""gpuwaste doctor"""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial
from itertools import chain

from bot.delivery.checks import check_groups, check_security_channel, check_slack
from bot.delivery.workspace import Workspace
from core.ledger.checks import check_redis
from core.model.checks import Check, Status, gap, skipped
from core.repos.checks import check_repo
from core.service.scan.diagnose import ClusterDoctor, Section, examine
from core.sources.checks import SETTINGS
from core.sources.checks.access import check_access
from core.sources.checks.store import check_store
from gpuwaste import wiring
from gpuwaste.output.diagnosis import print_section, print_verdict
from gpuwaste.settings import Secrets, Settings

NO_API = gap(
    "There is no API access, so kube-state-metrics is used alone",
    "Jobs queued in Kueue are not shown, and one disruption budget protects its whole namespace.",
    SETTINGS,
    "kubeconfig: ~/.kube/config",
)


def run(settings: Settings) -> int:
    """The exit status: 1 if anything failed. Gaps alone leave it 0."""
    checks: list[Check] = []
    for title, section in _sections(settings, Secrets(), checks).items():
        found = list(examine(section))
        print_section(title, found)
        checks += found
    print_verdict(checks)
    return int(_any_failed(checks))


def _sections(settings: Settings, secrets: Secrets, so_far: list[Check]) -> dict[str, Section]:
    at = int((settings.at or datetime.now(UTC)).timestamp())
    doctor = ClusterDoctor(cache(lambda: wiring.scanner(settings, secrets)), at)

    def access() -> Iterator[Check]:
        yield from check_access(wiring.api_server(settings)) if wiring.has_api_access(settings) else [NO_API]

    def cluster() -> Iterator[Check]:
        checks = chain(doctor.checks(), doctor.check_teams([*settings.approvers, *settings.pilot_teams]))
        yield from [skipped("Mend what failed above first")] if _any_failed(so_far) else checks

    def redis() -> Iterator[Check]:
        yield from check_redis(wiring.connection(secrets.required("redis_url"), settings))

    def slack() -> Iterator[Check]:
        workspace, app_token = Workspace(wiring.slack_client(secrets)), secrets.required("slack_app_token")
        yield from check_slack(workspace, app_token, settings.channel, doctor.channels)
        yield check_security_channel(workspace, settings.security_channel)
        yield from check_groups(workspace, chain(settings.platform_approvers, *settings.approvers.values()))

    def github() -> Iterator[Check]:
        for repo in wiring.repos(settings, secrets):
            yield from examine(partial(check_repo, repo))

    return {
        "Prometheus": lambda: check_store(wiring.prometheus(settings), settings, at, settings.lookback),
        "Kubernetes": access,
        "Cluster": cluster,
        "Redis": redis if secrets.redis_url else _only_for_serve("REDIS_URL"),
        "Slack": slack if secrets.slack_bot_token else _only_for_serve("SLACK_BOT_TOKEN"),
        "GitHub": github if settings.repo else _only_for_serve("--repo"),
    }


def _only_for_serve(name: str) -> Section:
    return lambda: [skipped(f"{name} is not set; only serve needs it")]


def _any_failed(checks: list[Check]) -> bool:
    return any(check.status is Status.FAILED for check in checks)
