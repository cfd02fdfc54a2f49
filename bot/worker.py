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
from core.ledger.stream import QUICK_ATTEMPTS, Stream, Taken
from core.model.base import HOUR
from core.model.errors import GpuWasteError, UnavailableError
from core.service.alerts.incidents import IncidentTracker
from core.service.pulls.follow_up import PullRequestTracker
from core.service.waits.forecasts import why_off
from core.service.waits.record import JobRecorder

log = structlog.get_logger()

THREADS = {Lane.QUICK: 2, Lane.POSTS: 2, Lane.PULLS: 2, Lane.SCANS: 1}
# What nothing else would repeat is tried once a minute for three hours, which outlasts GitHub's rate limit.
LONG_ATTEMPTS = QUICK_ATTEMPTS + 180
ATTEMPTS = {Scan: 3} | dict.fromkeys([Click, OpenPull, ReportSaving], LONG_ATTEMPTS)
SCAN_EVERY = HOUR
POST_EVERY = 60
CHECK_EVERY = 300
RECORD_EVERY, WAITS_POLL_SECONDS = 60, 2
# Where reading the cluster is slow, the history is to take no more than a tenth of the time.
RECORD_RESTS, LONGEST_REST = 9, 600
# Ten open pull requests then take a quarter of the requests that GitHub allows.
FOLLOW_EVERY = 30
SCHEDULE_POLL_SECONDS = 5
CRASHED = "gpuwaste failed repeatedly. Its log has the cause."


@dataclass
class Worker:
    ledger: Ledger
    streams: Sequence[Stream]
    jobs: Jobs
    follower: PullRequestTracker
    watcher: IncidentTracker
    recorder: JobRecorder
    stopping: threading.Event = field(default_factory=threading.Event)
    _threads: list[threading.Thread] = field(default_factory=list)
    _warned: tuple[str, float] | None = None

    def start(self) -> None:
        self.ledger.check_in()
        is_due(self.ledger.connection, "scan", SCAN_EVERY)  # the scan at start is this hour's
        self.ledger.transact(_scan_unless_one_is_under_way)
        working = ((partial(self.work_once, stream), 0) for stream in self.streams for _ in range(THREADS[stream.lane]))
        loops = [*((step, SCHEDULE_POLL_SECONDS) for step in (self.schedule, self._follow, self._check)), *working]
        if not why_off(self.recorder.settings):
            loops += [(self._record, WAITS_POLL_SECONDS), (self.jobs.forecasts.refresh, WAITS_POLL_SECONDS)]
        self._threads = [threading.Thread(target=self._repeat, args=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def stop(self, patience_seconds: float) -> None:
        """A job that is still running after that is left for another worker to take over."""
        self.stopping.set()
        deadline = time.monotonic() + patience_seconds
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def work_once(self, stream: Stream) -> bool:
        """Whether there was a job."""
        if taken := stream.take():
            with stream.working_on(taken):
                self._attempt(taken)
        return taken is not None

    def schedule(self) -> None:
        self.ledger.check_in()
        if is_due(self.ledger.connection, "scan", SCAN_EVERY):
            self.ledger.enqueue(Scan(asked_at=self.ledger.clock()))
        if is_due(self.ledger.connection, "post", POST_EVERY):
            self.ledger.enqueue(Post(what="cards"))
            self.ledger.enqueue(Post(what="digest"))

    def _follow(self) -> None:
        if is_due(self.ledger.connection, "follow", FOLLOW_EVERY):
            self.follower.poll()  # no job, since the next one makes up for one that is lost

    def _check(self) -> None:
        if is_due(self.ledger.connection, "check", CHECK_EVERY):
            self.watcher.check()  # likewise

    def _record(self) -> None:
        if is_due(self.ledger.connection, "history", RECORD_EVERY):
            began = time.monotonic()
            self.recorder.record()
            self.stopping.wait(min(RECORD_RESTS * (time.monotonic() - began), LONGEST_REST))

    def _repeat(self, step: Callable[[], object], pause: float) -> None:
        while not self.stopping.wait(pause):
            try:
                step()
            except Exception as error:  # whatever it was, the job stays on the stream and the thread must live
                if (warning := (str(error), time.monotonic() // 60)) != self._warned:  # every thread meets an outage
                    self._warned = warning
                    log.warning("will try again", cause=str(error), exc_info=not isinstance(error, GpuWasteError))
                self.stopping.wait(1)

    def _attempt(self, taken: Taken) -> None:
        """Raising leaves the job on the stream, for another attempt."""
        if not (job := taken.job):
            _leave_or_drop(taken)
        elif taken.attempt > max(_attempts(job), QUICK_ATTEMPTS):  # its workers keep dying
            self._give_up(job, CRASHED)
        else:
            self._run(job, taken.attempt)

    def _run(self, job: Job, attempt: int) -> None:
        try:
            self.jobs.run(job)
        except Exception as error:
            if attempt < _attempts_after(error, job):
                metrics.JOBS.labels(job.job, "retried").inc()
                raise
            self._give_up(job, str(error) if isinstance(error, GpuWasteError) else CRASHED)
        else:
            metrics.JOBS.labels(job.job, "done").inc()

    def _give_up(self, job: Job, reason: str) -> None:
        metrics.JOBS.labels(job.job, "given_up").inc()
        log.error("gave up", job=job.job, cause=reason)
        self.jobs.give_up(job, reason)


def _attempts(job: Job) -> int:
    return ATTEMPTS.get(type(job), QUICK_ATTEMPTS)


def _attempts_after(error: Exception, job: Job) -> int:
    """An outage passes, a refusal does not, and a fault of ours might."""
    if isinstance(error, UnavailableError):
        return _attempts(job)
    return 1 if isinstance(error, GpuWasteError) else min(_attempts(job), QUICK_ATTEMPTS)


def _leave_or_drop(unreadable: Taken) -> None:
    if unreadable.attempt < LONG_ATTEMPTS:
        raise UnavailableError("A job is damaged or from a newer gpuwaste, and is left for that version.")
    log.error("dropped a job that could not be read", job=repr(unreadable.data[:1000]))


def _scan_unless_one_is_under_way(tx: Transaction) -> None:
    if not tx.backlog(Lane.SCANS):
        tx.enqueue(Scan())
