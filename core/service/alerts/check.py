"""Checks the GPUs for abuse and ill health."""

from collections.abc import Iterator
from datetime import datetime

from core.fleet.abuse import excused_by_neighbours, find_abuse
from core.fleet.health import find_ill_health
from core.fleet.readings import FleetReadings
from core.fleet.settings import AlertSettings
from core.model.base import Frozen
from core.model.fleet.alerts import Alert, AlertKind
from core.model.reasons import Reason, Wording
from core.model.words import count, moment
from core.pricing.rates import PricingSettings
from core.sources.source import Source


class Unchecked(Wording):
    """What a check on alerts could not look at."""

    NO_READINGS = "Not checked, for lack of readings: {signals:listing}."
    SILENT_NODES = "No GPU samples come from {nodes:listing}."
    NEIGHBOURS_LOAD = "Not judged, as the heavy load on their GPUs may be a neighbour's: {workloads:listing}."
    ANY_NAMESPACE = "Any namespace may use GPUs, since allowed_namespaces is not set."


class AlertReport(Frozen):
    """The answer of `gpuwaste alerts`."""

    at: datetime
    gpus: int
    alerts: tuple[Alert, ...]
    notes: tuple[Reason, ...]

    @property
    def headline(self) -> str:
        found = "No alert"
        if self.alerts:
            abuse = len([alert for alert in self.alerts if alert.is_abuse])
            found = f"{count(abuse, 'alert')} on abuse and {len(self.alerts) - abuse} on health"
        return f"{found}, among {count(self.gpus, 'GPU')} at {moment(self.at)}"


def check_alerts(source: Source, pricing: PricingSettings, settings: AlertSettings, at: datetime) -> AlertReport:
    """Returns all that looks wrong at a time, by kind and then the costliest first."""
    reader = source.open(int(at.timestamp()), with_recent_means=False)
    fleet = FleetReadings(reader.inventory, reader.last_hour.read(), pricing)
    alerts = [*find_abuse(fleet, reader.last_hour, settings), *find_ill_health(fleet, reader.last_hour)]
    alerts.sort(key=lambda alert: (list(AlertKind).index(alert.kind), -alert.cost_usd, alert.subject))
    return AlertReport(
        at=at.replace(microsecond=0),
        gpus=len({readings.physical_gpu for readings in fleet.devices}),
        alerts=tuple(alerts),
        notes=tuple(_unchecked(fleet, settings)),
    )


def _unchecked(fleet: FleetReadings, settings: AlertSettings) -> Iterator[Reason]:
    values_by_signal = {
        "memory": [readings.memory_share for readings in fleet.devices],
        "temperature": [readings.celsius for readings in fleet.devices],
        "power": [readings.least_watts for readings in fleet.devices],
    }
    if absent := [signal for signal, values in values_by_signal.items() if set(values) <= {None}]:
        yield Reason(Unchecked.NO_READINGS, signals=absent)
    if silent := sorted(fleet.inventory.nodes.keys() - {readings.node for readings in fleet.devices}):
        yield Reason(Unchecked.SILENT_NODES, nodes=silent)
    if excused := excused_by_neighbours(fleet, settings):
        yield Reason(Unchecked.NEIGHBOURS_LOAD, workloads=excused)
    if not settings.allowed_namespaces:
        yield Reason(Unchecked.ANY_NAMESPACE)
