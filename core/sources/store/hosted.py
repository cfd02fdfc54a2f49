"""Tells from the settings whether the store is Google's, Azure's or Amazon's, each of which has its own rules."""

import re

from core.sources.settings import SourceSettings

# Each pattern fits a whole host name, so that no look-alike domain is ever sent a cloud's credentials.
HOSTS = {
    "google": re.compile(r"monitoring\.googleapis\.com"),
    "azure": re.compile(r"([\w-]+\.)+(?P<audience>prometheus\.monitor\.azure\.(com|us|cn))"),
    "amazon": re.compile(
        r"([\w-]+\.)?aps-workspaces(-fips)?\.(?P<region>[a-z]+(-[a-z]+)+-\d+)\.((vpce\.)?amazonaws\.com(\.cn)?|api\.aws)"
    ),
}


def provider_of(settings: SourceSettings) -> str | None:
    """Returns the cloud that `prometheus_sign_in` names, or else the one whose store the address is."""
    if settings.prometheus_sign_in in HOSTS:
        return settings.prometheus_sign_in
    return next((provider for provider in HOSTS if match_host(provider, settings)), None)


def match_host(provider: str, settings: SourceSettings) -> re.Match[str] | None:
    """Returns the parts of the store's host name, if it is one of a cloud's own."""
    host = settings.prometheus.host if settings.prometheus else None
    return HOSTS[provider].fullmatch(host or "")
