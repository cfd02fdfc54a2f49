"""Answers the API server's admission reviews from the latest reading of the cluster. A review itself does no I/O."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from queue import Full, Queue

import structlog

from core.ledger.admissions import count_admission
from core.ledger.connection import Connection
from core.model.base import fingerprint, replace
from core.model.fleet.waits import Forecast
from core.model.trees import mapping_at
from core.model.words import printable
from core.service.waits.forecasts import STALE_SECONDS, Forecasts
from core.sources.hardware import pool_named
from core.sources.inventory import InventoryBuilder
from core.sources.objects.api_server import ApiServer, ForbiddenError
from core.sources.objects.from_api import read_objects
from core.sources.objects.manifests import parse_meta
from core.sources.objects.scheduling import parse_pod_request
from core.sources.objects.types import RawPod, Tags
from core.sources.owner_chain import OwnerChain
from core.sources.settings import SourceSettings
from core.sources.source import inventory_without_metrics
from core.waits.admission.policy import AdmissionPolicy, AdmissionVerdict
from core.waits.admission.review import Json, Submission, submission_of, template_of
from core.waits.admission.settings import AdmissionSettings

log = structlog.get_logger()

# How long a reading may be overdue. A large cluster's takes tens of seconds.
GRACE_SECONDS = 90
# While Redis is slow, any more go uncounted.
MOST_UNCOUNTED = 10_000


@dataclass(frozen=True)
class _Reading:
    """The cluster as it was last read."""

    policy: AdmissionPolicy
    builder: InventoryBuilder
    priorities: dict[str, int]


@dataclass(frozen=True)
class AdmissionCounter:
    """Counts warnings and denials in Redis from another thread, so that a review never waits for Redis."""

    connection: Connection
    _uncounted: Queue[tuple[str, str, datetime]] = field(default_factory=lambda: Queue(MOST_UNCOUNTED))

    def add(self, outcome: str, decision: str, time: datetime) -> None:
        with suppress(Full):
            self._uncounted.put_nowait((outcome, decision, time))

    def store_next(self) -> None:
        """Stores the oldest uncounted decision, and waits for one if there is none."""
        count_admission(self.connection, *self._uncounted.get())


@dataclass
class AdmissionService:
    api: ApiServer
    sources: SourceSettings
    settings: AdmissionSettings
    forecasts: Forecasts | None
    counter: AdmissionCounter | None
    clock: Callable[[], datetime]
    _reading: _Reading | None = None

    def refresh(self) -> None:
        """Reads the cluster again."""
        at = self.clock().timestamp()
        objects = read_objects(self.api)
        self._reading = _Reading(
            policy=AdmissionPolicy(inventory_without_metrics(objects, self.sources, at), self.settings),
            builder=InventoryBuilder(objects, {}, {}, self.sources, at),
            priorities=self._read_priorities(),
        )

    def why_not_ready(self) -> str | None:
        if not self._reading:
            return "The cluster has not been read yet."
        age = self.clock().timestamp() - self._reading.builder.at
        is_stale = age > self.settings.webhook_refresh_seconds + GRACE_SECONDS
        return f"The cluster was last read {age:.0f} seconds ago." if is_stale else None

    def review(self, request: Json) -> AdmissionVerdict | None:
        """Returns what to say about new work, or None to let it through in silence, as any failure here does."""
        if self.why_not_ready() or not self._reading:
            return None
        try:
            return self._judge(request, self._reading)
        except Exception:
            log.exception("admitted_unjudged")
            return None

    def _judge(self, request: Json, reading: _Reading) -> AdmissionVerdict | None:
        usual_taint = reading.policy.inventory.usual_gpu_resource
        submission = submission_of(request, parse_pod_request, reading.priorities, usual_taint)
        if not submission:
            return None
        template = template_of(request["object"])
        pool = pool_named(Tags(template["spec"].get("nodeSelector")), self.sources.pool_label)
        verdict = reading.policy.verdict(replace(submission, pool=pool), self._forecast)
        if not verdict:
            return None

        is_dry_run = bool(request.get("dryRun"))
        _log(submission, verdict, _team_of(submission, template, reading.builder), is_dry_run)
        if self.counter and not is_dry_run:
            decision = fingerprint(submission.key, submission.request.amounts, submission.pods)
            self.counter.add(verdict.outcome, decision, self.clock())
        return verdict

    def _forecast(self, gpus: float, gpu_type: str | None, pool: str | None) -> Forecast | None:
        """Returns a forecast, unless it is from before the bot stopped recording, when the queue was another."""
        forecast = self.forecasts.forecast(gpus, gpu_type, pool) if self.forecasts else None
        return forecast if forecast and self.clock().timestamp() - (forecast.as_of or 0) <= STALE_SECONDS else None

    def _read_priorities(self) -> dict[str, int]:
        """Returns each priority class's value, with the default under "".

        Only a pod has its priority written out, so without these no other kind is denied.
        """
        try:
            classes = list(self.api.list("/apis/scheduling.k8s.io/v1/priorityclasses"))
        except ForbiddenError:
            return {}
        priorities = {priority["metadata"]["name"]: priority["value"] for priority in classes}
        priorities[""] = min((priority["value"] for priority in classes if priority.get("globalDefault")), default=0)
        return priorities


def _team_of(submission: Submission, template: Json, builder: InventoryBuilder) -> str:
    meta = parse_meta({"metadata": mapping_at(template, "metadata")})
    pod = RawPod(submission.namespace, submission.name, uid="", meta=meta, node=None, since=0, requests={})
    return builder.teams.of_pod(OwnerChain.of(pod, builder.objects))


def _log(submission: Submission, verdict: AdmissionVerdict, team: str, is_dry_run: bool) -> None:
    forecast = verdict.forecast
    log.info(
        verdict.outcome,
        workload=printable(submission.key),
        team=printable(team),
        priority=submission.priority,
        reason=verdict.reason.value,
        gpus_asked=int(submission.gpus),
        gpus_free=verdict.free_gpus,
        queue_length=verdict.queue_length,
        wait_probability=forecast and forecast.probability,
        wait_median_seconds=forecast and forecast.median_seconds,
        wait_p90_seconds=forecast and forecast.p90_seconds,
        dry_run=str(is_dry_run).lower(),
    )
