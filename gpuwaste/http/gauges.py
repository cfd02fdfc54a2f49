"""Metrics that are read from Redis, so that every replica gives the same."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from core.ledger.jobs import Lane
from core.ledger.records import ScansRecord
from core.ledger.store import LATEST, Ledger
from core.model.errors import GpuWasteError
from core.model.remedies.decisions import AuditKind
from core.model.remedies.offers import OfferState

TOTALS = {
    "fleet_gpus": "GPUs in the cluster",
    "idle_gpus": "GPUs that do nothing at all",
    "jobs_waiting": "Workloads that wait for GPUs",
    "weekly_cost_usd": "Dollars wasted in the last seven days",
}
# Gauges and not counters, since the trail forgets what is older than history_days.
SAVINGS = {
    "freed_gpu_hours": "GPU-hours that merged changes freed while they were measured",
    "freed_usd": "Those GPU-hours at their price",
}


@dataclass(frozen=True, eq=False)
class Gauges(Collector):
    ledger: Ledger

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = []
        with suppress(GpuWasteError):
            gauges = list(self._read())
        yield GaugeMetricFamily("gpuwaste_redis_up", "Whether Redis could be read", bool(gauges))
        yield from gauges

    def _read(self) -> Iterator[GaugeMetricFamily]:
        read = self.ledger.transact
        scans, report = read(lambda tx: tx.scans.get(LATEST)) or ScansRecord(), read(lambda tx: tx.reports.get(LATEST))
        succeeded = scans.succeeded_at.timestamp() if scans.succeeded_at else 0
        yield GaugeMetricFamily("gpuwaste_last_scan_timestamp_seconds", "When the last good scan began", succeeded)
        yield GaugeMetricFamily("gpuwaste_failed_scans", "Scans that have failed since", scans.failures)
        for name, means in TOTALS.items() if report else ():
            yield GaugeMetricFamily(f"gpuwaste_{name}", means, getattr(report and report.totals, name))
        measured = [deed for deed in read(lambda tx: tx.audit.all()).values() if deed.what is AuditKind.MEASURED]
        for name, means in SAVINGS.items():
            yield GaugeMetricFamily(f"gpuwaste_{name}", means, sum(getattr(deed, name) or 0 for deed in measured))
        states = Counter(offer.state for offer in read(lambda tx: tx.offers.all()).values())
        yield _by("state", "gpuwaste_proposals", "Proposals on cards", {state: states[state] for state in OfferState})
        backlog = read(lambda tx: {lane.name.lower(): tx.backlog(lane) for lane in Lane})
        yield _by("lane", "gpuwaste_queued_jobs", "Jobs that wait or run", backlog)


def _by(label: str, name: str, means: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, means, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
