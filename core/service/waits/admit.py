"""Answer the API server from the latest reading of the cluster. A request itself reads and writes nothing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from queue import Full, Queue

import structlog

from core.ledger import admissions
from core.ledger.connection import Connection
from core.model.base import fingerprint
from core.model.fleet.waits import Forecast
from core.model.trees import mapping_at
from core.model.words import printable
from core.service.waits.forecasts import STALE_SECONDS, Forecasts
from core.sources.hardware import pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.lineage import OwnerChain
from core.sources.objects import manifests, scheduling
from core.sources.objects.api_server import ApiServer, ForbiddenError, Json
from core.sources.objects.from_api import read_objects
from core.sources.objects.types import RawPod, Tags
from core.sources.settings import SourceSettings
from core.sources.source import inventory_without_metrics
from core.waits.admission.policy import AdmissionPolicy, AdmissionVerdict
from core.waits.admission.review import Submission, submission_of, template_of
from core.waits.admission.settings import AdmissionSettings

log = structlog.get_logger()

# How long a reading may be overdue. A large cluster's takes tens of seconds.
GRACE_SECONDS = 90
# While Redis is slow, any more go uncounted.
MOST_UNCOUNTED = 10_000


@dataclass(frozen=True)
class View:
    judge: AdmissionPolicy
    census: InventoryBuilder
    priorities: dict[str, int]


@dataclass(frozen=True)
class Tally:
    connection: Connection
    _uncounted: Queue[tuple[str, str, datetime]] = field(default_factory=lambda: Queue(MOST_UNCOUNTED))

    def add(self, outcome: str, decision: str, time: datetime) -> None:
        with suppress(Full):
            self._uncounted.put_nowait((outcome, decision, time))

    def store_next(self) -> None:
        """Waits until there is one."""
        admissions.count(self.connection, *self._uncounted.get())


@dataclass
class AdmissionService:
    api: ApiServer
    sources: SourceSettings
    settings: AdmissionSettings
    forecasts: Forecasts | None
    tally: Tally | None
    clock: Callable[[], datetime]
    _view: View | None = None

    def refresh(self) -> None:
        at, objects = self.clock().timestamp(), read_objects(self.api)
        judge = AdmissionPolicy(inventory_without_metrics(objects, self.sources, at), self.settings)
        self._view = View(judge, InventoryBuilder(objects, {}, {}, self.sources, at), self._priorities())

    def why_not_ready(self) -> str | None:
        if not self._view:
            return "The cluster has not been read yet."
        age = self.clock().timestamp() - self._view.census.at
        is_stale = age > self.settings.webhook_refresh_seconds + GRACE_SECONDS
        return f"The cluster was last read {age:.0f} seconds ago." if is_stale else None

    def review(self, request: Json) -> AdmissionVerdict | None:
        """None lets it through in silence, as any failure does."""
        try:
            return None if self.why_not_ready() or not self._view else self._judge(request, self._view)
        except Exception:
            log.exception("admitted_unjudged")
            return None

    def _judge(self, request: Json, view: View) -> AdmissionVerdict | None:
        if not (demand := submission_of(request, scheduling.request, view.priorities)):
            return None
        template = template_of(request["object"])
        pool = pool_named(Tags(template["spec"].get("nodeSelector")), self.sources.pool_label)
        if not (verdict := view.judge.verdict(replace(demand, pool=pool), self._forecast)):
            return None
        is_dry_run = bool(request.get("dryRun"))
        _log(demand, verdict, _team(demand, template, view.census), is_dry_run)
        if self.tally and not is_dry_run:
            self.tally.add(verdict.outcome, fingerprint(demand.key, demand.request.amounts, demand.pods), self.clock())
        return verdict

    def _forecast(self, gpus: float, gpu_type: str | None, pool: str | None) -> Forecast | None:
        """One from before the bot stopped recording tells of a queue that has since moved on."""
        forecast = self.forecasts.forecast(gpus, gpu_type, pool) if self.forecasts else None
        return forecast if forecast and self.clock().timestamp() - (forecast.as_of or 0) <= STALE_SECONDS else None

    def _priorities(self) -> dict[str, int]:
        """By class. Only a pod has its priority written out; without these, no other kind is denied."""
        try:
            classes = list(self.api.list("/apis/scheduling.k8s.io/v1/priorityclasses"))
        except ForbiddenError:
            return {}
        default = min((one["value"] for one in classes if one.get("globalDefault")), default=0)
        return {one["metadata"]["name"]: one["value"] for one in classes} | {"": default}


def _team(demand: Submission, template: Json, census: InventoryBuilder) -> str:
    meta = manifests.meta({"metadata": mapping_at(template, "metadata")})
    return census.team_of(OwnerChain.of(RawPod(demand.namespace, demand.name, "", meta, None, 0, {}), census.objects))


def _log(demand: Submission, verdict: AdmissionVerdict, team: str, is_dry_run: bool) -> None:
    forecast = verdict.forecast
    log.info(
        verdict.outcome,
        workload=printable(demand.key),
        team=printable(team),
        priority=demand.priority,
        reason=verdict.reason.value,
        gpus_asked=int(demand.gpus),
        gpus_free=verdict.free_gpus,
        queue_length=verdict.queue_length,
        wait_probability=forecast and forecast.probability,
        wait_median_seconds=forecast and forecast.median_seconds,
        wait_p90_seconds=forecast and forecast.p90_seconds,
        dry_run=str(is_dry_run).lower(),
    )
