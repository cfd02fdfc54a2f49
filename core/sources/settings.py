"""The settings that say where the cluster is read from, and which of its labels mean what."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FilePath, HttpUrl, SecretStr

from core.model.base import SettingsGroup

# In Google's store, two clusters can have one name in different places. Mimir's federation adds the tenant.
CLUSTER_LABELS = (
    "cluster",
    "cluster_name",
    "cluster_id",
    "k8s_cluster",
    "k8s_cluster_name",
    "project_id",
    "location",
    "__tenant_id__",
)
LABEL = r"[a-zA-Z_]\w*"
MATCHER = rf"""\s*{LABEL}\s*(=|!=|=~|!~)\s*("([^"\\]|\\.)*"|'([^'\\]|\\.)*')\s*"""


def _matchers(text: str) -> str:
    """Checks PromQL label matchers, and returns them without braces, ready to add to every selector."""
    inner = text.removeprefix("{").removesuffix("}").rstrip(", ")
    if inner and not re.fullmatch(rf"{MATCHER}(,{MATCHER})*", inner):
        raise ValueError('give label matchers, such as cluster="prod"')
    return inner


def _label_name(text: str) -> str:
    if not re.fullmatch(LABEL, text):
        raise ValueError("give a Prometheus label name, such as cluster")
    return text


def _header_value(secret: SecretStr) -> SecretStr:
    if not (secret.get_secret_value().isascii() and secret.get_secret_value().isprintable()):
        raise ValueError("it has characters that an HTTP header cannot carry, such as curly quotes or a line break")
    return secret


HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class SourceSettings(SettingsGroup):
    prometheus: HttpUrl | None = None
    """The query address of Prometheus, Thanos, Mimir, VictoriaMetrics or a hosted store, with any path prefix."""
    prometheus_token: HeaderValue | None = None
    """A bearer token."""
    prometheus_token_file: Path | None = None
    """A file with a bearer token, which is read again for each request. Wins over a fixed token and a password."""
    prometheus_sign_in: Literal["auto", "google", "azure", "amazon", "none"] = "auto"
    """The cloud to sign in to: `google`, `azure`, `amazon` or `none`. With no other credential, `auto` goes by host."""
    prometheus_user: str | None = None
    """The user for basic authentication."""
    prometheus_password: SecretStr = SecretStr("")
    """The password for basic authentication."""
    prometheus_headers: dict[HeaderName, HeaderValue] = {}
    """More headers, such as `X-Scope-OrgID` or `THANOS-TENANT` for the tenant."""
    prometheus_ca_file: FilePath | None = None
    """The certificate authority to trust."""
    prometheus_cert_file: FilePath | None = None
    """A client certificate, for mutual TLS."""
    prometheus_key_file: FilePath | None = None
    """Its key, unless the certificate file holds it."""
    selector: Annotated[str, AfterValidator(_matchers)] = ""
    """Label matchers that pick one cluster out of a shared store, such as `cluster="prod"`."""
    cluster_label: Annotated[str, AfterValidator(_label_name)] | None = None
    """The label that tells clusters apart, if it is none of the usual ones. Data from several is refused."""
    keda_prometheus: HttpUrl | None = None
    """Prometheus' in-cluster address, for proposed KEDA autoscalers. Unset, it is an existing ScaledObject's."""
    kubeconfig: Path | None = None
    """A kubeconfig file, or `none` to use kube-state-metrics alone. Unset, it is found as kubectl does."""
    keep_annotation_exported: bool = False
    """Without API access: trust that kube-state-metrics exports `gpu-waste/keep`, though nothing has it yet."""
    team_label: str = "team"
    """The label on a namespace or pod that names its team."""
    channel_label: str = "gpu-waste/slack-channel"
    """The label on a namespace that names its team's Slack channel."""
    pool_label: str | None = None
    """The node label that names the pool, if it is none of the usual ones."""
    kinds: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """By `KIND.GROUP`, [the field that holds the replicas](remediations.md#other-kinds-and-charts)
    of another service.
    """
    pool_max_nodes: dict[str, Annotated[int, Field(ge=0)]] = {}
    """The most nodes that an autoscaler may give each pool. Karpenter's limits are read from the API."""
    team_channels: dict[str, str] = {}
    """Slack channel by team. Wins over the namespace's label."""
    user_teams: dict[str, str] = {}
    """Team by notebook user, for a shared hub."""

    @property
    def cluster_labels(self) -> tuple[str, ...]:
        return (self.cluster_label,) if self.cluster_label else CLUSTER_LABELS
