"""Posts each incident once, and keeps its message true until it is over. None waits for a schedule or a cap."""

from dataclasses import dataclass

import structlog

from bot.blocks.alerts import alert_moved, incident_message, private_alert
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.leases import exclusive
from core.ledger.records import INCIDENT, MessageRecord
from core.ledger.store import Transaction
from core.model.fleet.alerts import Incident
from core.model.fleet.audience import Audience, may_see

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

    def _show(self, incident: Incident) -> None:
        """Posts or edits one incident's message, and forgets the incident once the message says that it is over."""
        key = INCIDENT + incident.id
        record = self.poster.posted(key)
        if record:
            self.poster.edit(key, record, self._drawn(incident, record.channel, record.misrouted))
        if incident.is_over:
            self.poster.ledger.transact(lambda tx: _forget(tx, incident))
        elif may_see(Audience.EVERYONE, incident):
            if not record:
                self._post(key, incident, self.poster.platform_channel())
        elif not record or record.misrouted:
            self._post_in_private(key, incident, record)

    def _post_in_private(self, key: str, incident: Incident, pointer: MessageRecord | None) -> None:
        """Posts abuse in the security channel. Until that works, the platform channel has only a `pointer` to it."""
        settings = self.poster.settings
        wanted = settings.security_channel
        if not wanted:
            return
        own = None if settings.shadow else self.poster.security_channel()
        if own and self._post(key, incident, own, replaces=pointer):
            if pointer:
                self.poster.rewrite(pointer, alert_moved(wanted))
        elif not pointer:
            self._post(key, incident, self.poster.platform_channel(), misrouted=wanted)

    def _post(
        self,
        key: str,
        incident: Incident,
        channel: str,
        misrouted: str | None = None,
        replaces: MessageRecord | None = None,
    ) -> bool:
        """Posts an incident, and returns whether the channel took it."""
        try:
            self.poster.post(
                key, channel, self._drawn(incident, channel, misrouted), misrouted=misrouted, replaces=replaces
            )
        except SlackRefusedError as error:  # the others go on
            log.warning("an alert was refused", cause=str(error))
            return False
        return True

    def _drawn(self, incident: Incident, channel: str, meant_for: str | None) -> Message:
        if may_see(self.poster.audience_in(channel), incident):
            return incident_message(incident)
        settings = self.poster.settings
        return private_alert(meant_for or settings.security_channel, settings.shadow, incident.is_over)


def _forget(tx: Transaction, incident: Incident) -> None:
    tx.incidents.delete(incident.id)
    tx.messages.delete(INCIDENT + incident.id)
