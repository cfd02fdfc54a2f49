"""Picks one team's, namespace's, pool's or model's part of the bill."""

from collections.abc import Mapping

from core.model.base import replace
from core.model.cluster.gpu_models import model_words
from core.model.errors import QuestionError
from core.model.fleet.bill import Bill, BillLine
from core.model.names import PLATFORM, known_as, suggestion


def part_of(bill: Bill, typed: str, billed_under: Mapping[str, str]) -> tuple[str, Bill]:
    """Returns whose part of a bill someone meant, and that part. The platform's is what nobody was allocated.

    The bill has no lines for workloads, people or nodes, so `billed_under` gives the team or pool of each.
    """
    lines = [line for day in bill.days for line in day.lines]
    # A team may share its name with another team's namespace, so the first kind of name that fits is the only one.
    for kind in ("team", "namespace", "pool", "model"):
        if name := known_as(typed, {_name(line, kind) for line in lines}):
            return name, _only(bill, {line for line in lines if _name(line, kind) == name})

    words = model_words(typed)
    if of_model := {line for line in lines if words and words <= model_words(line.model)}:
        return typed.upper(), _only(bill, of_model)
    if member := known_as(typed, billed_under):
        name = billed_under[member]
        own_lines = {line for line in lines if name in (_name(line, "team"), line.pool)}
        return f"{name}, which {member} is billed under", _only(bill, own_lines)
    known = {_name(line, kind) for line in lines for kind in ("team", "namespace", "pool")} - {""}
    raise QuestionError(f"Nothing on that bill is named {typed}. {suggestion(typed, {*known, *billed_under})}")


def _name(line: BillLine, kind: str) -> str:
    return getattr(line, kind) or (PLATFORM if kind == "team" else "")


def _only(bill: Bill, lines: set[BillLine]) -> Bill:
    days = tuple(replace(day, lines=tuple(line for line in day.lines if line in lines)) for day in bill.days)
    namespaces = {line.namespace for line in lines}
    return replace(bill, days=days, quotas=tuple(quota for quota in bill.quotas if quota.namespace in namespaces))
