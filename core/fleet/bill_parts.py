"""Picks one team's, namespace's, pool's or model's part of the bill."""

from core.model.base import replace
from core.model.cluster.gpu_models import is_model
from core.model.directory import Directory
from core.model.errors import QuestionError
from core.model.fleet.bill import Bill, BillLine
from core.model.names import NOBODYS, PLATFORM, known_as, suggestion
from core.model.words import listing

# A team may share its name with another team's namespace, so the first kind of name that fits is the only one.
KINDS_OF_NAME = ("team", "namespace", "pool", "model")


def part_of(bill: Bill, typed: str, directory: Directory) -> tuple[str, Bill]:
    """Returns whose part of a bill someone meant, and that part. The platform's is what nobody was allocated.

    The bill has no lines for workloads, people or nodes. They get their team's or their pool's, and the name says so.
    """
    lines = {line for day in bill.days for line in day.lines}
    known = names_on(bill) | directory.names | {PLATFORM}
    name = known_as(typed, known, directory.workloads)
    if not name and typed.lower() == NOBODYS:
        name = PLATFORM
    for kind in KINDS_OF_NAME:
        if own_lines := {line for line in lines if name and known_as(name, [_name(line, kind)])}:
            return _name(next(iter(own_lines)), kind), _only(bill, own_lines)

    if pool := directory.pool_of_node.get(name or ""):
        return f"{pool}, which {name} is billed under", _only(bill, {line for line in lines if line.pool == pool})
    if teams := sorted({workload.team for workload in directory.workloads if name in workload.own_names}):
        whose = f"{listing(teams)}, which {name} is billed under"
        return whose, _only(bill, {line for line in lines if line.team in teams})
    if of_model := {line for line in lines if is_model(typed, line.model)}:
        return typed.upper(), _only(bill, of_model)
    if name:
        raise QuestionError(f"That bill has no GPU-hours for {name}.")
    raise QuestionError(f"Nothing on that bill is named {typed}. {suggestion(typed, known)}")


def names_on(bill: Bill) -> set[str]:
    return {_name(line, kind) for day in bill.days for line in day.lines for kind in KINDS_OF_NAME} - {""}


def _name(line: BillLine, kind: str) -> str:
    return getattr(line, kind) or (PLATFORM if kind == "team" else "")


def _only(bill: Bill, lines: set[BillLine]) -> Bill:
    days = tuple(replace(day, lines=tuple(line for line in day.lines if line in lines)) for day in bill.days)
    namespaces = {line.namespace for line in lines}
    return replace(bill, days=days, quotas=tuple(quota for quota in bill.quotas if quota.namespace in namespaces))
