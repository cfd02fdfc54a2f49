"""Posts each incident once, and keeps its message true until it is over. None waits for a schedule or a cap."""

from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from bot.blocks.alerts import incident as drawn
from bot.blocks.alerts import incidents as listed
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.leases import exclusive
from core.ledger.records import INCIDENT, MessageRecord
from core.ledger.store import Transaction
from core.model.fleet.alerts import Incident

log = structlog.get_logger()


@dataclass(frozen=True)
class Incidents:
    poster: Poster

    def show_all(self) -> None:
        ledger = self.poster.ledger
        with exclusive(ledger.connection, "incidents"):
            for incident in sorted(
                ledger.transact(lambda tx: tx.incidents.all()).values(), key=lambda one: one.opened_at
            ):
                self._show(incident)

    def as_seen_from(self, channel: str) -> Message:
        """Abuse is listed only where it is posted, and not to whoever may be behind it."""
        lasting = [
            one for one in self.poster.ledger.transact(lambda tx: tx.incidents.all()).values() if not one.is_over
        ]
        is_trusted = channel == (self._security_channel() or self.poster.platform_channel())
        return listed([one for one in lasting if is_trusted or not one.alert.is_abuse], with_abuse=is_trusted)

    def _show(self, incident: Incident) -> None:
        key = INCIDENT + incident.id
        if record := self.poster.posted(key):
            self.poster.edit(key, record, self._drawn(incident, record))
        elif not incident.is_over:
            self._post(key, incident)
        if incident.is_over:
            self.poster.ledger.transact(lambda tx: _forget(tx, incident))

    def _post(self, key: str, incident: Incident) -> None:
        for route in self._routes(incident):
            try:
                self.poster.post(key, route.channel, self._drawn(incident, route), misrouted=route.misrouted)
            except SlackRefusedError as error:  # the others go on
                log.warning("an alert was refused", cause=str(error))
            else:
                return

    def _routes(self, incident: Incident) -> Iterator[MessageRecord]:
        wanted = self.poster.settings.security_channel if incident.alert.is_abuse else None
        if wanted and (own := self._security_channel()):
            yield MessageRecord(channel=own, marker="")
        if wanted or not incident.alert.is_abuse:
            yield MessageRecord(channel=self.poster.platform_channel(), marker="", misrouted=wanted)

    def _security_channel(self) -> str | None:
        settings = self.poster.settings
        is_set = settings.security_channel and not settings.shadow
        return self.poster.workspace.channel_id(settings.security_channel or "") if is_set else None

    def _drawn(self, incident: Incident, where: MessageRecord) -> Message:
        return drawn(incident, where.misrouted, self.poster.settings.shadow)


def _forget(tx: Transaction, incident: Incident) -> None:
    tx.incidents.delete(incident.id)
    tx.messages.delete(INCIDENT + incident.id)
