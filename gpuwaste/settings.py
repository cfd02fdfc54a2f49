"""Joins every folder's settings into one flat list, and loads them.

A flag wins over the environment, and that over the file.
"""

import difflib
import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, ValidationInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from bot.delivery.settings import DeliverySettings
from core.artifacts.settings import ArtifactSettings
from core.decision.authority import AuthoritySettings
from core.decision.settings import DecisionSettings
from core.fleet.settings import AlertSettings, ShowbackSettings
from core.ledger.settings import LedgerSettings
from core.miner.settings import MinerSettings
from core.model.base import SettingsGroup
from core.model.cluster.notebooks import NotebookSettings
from core.model.errors import GpuWasteError, why_invalid
from core.pricing.rates import PricingSettings
from core.repos.settings import RepoSettings
from core.service.scan.fit_settings import FitSettings
from core.sources.settings import SourceSettings
from core.waits.admission.settings import AdmissionSettings
from core.waits.settings import WaitSettings

PREFIX = "GPUWASTE_"
# Kubernetes sets these in every pod beside a Service whose name starts with gpuwaste.
SERVICE_LINK = re.compile(r".*_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_\w+)?)")
EMPTY = "it is empty; a value that starts with # needs quotes"
# Anything shorter would be found inside ordinary words.
SHORTEST_SECRET = 6
NEEDED_SECRETS = {
    "slack_bot_token": "the Slack app's bot token, which starts with xoxb-",
    "slack_app_token": "the Slack app's app-level token, which starts with xapp-",
    "github_token": "a token that may write the repository's contents and pull requests",
    "anthropic_api_key": "a key for Claude's API, or leave the decider at rules",
    "redis_url": "where decisions are to be kept, such as redis://localhost:6379/0",
}


def _past(time: datetime) -> datetime:
    """Checks `--at`. A time in 1970 is taken for a mistake, such as a year that was read as Unix seconds."""
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    if not 365 * 86400 < time.timestamp() <= datetime.now(UTC).timestamp() + 60:
        raise ValueError("give a time that has passed, such as 2026-01-31T09:00Z")
    return time


def _host_and_port(text: object) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]*):(\d{1,5})", str(text))
    if not match or int(match[2]) > 65535:
        raise ValueError("give it as HOST:PORT, such as 127.0.0.1:8080")
    return match[1], int(match[2])


def _endpoint(url: str, info: ValidationInfo) -> str:
    """Checks the address of an outside service."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/\S*)?", url):
        raise GpuWasteError(f"{str(info.field_name).upper()} is not valid: give a URL that starts with https://.")
    return url


Endpoint = Annotated[str, AfterValidator(_endpoint)]


class CommandSettings(SettingsGroup):
    """The settings that only the command line uses."""

    format: Annotated[Literal["table", "json", "csv", "markdown"], BeforeValidator(lambda text: str(text).lower())] = (
        "table"
    )
    """How a command prints: `table`, `json`, `csv` or `markdown`."""
    at: Annotated[datetime, AfterValidator(_past)] | None = None
    """The time to judge instead of now, as ISO 8601 (UTC unless it says otherwise) or Unix seconds."""
    listen: Annotated[tuple[str, int], BeforeValidator(_host_and_port)] | None = None
    """Where `serve` answers `/healthz`, `/readyz` and `/metrics`, as `HOST:PORT`. `webhook` listens there too."""
    tls_cert_file: Path | None = None
    """The certificate that `webhook` serves with, in PEM. It is read again when it changes."""
    tls_key_file: Path | None = None
    """Its key."""
    dry_run: bool = False
    """Whether `serve` prints its cards and diffs, and sends nothing."""
    checkout: Path | None = None
    """The local checkout that `plan` works on and `doctor` looks in. A dry run reads it if `repo` is unset."""
    write: bool = False
    """Whether `plan` makes its edits, besides showing them."""
    gpus: int | None = Field(default=None, ge=1)
    """The number of GPUs that `fit` or `queue` is asked about."""
    arrivals_per_hour: float | None = Field(default=None, gt=0)
    """For `queue` without a cluster: how many one-GPU jobs arrive in an hour."""
    mean_hours: float | None = Field(default=None, gt=0)
    """For `queue` without a cluster: how long a job runs on average."""
    predictions: Path | None = None
    """The CSV file to which `backtest` writes each scored job's probability."""
    from_job: str | None = None
    """The first job that `backtest` scores. Unset, it scores the last 30%."""


class Settings(
    CommandSettings,
    AdmissionSettings,
    WaitSettings,
    AlertSettings,
    FitSettings,
    ShowbackSettings,
    NotebookSettings,
    DeliverySettings,
    RepoSettings,
    ArtifactSettings,
    LedgerSettings,
    AuthoritySettings,
    DecisionSettings,
    PricingSettings,
    MinerSettings,
    SourceSettings,
):
    """Every setting. Each part of gpuwaste is typed to take only its own group."""


class Secrets(BaseSettings):
    """Tokens and addresses. They come from the environment alone, under the names that each service's own tools use."""

    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True)

    slack_bot_token: SecretStr | None = None
    slack_app_token: SecretStr | None = None
    slack_api_url: Endpoint = "https://slack.com/api/"
    github_token: SecretStr | None = None
    github_api_url: Endpoint = "https://api.github.com"
    github_app_id: str | None = None
    github_app_private_key: SecretStr | None = None
    anthropic_api_key: SecretStr | None = None
    anthropic_base_url: Endpoint = "https://api.anthropic.com"
    redis_url: SecretStr | None = None

    def required(self, name: str) -> str:
        """Returns a secret's value, or raises an error that says what to set it to."""
        if not (secret := getattr(self, name)):
            raise GpuWasteError(f"{name.upper()} is not set. Set it to {NEEDED_SECRETS[name]}.")
        value: str = secret.get_secret_value().strip()
        if not (value and value.isascii() and value.isprintable()):
            raise GpuWasteError(
                f"{name.upper()} has characters that do not belong in it. Set it to {NEEDED_SECRETS[name]}."
            )
        return value


def secret_texts(settings: Settings, secrets: Secrets) -> list[str]:
    """Returns every text that no log may show, such as tokens and the password in a Redis URL."""
    values = [value for _, value in (*settings, *secrets)] + list(settings.prometheus_headers.values())
    texts = [value.get_secret_value() for value in values if isinstance(value, SecretStr)]
    passwords = [password for text in texts for password in re.findall(r"^rediss?://[^:@]*:(.+)@", text)]
    return [text for text in (*texts, *passwords) if len(text) >= SHORTEST_SECRET]


class _FromEnvironment(Settings, BaseSettings):
    """The settings as `GPUWASTE_*` variables, which pydantic-settings parses."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)


def load(config: Path | None, flags: Mapping[str, object]) -> Settings:
    """Merges the file, the environment and the flags. An error names the place where the bad value was given."""
    if not config and os.environ.get(f"{PREFIX}CONFIG"):
        config = Path(os.environ[f"{PREFIX}CONFIG"])
    values: dict[str, Any] = {}
    origins = {}
    if config:
        for key, value in _from_file(config).items():
            values[key] = value
            origins[key] = f"{key} in {config}"
    for key, value in _from_environment().items():
        values[key] = value
        origins[key] = f"{PREFIX}{key.upper()}"
    for key, value in flags.items():
        if value is not None:
            values[key] = value
            origins[key] = f"--{key.replace('_', '-')}"

    try:
        return Settings.model_validate(values)
    except ValidationError as failure:
        error = failure.errors()[0]
        key, *inner = map(str, error["loc"])
        if error["type"] == "extra_forbidden":
            raise _unknown_setting(origins[key], key) from None
        entry = f" ({inner[0]})" if inner else ""
        raise GpuWasteError(f"{origins[key]}{entry} is not valid: {_advice(failure)}.") from None


def _advice(failure: ValidationError) -> str:
    """Says how to mend the first invalid value, without repeating the value, which may be a secret."""
    error = failure.errors()[0]
    if error["input"] is None:
        return EMPTY
    if error["type"].startswith("url"):
        return "give a URL, such as http://localhost:9090"
    if error["type"] == "tuple_type":
        return "give a list, such as [a, b]"
    if error["type"].startswith("float_parsing"):
        return "give a plain number, such as 2.50"
    text = why_invalid(failure)
    return text[:1].lower() + text[1:]


def _unknown_setting(origin: str, key: str) -> GpuWasteError:
    """Returns the error for a name that is no setting, with the one that was probably meant."""
    if key.lower() in Secrets.model_fields:
        return GpuWasteError(f"{origin} is not a setting. Put it in the environment as {key.upper()}.")
    nearest = difflib.get_close_matches(key.lower().removesuffix("_url"), Settings.model_fields, 1, cutoff=0.5)
    if not nearest:
        return GpuWasteError(f"{origin} is not a setting. docs/settings.md lists them.")
    meant = f"{PREFIX}{nearest[0].upper()}" if origin.startswith(PREFIX) else nearest[0]
    return GpuWasteError(f"{origin} is not a setting. Did you mean {meant}?")


def _from_environment() -> dict[str, Any]:
    """Reads the `GPUWASTE_*` variables. A misspelt one is an error, since it would otherwise be ignored in silence."""
    for name in os.environ:
        if not name.startswith(PREFIX) or SERVICE_LINK.fullmatch(name):
            continue
        key = name.removeprefix(PREFIX).lower()
        if key != "config" and key not in Settings.model_fields:
            raise _unknown_setting(name, key)
    try:
        return EnvSettingsSource(_FromEnvironment)()
    except SettingsError as error:
        quoted_field = str(error).split('"')[1]
        name = f"{PREFIX}{quoted_field.upper()}"
        raise GpuWasteError(f"""{name} is not valid: give JSON, such as {{"a": "b"}} or ["a"].""") from None


def _from_file(path: Path) -> dict[str, Any]:
    """Reads the settings file. A key with no value is unset, unless a # has probably made a comment of a channel."""
    from gpuwaste import settings_file  # it loads the parser of every format

    content = settings_file.read(path)
    if content.get("channel", "") is None:
        raise GpuWasteError(f"channel in {path} is not valid: {EMPTY}.")
    return {key: value for key, value in content.items() if value is not None or key not in Settings.model_fields}
