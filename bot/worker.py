"""Runs queued and scheduled jobs. Any number of workers, in any number of replicas, share the streams."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import structlog

from bot import metrics
from bot.jobs import Jobs
from core.ledger.jobs import Click, Job, Lane, OpenPull, Post, ReportSaving, Scan
from core.ledger.leases import is_due
from core.ledger.store import Ledger, Transaction
from core.ledger.stream import QUICK_ATTEMPTS, Stream, TakenJob
from core.model.base import HOUR
from core.model.errors import GpuWasteError, UnavailableError
from core.service.alerts.incidents import IncidentTracker
from core.service.pulls.follow_up import PullRequestTracker
from core.service.repeat import log_failure, repeat_in_a_thread
from core.service.waits.forecasts import why_off
from core.service.waits.record import JobRecorder

log = structlog.get_logger()

THREADS = {Lane.QUICK: 2, Lane.POSTS: 2, Lane.PULLS: 2, Lane.SCANS: 1}
# What nothing else would repeat is tried once a minute for three hours, which outlasts GitHub's rate limit.
LONG_ATTEMPTS = QUICK_ATTEMPTS + 180
ATTEMPTS = {Scan: 3, Click: LONG_ATTEMPTS, OpenPull: LONG_ATTEMPTS, ReportSaving: LONG_ATTEMPTS}

# The schedule, in seconds. Of all the replicas, one does each round.
SCAN_EVERY = HOUR
POST_EVERY = 60
CHECK_ALERTS_EVERY = 300
RECORD_JOBS_EVERY = 60
# Ten open pull requests then take a quarter of the requests that GitHub allows.
FOLLOW_PULLS_EVERY = 30
# How often a thread asks whether its round is due.
SCHEDULE_POLL_SECONDS = 5
WAITS_POLL_SECONDS = 2
# Where reading the cluster is slow, the recorder rests this many times as long as it worked, up to a limit.
RECORDER_REST_FACTOR = 9
LONGEST_RECORDER_REST = 600

CRASHED = "gpuwaste failed repeatedly. Its log has the cause."


@dataclass
class Worker:
    """The threads of one replica: some take jobs from the streams, and some keep the schedule."""

    ledger: Ledger
    streams: Sequence[Stream]
    jobs: Jobs
    pull_requests: PullRequestTracker
    incidents: IncidentTracker
    recorder: JobRecorder
    stopping: threading.Event = field(default_factory=threading.Event)
    _threads: list[threading.Thread] = field(default_factory=list)
    _last_warning: tuple[str, float] | None = None

    def start(self) -> None:
        """Queues the first scan, and starts every thread."""
        self.ledger.check_in()
        is_due(self.ledger.connection, "scan", SCAN_EVERY)  # the scan at start is this hour's
        self.ledger.transact(_scan_unless_one_is_under_way)
        for stream in self.streams:
            for _ in range(THREADS[stream.lane]):
                self._repeat(partial(self.work_once, stream), 0)
        for scheduled in (self.schedule, self._follow_pull_requests, self._check_alerts):
            self._repeat(scheduled, SCHEDULE_POLL_SECONDS)
        if not why_off(self.recorder.settings):
            self._repeat(self._record_jobs, WAITS_POLL_SECONDS)
            self._repeat(self.jobs.forecasts.refresh, WAITS_POLL_SECONDS)

    def stop(self, patience_seconds: float) -> None:
        """Waits a while for running jobs to finish. One that does not is left for another worker to take over."""
        self.stopping.set()
        deadline = time.monotonic() + patience_seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def work_once(self, stream: Stream) -> bool:
        """Takes a stream's next job and attempts it. Returns whether there was one."""
        taken = stream.take()
        if taken is None:
            return False
        with stream.working_on(taken):
            self._attempt(taken)
        return True

    def schedule(self) -> None:
        """Queues the scan and the posts whose time has come."""
        self.ledger.check_in()
        if is_due(self.ledger.connection, "scan", SCAN_EVERY):
            self.ledger.enqueue(Scan(asked_at=self.ledger.clock()))
        if is_due(self.ledger.connection, "post", POST_EVERY):
            self.ledger.enqueue(Post(what="cards"))
            self.ledger.enqueue(Post(what="digest"))

    def _follow_pull_requests(self) -> None:
        """Looks for merged and closed pull requests.

        It is no queued job, since the next round makes up for a lost one.
        """
        if is_due(self.ledger.connection, "follow", FOLLOW_PULLS_EVERY):
            self.pull_requests.poll()

    def _check_alerts(self) -> None:
        if is_due(self.ledger.connection, "check", CHECK_ALERTS_EVERY):
            self.incidents.check()

    def _record_jobs(self) -> None:
        """Adds the cluster's latest jobs to the history that the forecast of waits learns from."""
        if is_due(self.ledger.connection, "history", RECORD_JOBS_EVERY):
            began = time.monotonic()
            self.recorder.record()
            worked = time.monotonic() - began
            self.stopping.wait(min(RECORDER_REST_FACTOR * worked, LONGEST_RECORDER_REST))

    def _repeat(self, work: Callable[[], object], rest_seconds: float) -> None:
        self._threads.append(repeat_in_a_thread(work, rest_seconds, self.stopping, self._warn))

    def _warn(self, error: BaseException) -> None:
        """Logs a failure, but the same one only once a minute, since every thread meets an outage."""
        warning = (str(error), time.monotonic() // 60)
        if warning != self._last_warning:
            self._last_warning = warning
            log_failure(error)

    def _attempt(self, taken: TakenJob) -> None:
        """Runs a job or gives it up. If this raises, the job stays on the stream for another attempt."""
        job = taken.job
        if not job:
            _leave_or_drop(taken)
        elif taken.attempt > max(_most_attempts(job), QUICK_ATTEMPTS):  # its workers keep dying
            self._give_up(job, CRASHED)
        else:
            self._run(job, taken.attempt)

    def _run(self, job: Job, attempt: int) -> None:
        try:
            self.jobs.run(job)
        except Exception as error:
            if attempt < _most_attempts_after(error, job):
                metrics.JOBS.labels(job.job, "retried").inc()
                raise
            self._give_up(job, str(error) if isinstance(error, GpuWasteError) else CRASHED)
        else:
            metrics.JOBS.labels(job.job, "done").inc()

    def _give_up(self, job: Job, reason: str) -> None:
        metrics.JOBS.labels(job.job, "given_up").inc()
        log.error("gave up", job=job.job, cause=reason)
        self.jobs.give_up(job, reason)


def _most_attempts(job: Job) -> int:
    return ATTEMPTS.get(type(job), QUICK_ATTEMPTS)


def _most_attempts_after(error: Exception, job: Job) -> int:
    """Returns how often to try a job that fails so. An outage passes, a refusal does not, and a fault of ours might."""
    if isinstance(error, UnavailableError):
        return _most_attempts(job)
    if isinstance(error, GpuWasteError):
        return 1
    return min(_most_attempts(job), QUICK_ATTEMPTS)


def _leave_or_drop(unreadable: TakenJob) -> None:
    """Leaves a job that cannot be read to a newer replica, during an upgrade. After three hours it is dropped."""
    if unreadable.attempt < LONG_ATTEMPTS:
        raise UnavailableError("A job is damaged or from a newer gpuwaste, and is left for that version.")
    log.error("dropped a job that could not be read", job=repr(unreadable.data[:1000]))


def _scan_unless_one_is_under_way(tx: Transaction) -> None:
    if not tx.backlog(Lane.SCANS):
        tx.enqueue(Scan())
