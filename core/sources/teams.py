"""Says which team a pod belongs to, and which Slack channel is that team's."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from core.sources.objects.types import Meta
from core.sources.owner_chain import OwnerChain
from core.sources.settings import SourceSettings


@dataclass(frozen=True)
class Teams:
    namespaces: Mapping[str, Meta]
    settings: SourceSettings

    def of_pod(self, chain: OwnerChain) -> str:
        """Returns the team that the settings give a pod's user, or else the pod's team label, or
        else its namespace's.
        """
        return (
            self.settings.user_teams.get(chain.user or "")
            or chain.pod.meta.labels.get(self.settings.team_label)
            or self.of_namespace(chain.pod.namespace)
        )

    def of_namespace(self, namespace: str) -> str:
        """Returns the team in a namespace's label. With no label, the namespace is a team of its own."""
        return self.namespaces.get(namespace, Meta()).labels.get(self.settings.team_label) or namespace

    def channel(self, team: str, namespace: str) -> str | None:
        """Returns the channel for a team's workload in a namespace.

        That is never another team's channel, though the namespace may be another team's, as a shared hub's is.
        """
        own_channels = self._channels.get(team, {})
        return (
            self.settings.team_channels.get(team)
            or own_channels.get(namespace)
            or next(iter(own_channels.values()), None)
        )

    @cached_property
    def _channels(self) -> dict[str, dict[str, str]]:
        """The channels in the namespaces' labels, by team and then by namespace."""
        channels: dict[str, dict[str, str]] = defaultdict(dict)
        for namespace, meta in sorted(self.namespaces.items()):
            if channel := meta.labels.get(self.settings.channel_label):
                channels[self.of_namespace(namespace)][namespace] = channel
        return channels
