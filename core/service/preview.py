"""What a scan would have the bot say, worked out with nothing stored and nothing sent."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from core.artifacts.render import Rendered
from core.decision.remedies import is_worth_a_card
from core.decision.rules import Decider
from core.decision.settings import DecisionSettings
from core.model.decisions import Hold
from core.model.findings import Finding, Report
from core.model.showback import Books
from core.service.announce import owners_to_tell
from core.service.draft import Drafter
from core.service.repositories import Repositories
from core.service.scan import Scanner
from core.service.showback import Accountant


class Preview(NamedTuple):
    report: Report
    cards: dict[str, list[Rendered]]
    notices: dict[str, Finding]
    books: Books


@dataclass(frozen=True)
class Previewer:
    scanner: Scanner
    decide: Decider
    drafter: Drafter
    repositories: Repositories
    settings: DecisionSettings

    def preview(self, now: datetime, held: Mapping[str, Hold]) -> Preview:
        indexed, look = self.repositories.heads().indexed, self.scanner.look(now)
        survey = self.decide(self.scanner.survey(look), held)
        cards: dict[str, list[Rendered]] = defaultdict(list)
        for remedy in self.drafter.remedies(survey, held):
            if self.settings.is_in_pilot(*remedy.teams) and is_worth_a_card(remedy, self.settings):
                cards[remedy.card].append(self.drafter.render(remedy, indexed, survey))
        books = Accountant(self.scanner, look, survey, held).for_cards() or Books(start=now, end=now, days=())
        return Preview(self.scanner.report(survey), dict(cards), owners_to_tell(survey, held, self.settings), books)
