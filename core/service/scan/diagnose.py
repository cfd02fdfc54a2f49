"""Runs the checks of `doctor`. One that fails ends its own section, and no other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from core.decision.authority import ANY_TEAM
from core.model.checks import Check, Status, gap
from core.model.errors import GpuWasteError
from core.model.words import listing
from core.pricing.checks import check_prices
from core.pricing.rates import PricingSettings
from core.sources.checks.cluster import check_cluster
from core.sources.source import ClusterReader

Section = Callable[[], Iterable[Check]]
"""A function that makes the checks on one subject."""


def examine(section: Section) -> Iterator[Check]:
    """Yields a section's checks. An error becomes the last of them."""
    try:
        yield from section()
    except GpuWasteError as error:
        yield Check(status=Status.FAILED, seen=str(error))


@dataclass
class ClusterDoctor:
    """Makes the checks that need to know who holds which GPUs. It reads the cluster once for them all."""

    open_cluster: Callable[[], ClusterReader]
    pricing: PricingSettings

    def checks(self) -> Iterator[Check]:
        yield from check_cluster(self._reader.builder)
        yield check_prices(self._reader.inventory.nodes.values(), self.pricing)

    def check_teams(self, named: Iterable[str]) -> Iterator[Check]:
        """Yields a gap if the settings name a team that has no GPU workload."""
        teams = {workload.team.lower() for workload in self._reader.inventory.workloads.values()}
        unknown = sorted(set(named) - teams - {ANY_TEAM})
        if unknown:
            yield gap(
                f"No GPU workload belongs to a team named {listing(unknown)}",
                "If that is a typo, its rule applies to nobody.",
                "In approvers or pilot_teams, the teams to choose from are",
                ", ".join(sorted(teams)),
            )

    @property
    def channels(self) -> set[str]:
        """The teams' Slack channels. If the cluster cannot be read there are none, and another check says why."""
        try:
            return {workload.channel for workload in self._reader.inventory.workloads.values() if workload.channel}
        except GpuWasteError:
            return set()

    @cached_property
    def _reader(self) -> ClusterReader:
        return self.open_cluster()
