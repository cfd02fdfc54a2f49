"""Run the adapters' checks. One that fails ends its own section, and no other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from core.decision.authority import ANY_TEAM
from core.model.checks import Check, Status, gap
from core.model.errors import GpuWasteError
from core.model.words import listing
from core.pricing.checks import check_prices
from core.service.scan.scanner import Scanner
from core.sources.checks.cluster import check_cluster
from core.sources.source import ClusterReader

Section = Callable[[], Iterable[Check]]


def examine(section: Section) -> Iterator[Check]:
    try:
        yield from section()
    except GpuWasteError as error:
        yield Check(status=Status.FAILED, seen=str(error))


@dataclass
class ClusterDoctor:
    """The checks that need a scan's first look, which is taken once."""

    scanner: Callable[[], Scanner]
    at: float

    def checks(self) -> Iterator[Check]:
        yield from check_cluster(self._look.census)
        yield check_prices(self._look.inventory.nodes.values(), self.scanner().pricing)

    def check_teams(self, named: Iterable[str]) -> Iterator[Check]:
        teams = {workload.team.lower() for workload in self._look.inventory.workloads.values()}
        if unknown := sorted(set(named) - teams - {ANY_TEAM}):
            yield gap(
                f"No GPU workload belongs to a team named {listing(unknown)}",
                "If that is a typo, its rule applies to nobody.",
                "In approvers or pilot_teams, the teams to choose from are",
                ", ".join(sorted(teams)),
            )

    @property
    def channels(self) -> set[str]:
        """The teams' channels, if the cluster can be read. If not, that has been said elsewhere."""
        try:
            return {workload.channel for workload in self._look.inventory.workloads.values() if workload.channel}
        except GpuWasteError:
            return set()

    @cached_property
    def _look(self) -> ClusterReader:
        return self.scanner().source.look(self.at)
