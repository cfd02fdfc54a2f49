"""One incident for each alert, for as long as it lasts. Acknowledging one changes nothing, and hides nothing."""

from dataclasses import dataclass
from datetime import timedelta

from core.fleet.settings import AlertSettings
from core.ledger.jobs import Click, Post, Reply
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.fleet.alerts import Incident
from core.model.remedies.decisions import AuditEvent, AuditKind
from core.service.alerts.check import AlertReport, check
from core.service.scan.scanner import Scanner

ACKNOWLEDGE = "acknowledge"
# What comes back sooner is the same incident, so a reading that wavers about its threshold is told of once.
OVER_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class IncidentTracker:
    scanner: Scanner
    settings: AlertSettings
    ledger: Ledger

    def check(self) -> None:
        checkup = check(self.scanner, self.settings, self.ledger.clock())
        self.ledger.transact(lambda tx: _keep_incidents(tx, checkup))


def _keep_incidents(tx: Transaction, checkup: AlertReport) -> None:
    """A check that fails never gets here, and so ends nothing."""
    lasting = {incident.alert.id: incident for incident in tx.incidents.all().values() if not incident.is_over}
    for alert in checkup.alerts:
        incident = lasting.pop(alert.id, None) or Incident(alert=alert, opened_at=checkup.at, seen_at=checkup.at)
        is_stale = checkup.at.hour != incident.seen_at.hour  # its message is redrawn hourly, and not at each check
        tx.incidents.put(
            incident.id, incident.model_copy(update={"seen_at": checkup.at} | ({"alert": alert} if is_stale else {}))
        )
    for incident in lasting.values():
        if checkup.at - incident.seen_at >= OVER_AFTER:
            tx.incidents.put(incident.id, replace(incident, is_over=True))
    tx.enqueue(Post(what="incidents"))


def acknowledge(tx: Transaction, click: Click) -> None:
    if tx.deeds.get(click.key):
        return  # its worker died just after storing it
    incident = tx.incidents.get(click.value)
    if not incident or incident.acknowledged_by:
        text = "It has been acknowledged already." if incident else "That incident is over."
        tx.enqueue(Reply(user=click.user, channel=click.channel, text=text))
        return
    alert = incident.alert
    tx.incidents.put(incident.id, replace(incident, acknowledged_by=click.user))
    about = {"title": alert.title, "workloads": [alert.label], "teams": filter(None, [alert.team])}
    tx.deeds.put(click.key, AuditEvent.model_validate({"what": AuditKind.ACKNOWLEDGED, **about, **click.signature}))
    tx.enqueue(Post(what="incidents"))
