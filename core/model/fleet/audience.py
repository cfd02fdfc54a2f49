"""Decides who may see which records. Every surface in Slack asks here, so that a suspect never learns of an alert."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import TypeVar

from core.model.fleet.alerts import Incident
from core.model.remedies.decisions import AuditEvent, AuditKind

Record = TypeVar("Record", Incident, AuditEvent)


class Audience(Enum):
    EVERYONE = auto()
    SECURITY = auto()
    """The people in the security channel."""


def may_see(audience: Audience, record: Incident | AuditEvent) -> bool:
    """Whether a record may be shown. The trail does not say which alerts were of abuse, so it hides them all."""
    if audience is Audience.SECURITY:
        return True
    if isinstance(record, Incident):
        return not record.alert.is_abuse
    return record.what is not AuditKind.ACKNOWLEDGED


def visible_to(audience: Audience, records: Iterable[Record]) -> list[Record]:
    return [record for record in records if may_see(audience, record)]
