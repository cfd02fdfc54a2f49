"""Answers /gpuwaste showback from a bill, which is whole or narrowed to a name."""

from core.fleet.bill_parts import part_of
from core.fleet.showback import Showback, showback
from core.ledger.store import LATEST, Transaction
from core.model.base import replace
from core.model.fleet.bill import Bill
from core.model.names import PLATFORM, own_names
from core.model.waste.findings import Subject
from core.service.clicks.questions import ShowbackQuestion


def showback_answer(tx: Transaction, bill: Bill, asked: ShowbackQuestion) -> Showback:
    if not asked.name or not bill.days:
        return showback(bill, asked.by)
    name, part = part_of(bill, asked.name, _billed_under(tx))
    teams = {line.team for day in part.days for line in day.lines}
    # One team's bill by team would be a single row.
    by = "pool" if asked.by == "team" and len(teams) == 1 else asked.by
    return replace(showback(part, by), whose=name)


def _billed_under(tx: Transaction) -> dict[str, str]:
    """Returns the team of each workload and owner that Slack has shown, and the pool of each such node."""
    groups: dict[str, str] = {}
    report = tx.reports.get(LATEST)
    for finding in report.findings if report else ():
        groups |= dict.fromkeys(finding.idle_gpus_by_node, finding.node_pool or PLATFORM)
        groups |= dict.fromkeys(own_names(finding, finding.user), finding.team or finding.node_pool or PLATFORM)
    owners = tx.owners.get(LATEST)
    for owned in owners.workloads if owners else ():
        groups |= dict.fromkeys(own_names(Subject.model_validate(owned), owned.user), owned.team)
    return groups
