"""What `doctor` finds out about one connection, permission, metric or label."""

from enum import StrEnum

from core.model.base import Frozen


class Status(StrEnum):
    OK = "ok"
    GAP = "gap"
    FAILED = "failed"
    SKIPPED = "skipped"


class Check(Frozen):
    status: Status
    seen: str
    lost: str = ""
    """What gpuwaste cannot do while the gap stays."""
    where: str = ""
    """Where the mend goes, such as a Helm chart's values."""
    mend: str = ""
    """Text to paste there."""


def ok(seen: str) -> Check:
    return Check(status=Status.OK, seen=seen)


def skipped(why: str) -> Check:
    return Check(status=Status.SKIPPED, seen=why)


def gap(seen: str, lost: str, where: str, mend: str) -> Check:
    return Check(status=Status.GAP, seen=seen, lost=lost, where=where, mend=mend)
