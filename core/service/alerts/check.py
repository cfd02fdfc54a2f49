"""Check the GPUs for abuse and ill health."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from core.fleet.abuse import excused, find_abuse
from core.fleet.health import find_ill_health
from core.fleet.settings import AlertSettings
from core.fleet.watch import FleetReadings
from core.model.base import Frozen
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.words import count, listing
from core.service.scan.scanner import Scanner


class AlertReport(Frozen):
    at: datetime
    gpus: int
    alerts: tuple[Alert, ...]
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        abuse = sum(alert.is_abuse for alert in self.alerts)
        found = f"{count(abuse, 'alert')} on abuse and {len(self.alerts) - abuse} on health"
        return (
            f"{found if self.alerts else 'No alert'}, among {count(self.gpus, 'GPU')} at {self.at:%Y-%m-%d %H:%M} UTC"
        )


def check(scanner: Scanner, settings: AlertSettings, at: datetime) -> AlertReport:
    look = scanner.source.look(int(at.timestamp()), with_recent_means=False)
    vitals = look.vitals.read(look.census.hardware)
    watch = FleetReadings(look.inventory, vitals, scanner.pricing)
    alerts = [*find_abuse(watch, look.vitals, settings), *find_ill_health(watch, look.vitals)]
    return AlertReport(
        at=at.replace(microsecond=0),
        gpus=len({one.card for one in vitals}),
        alerts=tuple(
            sorted(alerts, key=lambda alert: (list(AlertKind).index(alert.kind), -alert.cost_usd, alert.subject))
        ),
        notes=tuple(_unchecked(watch, vitals, settings)),
    )


def _unchecked(watch: FleetReadings, vitals: Sequence[DeviceReadings], settings: AlertSettings) -> Iterator[str]:
    signals = {"memory": "memory_share", "temperature": "celsius", "power": "least_watts"}
    if absent := [name for name, field in signals.items() if all(getattr(one, field) is None for one in vitals)]:
        yield f"Not checked, for lack of readings: {listing(absent)}."
    if silent := sorted(watch.inventory.nodes.keys() - {one.node for one in vitals}):
        yield f"No GPU samples come from {listing(silent)}."
    if unclear := excused(watch, settings):
        yield f"Not judged, as the heavy load on their GPUs may be a neighbour's: {listing(unclear)}."
    if not settings.allowed_namespaces:
        yield "Any namespace may use GPUs, since allowed_namespaces is not set."
