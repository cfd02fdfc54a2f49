"""Posts each incident once, and keeps its message true until it is over. None waits for a schedule or a cap."""

from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from bot.blocks.alerts import incident_list, incident_message
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.leases import exclusive
from core.ledger.records import INCIDENT, MessageRecord
from core.ledger.store import Transaction
from core.model.fleet.alerts import Incident

log = structlog.get_logger()


@dataclass(frozen=True)
class IncidentDelivery:
    poster: Poster

    def show_all(self) -> None:
        """Posts or edits the message of every incident, the oldest first."""
        ledger = self.poster.ledger
        with exclusive(ledger.connection, "incidents"):
            incidents = ledger.transact(lambda tx: tx.incidents.all()).values()
            for incident in sorted(incidents, key=lambda incident: incident.opened_at):
                self._show(incident)

    def as_seen_from(self, channel: str) -> Message:
        """Lists the open incidents. Abuse is listed only where it is posted, and not to whoever may be behind it."""
        incidents = self.poster.ledger.transact(lambda tx: tx.incidents.all()).values()
        is_trusted = channel == (self._security_channel() or self.poster.platform_channel())
        shown = [one for one in incidents if not one.is_over and (is_trusted or not one.alert.is_abuse)]
        return incident_list(shown, with_abuse=is_trusted)

    def _show(self, incident: Incident) -> None:
        """Posts or edits one incident's message, and forgets the incident once the message says that it is over."""
        key = INCIDENT + incident.id
        if record := self.poster.posted(key):
            self.poster.edit(key, record, self._drawn(incident, record))
        elif not incident.is_over:
            self._post(key, incident)
        if incident.is_over:
            self.poster.ledger.transact(lambda tx: _forget(tx, incident))

    def _post(self, key: str, incident: Incident) -> None:
        """Posts an incident in the first channel that takes it."""
        for route in self._routes(incident):
            try:
                self.poster.post(key, route.channel, self._drawn(incident, route), misrouted=route.misrouted)
            except SlackRefusedError as error:  # the others go on
                log.warning("an alert was refused", cause=str(error))
            else:
                return

    def _routes(self, incident: Incident) -> Iterator[MessageRecord]:
        """Yields the channels to try, in order. Abuse has none unless a security channel is set."""
        wanted = self.poster.settings.security_channel if incident.alert.is_abuse else None
        if wanted and (own := self._security_channel()):
            yield MessageRecord(channel=own, marker="")
        if wanted or not incident.alert.is_abuse:
            yield MessageRecord(channel=self.poster.platform_channel(), marker="", misrouted=wanted)

    def _security_channel(self) -> str | None:
        """Returns the security channel's id, if one is set, the bot is in it, and shadow mode is off."""
        settings = self.poster.settings
        if not settings.security_channel or settings.shadow:
            return None
        return self.poster.workspace.channel_id(settings.security_channel)

    def _drawn(self, incident: Incident, where: MessageRecord) -> Message:
        return incident_message(incident, where.misrouted, self.poster.settings.shadow)


def _forget(tx: Transaction, incident: Incident) -> None:
    tx.incidents.delete(incident.id)
    tx.messages.delete(INCIDENT + incident.id)
