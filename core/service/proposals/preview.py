"""Works out what a scan would have the bot say, for a dry run. Nothing is stored and nothing is sent."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from core.artifacts.plan import PlannedProposal
from core.artifacts.repository import Repository
from core.decision.rules import Decider
from core.model.fleet.bill import Bill
from core.model.remedies.decisions import Hold
from core.model.waste.findings import Finding, Report
from core.service.proposals.announce import owners_to_tell
from core.service.proposals.planner import ProposalPlanner
from core.service.scan.scanner import Scanner
from core.service.showback.billing import BillReader


class Preview(NamedTuple):
    report: Report
    cards: dict[str, list[PlannedProposal]]
    """The proposals on each card, by its id."""
    notices: dict[str, Finding]
    """The workloads whose owners would get a direct message, by key."""
    bill: Bill
    holds: Mapping[str, Hold]


@dataclass(frozen=True)
class Previewer:
    scanner: Scanner
    decide: Decider
    planner: ProposalPlanner
    read_repositories: Callable[[], list[Repository]]

    def preview(self, now: datetime, holds: Mapping[str, Hold]) -> Preview:
        repositories = self.read_repositories()
        reader = self.scanner.open(now)
        scan_result = self.decide(self.scanner.scan_with(reader, cache=self.scanner.cache()), holds)
        cards: dict[str, list[PlannedProposal]] = defaultdict(list)
        for remedy in self.planner.remedies(scan_result, holds):
            cards[remedy.card].append(self.planner.plan_edits(remedy, repositories, scan_result.inventory))
        bill = BillReader(self.scanner, reader, scan_result, holds).for_cards()
        return Preview(
            report=self.scanner.report(scan_result),
            cards=dict(cards),
            notices=owners_to_tell(scan_result, holds, self.planner.decisions),
            bill=bill or Bill(start=now, end=now, days=()),
            holds=holds,
        )
