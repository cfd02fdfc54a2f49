"""Runs queued and scheduled jobs. Any number of workers, in any number of replicas, share the streams."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import assert_never

import structlog

from bot.blocks.report import note
from bot.delivery.cards import Cards
from bot.delivery.owners import Owners
from core.ledger.jobs import Click, Job, Lane, OpenPull, Reply, ReportSaving, Scan, ShowCard, TellOwner
from core.ledger.leases import is_due
from core.ledger.store import Ledger
from core.ledger.stream import Stream, Taken
from core.model.base import HOUR
from core.model.errors import GpuWasteError, UnavailableError
from core.service.approve import Approver
from core.service.decide import decide
from core.service.follow_up import Follower
from core.service.propose import Proposer

log = structlog.get_logger()

THREADS = {Lane.QUICK: 2, Lane.PULLS: 2, Lane.SCANS: 1}
# With the lease between them, these ride out about two minutes of trouble.
ATTEMPTS = 12
SCAN_EVERY = HOUR
# Ten open pull requests then take a quarter of the requests that GitHub allows.
FOLLOW_EVERY = 30
SCHEDULE_POLL_SECONDS = 5


@dataclass
class Worker:
    ledger: Ledger
    streams: Sequence[Stream]
    proposer: Proposer
    approver: Approver
    follower: Follower
    cards: Cards
    owners: Owners
    clock: Callable[[], datetime]
    stopping: threading.Event = field(default_factory=threading.Event)
    _threads: list[threading.Thread] = field(default_factory=list)

    def start(self) -> None:
        is_due(self.ledger.connection, "scan", SCAN_EVERY)  # the scan at start is this hour's
        self.ledger.enqueue(Scan())
        working = ((partial(self.work_once, stream), 0) for stream in self.streams for _ in range(THREADS[stream.lane]))
        loops = [(self._schedule, SCHEDULE_POLL_SECONDS), *working]
        self._threads = [threading.Thread(target=self._repeat, args=loop, daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()

    def stop(self, patience_seconds: float) -> None:
        """A job that is still running after that is left for another worker to take over."""
        self.stopping.set()
        for thread in self._threads:
            thread.join(patience_seconds / len(self._threads))

    @property
    def is_alive(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def work_once(self, stream: Stream) -> bool:
        """Whether there was a job."""
        if taken := stream.take():
            with stream.working_on(taken):
                self._attempt(taken)
        return taken is not None

    def _repeat(self, step: Callable[[], object], pause: float) -> None:
        while not self.stopping.wait(pause):
            try:
                step()
            except Exception as error:  # whatever it was, the job stays on the stream and the thread must live
                log.warning("will try again", cause=str(error), exc_info=not isinstance(error, GpuWasteError))
                self.stopping.wait(1)

    def _schedule(self) -> None:
        if is_due(self.ledger.connection, "scan", SCAN_EVERY):
            self.ledger.enqueue(Scan())
        if is_due(self.ledger.connection, "follow", FOLLOW_EVERY):
            self.follower.poll()  # no job, since the next one makes up for one that is lost

    def _attempt(self, taken: Taken) -> None:
        if taken.attempt > ATTEMPTS:
            return self._give_up(taken.job, "gpuwaste failed repeatedly. Its log has the cause.")
        try:
            self._run(taken.job)
        except GpuWasteError as error:
            if isinstance(error, UnavailableError) and taken.attempt < ATTEMPTS:
                raise
            self._give_up(taken.job, str(error))
        return None

    def _run(self, job: Job) -> None:
        match job:
            case Scan():
                log.info("scanned", result=self.proposer.propose(self.clock()).headline)
            case Click():
                self.ledger.transact(lambda tx: decide(tx, job))
                log.info("clicked", button=job.button, user=job.user, value=job.value)
            case OpenPull():
                self.approver.open_pull(job.proposal, self.clock())
            case ShowCard():
                self.cards.show(job.card)
            case ReportSaving():
                self.cards.report_saving(job)
            case TellOwner():
                self.owners.tell(job.workload)
            case Reply():
                self.cards.poster.workspace.whisper(job.channel, job.user, note(job.text))
            case _:
                assert_never(job)

    def _give_up(self, job: Job, reason: str) -> None:
        """The next scan repeats scans and deliveries. An approval it cannot repeat, so the card says so."""
        log.error("gave up", job=job.job, cause=reason)
        if isinstance(job, OpenPull):
            self.approver.give_up(job.proposal, reason)
