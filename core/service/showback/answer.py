"""Answers /gpuwaste showback from a bill, which is whole or narrowed to a name."""

from core.fleet.bill_parts import names_on, part_of
from core.fleet.showback import Showback, showback
from core.model.base import replace
from core.model.directory import Directory
from core.model.fleet.bill import Bill
from core.model.names import known_as
from core.service.clicks.questions import ShowbackQuestion


def showback_answer(bill: Bill, asked: ShowbackQuestion, directory: Directory) -> Showback:
    by = asked.by
    typed = asked.name
    if not typed:
        known = names_on(bill) | directory.names
        typed = next((word for word in asked.possible_names if known_as(word, known)), "")
    if not typed or not bill.days:
        return showback(bill, by)
    name, part = part_of(bill, typed, directory)
    teams = {line.team for day in part.days for line in day.lines}
    if by == "team" and len(teams) == 1:
        by = "pool"  # one team's bill by team would be a single row
    return replace(showback(part, by), whose=name)
