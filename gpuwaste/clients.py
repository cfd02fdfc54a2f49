"""Builds the clients of Redis, GitHub, Slack and Claude, with the timeouts and retries that suit each.

Each function imports its own SDK, since together they take over a second and a scan needs few of them.
"""

import re
from functools import cache, partial
from typing import TYPE_CHECKING

from core.model.errors import GpuWasteError
from core.repos.settings import RepoSettings
from gpuwaste.settings import Secrets

if TYPE_CHECKING:
    from anthropic import Anthropic
    from github.Auth import AppAuth
    from slack_sdk import WebClient

    from core.ledger.connection import Connection
    from core.repos.github_repo import GitHubRepo

REDIS_TIMEOUT_SECONDS = 5.0
# These are stripped from the URL, which other programs may share, because they change the format of the replies.
UNSUPPORTED_REDIS_OPTIONS = re.compile(r"(?<=[?&])(decode_responses=\w*|legacy_responses=\w*|protocol=3)(?=&|$)")
CLAUDE_TIMEOUT_SECONDS = 60


def redis_connection(url: str, cluster: str, timeout: float = REDIS_TIMEOUT_SECONDS) -> "Connection":
    """Returns a connection to one cluster's keys. It opens no socket until it is used."""
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry

    from core.ledger.connection import Connection

    url = UNSUPPORTED_REDIS_OPTIONS.sub("", url)
    try:
        client = redis.Redis.from_url(
            url, socket_timeout=timeout, socket_connect_timeout=min(1, timeout), retry=Retry(NoBackoff(), 1)
        )
        client.connection_pool.make_connection()  # opens nothing, but is where the URL's options are checked
    except (ValueError, TypeError):
        raise GpuWasteError(
            "REDIS_URL is not valid: give one such as redis://localhost:6379/0, or rediss:// for TLS."
        ) from None
    return Connection(client, cluster)


def claude_client(secrets: Secrets) -> "Anthropic":
    """Returns a client that never retries, since Retry-After may be long. The rules' choice is used instead."""
    key = secrets.required("anthropic_api_key")
    from anthropic import Anthropic

    return Anthropic(api_key=key, base_url=secrets.anthropic_base_url, timeout=CLAUDE_TIMEOUT_SECONDS, max_retries=0)


def github_repos(settings: RepoSettings, secrets: Secrets) -> list["GitHubRepo"]:
    """Returns the repositories that pull requests go to, reached as a GitHub App if one is set, or else by token."""
    from github import Auth, Github, GithubIntegration

    from core.repos.github_repo import APP, TOKEN, GitHubRepo

    url = secrets.github_api_url.rstrip("/")
    app = _github_app(secrets)
    token = None if app else Auth.Token(secrets.required("github_token"))

    @cache
    def auth(name: str) -> Auth.Auth | None:
        """Returns the credentials for a repository. An App's installation is looked up once, and renews its token."""
        if not app:
            return token
        installation = GithubIntegration(auth=app, base_url=url).get_repo_installation(*name.split("/"))
        return app.get_installation_auth(installation.id)

    def connect(name: str, lazy: bool) -> Github:
        # No retries inside the client: it would repeat a POST. The job is retried, and checks what it has made.
        return Github(
            auth=auth(name),
            base_url=url,
            retry=None,
            lazy=lazy,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )

    credentials = APP if app else TOKEN
    return [GitHubRepo(partial(connect, name), name, branch, credentials) for name, branch in settings.branches.items()]


def _github_app(secrets: Secrets) -> "AppAuth | None":
    """Returns the GitHub App's credentials, checked by signing with them, or None if no App is set."""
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
    """Returns a client that retries only when it is rate limited.

    The SDK's default would send a post again when the connection drops, and so could post it twice.
    """
    from slack_sdk import WebClient
    from slack_sdk.http_retry import RateLimitErrorRetryHandler

    retry = RateLimitErrorRetryHandler(max_retry_count=3)
    return WebClient(secrets.required("slack_bot_token"), secrets.slack_api_url, retry_handlers=[retry])
