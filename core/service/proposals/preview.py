"""What a scan would have the bot say, worked out with nothing stored and nothing sent."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from core.artifacts.plan import PlannedProposal
from core.decision.remedies import is_worth_a_card
from core.decision.rules import Decider
from core.decision.settings import DecisionSettings
from core.model.fleet.bill import Bill
from core.model.remedies.decisions import Hold
from core.model.waste.findings import Finding, Report
from core.service.proposals.announce import owners_to_tell
from core.service.proposals.planner import ProposalPlanner
from core.service.proposals.repositories import Repositories
from core.service.scan.scanner import Scanner
from core.service.showback.billing import BillReader


class Preview(NamedTuple):
    report: Report
    cards: dict[str, list[PlannedProposal]]
    notices: dict[str, Finding]
    books: Bill


@dataclass(frozen=True)
class Previewer:
    scanner: Scanner
    decide: Decider
    planner: ProposalPlanner
    repositories: Repositories
    settings: DecisionSettings

    def preview(self, now: datetime, held: Mapping[str, Hold]) -> Preview:
        indexed, look = self.repositories.heads().indexed, self.scanner.look(now)
        scan_result = self.decide(self.scanner.scan_result(look), held)
        cards: dict[str, list[PlannedProposal]] = defaultdict(list)
        for remedy in self.planner.remedies(scan_result, held):
            if self.settings.is_in_pilot(*remedy.teams) and is_worth_a_card(remedy, self.settings):
                cards[remedy.card].append(self.planner.plan_edits(remedy, indexed, scan_result))
        books = BillReader(self.scanner, look, scan_result, held).for_cards() or Bill(start=now, end=now, days=())
        return Preview(
            self.scanner.report(scan_result), dict(cards), owners_to_tell(scan_result, held, self.settings), books
        )
