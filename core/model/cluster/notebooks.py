"""The settings that say which hub a notebook belongs to, and how that hub's culler reaches gpuwaste."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field, FilePath, HttpUrl

from core.model.base import SettingsGroup

# These three are written into hubs' values, which outlive any release of gpuwaste, so they never change.
STOP_LIST_PATH = "/v1/notebooks-to-stop"
TOKEN_AUDIENCE = "gpuwaste"
ASKS_EVERY_SECONDS = 300

USER = "{user}"
NAME_PATTERN = r"[a-z0-9.-]*((\*|\{user\})[a-z0-9.-]*)?"


def _pattern(text: str) -> str:
    if not re.fullmatch(rf"(?=[^/]){NAME_PATTERN}(/(?=.){NAME_PATTERN})?", text):
        raise ValueError("give NAMESPACE or NAMESPACE/POD, each with at most one * or {user}, such as jhub-{user}")
    return text


def _plain_address(url: HttpUrl) -> HttpUrl:
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("give an address with no password or query, since it is written into a hub's values")
    return url


class HubPod(NamedTuple):
    """A pod that the settings call a notebook. `user` is what stood for `{user}` in its pattern, if that has one."""

    user: str | None


class NotebookSettings(SettingsGroup):
    culler_url: Annotated[HttpUrl, AfterValidator(_plain_address)] | None = None
    """Where JupyterHub reaches `listen`. If set, [the GPU culler](notebooks.md) is proposed in place of a timeout."""
    culler_notice_hours: float = Field(default=4, ge=1, le=168)
    """How long after its owner's warning an idle notebook is stopped."""
    culler_keys_file: FilePath | None = None
    """Without API access: the keys that verify a hub's token, from `kubectl get --raw /openid/v1/jwks`."""
    user_namespaces: dict[
        Annotated[str, Field(max_length=300), AfterValidator(_pattern)],
        Annotated[str, Field(pattern=r"^[a-z0-9-]{1,63}$")],
    ] = {}
    """A hub's own namespace, by [the pattern of its users' namespaces](notebooks.md#a-namespace-for-each-user)."""

    @property
    def stop_list_url(self) -> str | None:
        return str(self.culler_url).rstrip("/") + STOP_LIST_PATH if self.culler_url else None

    def hub_namespace(self, namespace: str) -> str:
        """Returns the namespace of the hub whose notebooks run in a namespace. Mostly they are the same."""
        if namespace in self.user_namespaces.values():
            return namespace
        for pattern, hub in self.user_namespaces.items():
            if _regex(pattern.partition("/")[0]).fullmatch(namespace):
                return hub
        return namespace

    def served_with(self, namespaces: Iterable[str], candidates: Iterable[str]) -> frozenset[str]:
        """Returns some notebooks' namespaces, and those of the candidates that the same hubs spawn into."""
        own = frozenset(namespaces)
        hubs = {self.hub_namespace(namespace) for namespace in own}
        return own | {namespace for namespace in candidates if self.hub_namespace(namespace) in hubs}

    def hub_pod(self, namespace: str, name: str) -> HubPod | None:
        """Says whether a pattern with a pod's name takes a pod for a notebook."""
        for pattern in self.user_namespaces:
            if "/" in pattern and (match := _regex(pattern).fullmatch(f"{namespace}/{name}")):
                return HubPod(match.groupdict().get("user"))
        return None


@cache
def _regex(pattern: str) -> re.Pattern[str]:
    """Compiles a pattern. Where `{user}` stands twice, both must be the same name."""
    text = re.escape(pattern).replace(r"\*", "[^/]*")
    text = text.replace(re.escape(USER), "(?P<user>[^/]+)", 1)
    return re.compile(text.replace(re.escape(USER), "(?P=user)"))
