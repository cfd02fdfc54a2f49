"""Keeps one incident for each alert, for as long as it lasts. Acknowledging one changes nothing, and hides nothing."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta

from core.fleet.settings import AlertSettings
from core.ledger.jobs import Click, Post, Reply
from core.ledger.store import Ledger, Transaction
from core.model.base import replace
from core.model.directory import Directory
from core.model.errors import QuestionError
from core.model.fleet.alerts import Alert, Incident
from core.model.names import PLATFORM, POD_SUFFIX, known_as, suggestion
from core.model.remedies.decisions import AuditKind
from core.pricing.rates import PricingSettings
from core.service.alerts.check import AlertReport, check_alerts
from core.service.clicks.audit import event_of_click
from core.sources.source import Source

ACKNOWLEDGE = "acknowledge"
# What comes back sooner is the same incident, so a reading that wavers about its threshold is told of once.
OVER_AFTER = timedelta(hours=1)


@dataclass(frozen=True)
class IncidentTracker:
    source: Source
    pricing: PricingSettings
    settings: AlertSettings
    ledger: Ledger

    def check(self) -> None:
        """Opens, renews and ends incidents by what is wrong now.

        A check that fails raises first, and so ends nothing.
        """
        report = check_alerts(self.source, self.pricing, self.settings, self.ledger.clock())
        self.ledger.transact(lambda tx: _update_incidents(tx, report))


def _update_incidents(tx: Transaction, report: AlertReport) -> None:
    unseen = {incident.alert.id: incident for incident in tx.incidents.all().values() if not incident.is_over}
    for alert in report.alerts:
        incident = unseen.pop(alert.id, None) or Incident(alert=alert, opened_at=report.at, seen_at=report.at)
        if report.at.hour != incident.seen_at.hour:  # its message is redrawn hourly, and not at each check
            incident = replace(incident, alert=alert)
        tx.incidents.put(incident.id, replace(incident, seen_at=report.at))
    for incident in unseen.values():
        if report.at - incident.seen_at >= OVER_AFTER:
            tx.incidents.put(incident.id, replace(incident, is_over=True))
    tx.enqueue(Post(what="incidents"))


def incidents_named(typed: str, incidents: Iterable[Incident], directory: Directory) -> list[Incident]:
    """Returns the open incidents of a pod, a workload, an owner, a team, a pool, a model or a node.

    An empty name stands for all.
    """
    still_open = [incident for incident in incidents if not incident.is_over]
    if not typed:
        return still_open
    names = {incident.id: _names(incident.alert, directory, typed) for incident in still_open}
    with_alerts = set().union(*names.values())
    known = with_alerts | directory.names | directory.hardware_names(directory.pool_of_node, typed)
    name = known_as(typed, known, directory.workloads)
    if name not in with_alerts:
        hint = "" if name else suggestion(typed, with_alerts)
        raise QuestionError(f"No open alert that is listed here names {typed}. {hint}".rstrip())
    return [incident for incident in still_open if name in names[incident.id]]


def _names(alert: Alert, directory: Directory, typed: str) -> set[str]:
    own = [alert.label, alert.pod, alert.namespace, alert.team or PLATFORM, alert.node, alert.node_pool]
    names = set(filter(None, own)) | directory.hardware_names([alert.node], typed)
    if not alert.pod:
        return names
    for workload in directory.workloads:
        if workload.namespace == alert.namespace and alert.pod in workload.pods:
            return names | workload.own_names
    # The pod is newer than the latest scan, or has requested no GPU.
    return names | {POD_SUFFIX.sub("", alert.label), POD_SUFFIX.sub("", alert.pod)}


def acknowledge(tx: Transaction, click: Click) -> None:
    """Records who has seen an incident."""
    if tx.audit.get(click.key):
        return  # its worker died just after storing it
    incident = tx.incidents.get(click.value)
    if not incident or incident.acknowledged_by:
        text = "It has been acknowledged already." if incident else "That incident is over."
        tx.enqueue(Reply(user=click.user, channel=click.channel, text=text))
        return
    alert = incident.alert
    tx.incidents.put(incident.id, replace(incident, acknowledged_by=click.user))
    event = event_of_click(click, AuditKind.ACKNOWLEDGED)
    teams = (alert.team,) if alert.team else ()
    tx.audit.put(click.key, replace(event, title=alert.title, workloads=(alert.label,), teams=teams))
    tx.enqueue(Post(what="incidents"))
