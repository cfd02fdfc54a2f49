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
class LedgerGauges(Collector):
    """Reads its metrics at each scrape. If Redis is down, it gives only those that say so."""

    ledger: Ledger

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = []
        with suppress(GpuWasteError):
            gauges = [*self._scan_gauges(), *self._saving_gauges(), *self._work_gauges()]
        yield GaugeMetricFamily("gpuwaste_redis_up", "Whether Redis could be read", bool(gauges))
        yield GaugeMetricFamily("gpuwaste_redis_writable", "Whether a write to Redis works", self._is_writable())
        yield from gauges

    def _is_writable(self) -> bool:
        try:
            self.ledger.connection.check()
        except GpuWasteError:
            return False
        return True

    def _scan_gauges(self) -> Iterator[GaugeMetricFamily]:
        """Yields when scans last worked, and the latest report's totals."""
        scans = self.ledger.transact(lambda tx: tx.scans.get(LATEST)) or ScansRecord()
        succeeded = scans.succeeded_at.timestamp() if scans.succeeded_at else 0
        yield GaugeMetricFamily("gpuwaste_last_scan_timestamp_seconds", "When the last good scan began", succeeded)
        yield GaugeMetricFamily("gpuwaste_failed_scans", "Scans that have failed since", scans.failures)
        if report := self.ledger.transact(lambda tx: tx.reports.get(LATEST)):
            for name, help_ in TOTALS.items():
                yield GaugeMetricFamily(f"gpuwaste_{name}", help_, getattr(report.totals, name))

    def _saving_gauges(self) -> Iterator[GaugeMetricFamily]:
        """Yields what merged pull requests were measured to free."""
        events = self.ledger.transact(lambda tx: tx.audit.all()).values()
        measured = [event for event in events if event.what is AuditKind.MEASURED]
        for name, help_ in SAVINGS.items():
            yield GaugeMetricFamily(f"gpuwaste_{name}", help_, sum(getattr(event, name) or 0 for event in measured))

    def _work_gauges(self) -> Iterator[GaugeMetricFamily]:
        """Yields the proposals in each state, and the jobs in each lane."""
        states = Counter(offer.state for offer in self.ledger.transact(lambda tx: tx.offers.all()).values())
        by_state = {state.value: states[state] for state in OfferState}
        yield _labelled_gauge("gpuwaste_proposals", "Proposals on cards", "state", by_state)
        by_lane = self.ledger.transact(lambda tx: {lane.name.lower(): tx.backlog(lane) for lane in Lane})
        yield _labelled_gauge("gpuwaste_queued_jobs", "Jobs that wait or run", "lane", by_lane)


def _labelled_gauge(name: str, help_: str, label: str, values: dict[str, int]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, help_, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
