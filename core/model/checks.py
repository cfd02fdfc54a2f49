"""The results that `gpuwaste doctor` prints: one for each connection, permission, metric or label."""

from enum import StrEnum

from core.model.base import Frozen


class Status(StrEnum):
    """How a check came out. With a gap gpuwaste still works but sees less, and with a failure it cannot work."""

    OK = "ok"
    GAP = "gap"
    FAILED = "failed"
    SKIPPED = "skipped"


class Check(Frozen):
    """One line of `doctor`, with the fix if something is missing."""

    status: Status
    seen: str
    """What was found."""
    lost: str = ""
    """What gpuwaste cannot do while the gap stays."""
    where: str = ""
    """Where the fix goes, such as a Helm chart's values."""
    mend: str = ""
    """The text to paste there."""


def ok(seen: str) -> Check:
    return Check(status=Status.OK, seen=seen)


def skipped(why: str) -> Check:
    return Check(status=Status.SKIPPED, seen=why)


def gap(seen: str, lost: str, where: str, mend: str) -> Check:
    return Check(status=Status.GAP, seen=seen, lost=lost, where=where, mend=mend)
