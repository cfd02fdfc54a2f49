"""Answers the questions that a worker has to work out, each with one message to the person who asked.

A command's response_url cannot replace what it was first answered with, and a message that only one person sees cannot
be edited. So nothing is said first unless the answer is slow, and then in a direct message, which the answer replaces.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import assert_never

import structlog

from bot.blocks import kit
from bot.blocks.alerts import incident_list
from bot.blocks.answers import report
from bot.blocks.answers.explanation import explanation
from bot.blocks.answers.fit import fit
from bot.blocks.answers.showback import showback
from bot.blocks.answers.trail import trail
from bot.blocks.answers.waits import wait_answer
from bot.blocks.kit import Message
from bot.delivery.posting import Poster
from core.ledger.jobs import Ask, Explain
from core.ledger.records import LOOKING
from core.ledger.store import LATEST
from core.model.base import fingerprint, replace
from core.model.errors import GpuWasteError, QuestionError
from core.model.fleet.audience import Audience, visible_to
from core.model.fleet.hardware import hardware_named
from core.model.fleet.outlook import WaitAnswer
from core.model.reasons import Reason
from core.model.remedies.kept import marked
from core.service.alerts.incidents import incidents_named
from core.service.clicks.inbox import Inbox
from core.service.clicks.job_words import job_question
from core.service.clicks.lookup import decisions_named, stored_directory
from core.service.clicks.questions import showback_question
from core.service.scan.explain import SeveralWorkloadsError, explain_workload
from core.service.scan.fit import what_fits
from core.service.scan.scanner import Scanner
from core.service.scan.silence import raise_if_silent
from core.service.showback.answer import showback_answer
from core.service.showback.billing import read_bill
from core.service.showback.months import month_bill
from core.service.waits.forecasts import Forecasts

log = structlog.get_logger()

PATIENCE_SECONDS = 5
# A Prometheus that cannot tell the time in this long is down.
SILENCE_SECONDS = 8
LOOKING_INTO = "Looking into {question}… The cluster's metrics are slow to read."
CANNOT_READ = (
    "gpuwaste cannot read the cluster's metrics just now. Try again in a few minutes, and tell the platform team if "
    "it lasts."
)


@dataclass(frozen=True)
class QuestionDelivery:
    poster: Poster
    scanner: Scanner
    forecasts: Forecasts

    def answer(self, job: Ask | Explain) -> None:
        """Sends the answer, or why there is none. An outage is not waited out, since a person is waiting."""
        try:
            message = self._explain(job) if isinstance(job, Explain) else self._ask(job)
        except QuestionError as error:
            message = kit.note(str(error))
        if message:
            self.poster.reply(job.user, job.channel, message, replaces=looking_key(job))

    def _ask(self, job: Ask) -> Message | None:
        match job.what:
            case "alerts":
                audience = self.poster.audience_in(job.channel)
                incidents = visible_to(audience, self.poster.ledger.transact(lambda tx: tx.incidents.all()).values())
                named = incidents_named(job.words, incidents, self.poster.ledger.transact(stored_directory))
                return incident_list(named, with_abuse=audience is Audience.SECURITY)
            case "decisions":
                events = visible_to(self.poster.audience_in(job.channel), Inbox(self.poster.ledger).audit_trail())
                return trail(*self.poster.ledger.transact(lambda tx: decisions_named(tx, job.words, events)))
            case "fit":
                return self._fit(job)
            case "wait":
                return self._wait(job)
            case "showback":
                return self._showback(job)
            case _:
                assert_never(job.what)

    def _explain(self, job: Explain) -> Message:
        """Explains a workload. For a team, a pool or a node, it gives the findings there and the names to ask about."""
        ledger = self.poster.ledger
        try:
            with self._reading_the_cluster(job):
                found = explain_workload(self.scanner, job.name, ledger.clock())
            return explanation(replace(found, findings=marked(found.findings, ledger.standing_holds())))
        except SeveralWorkloadsError as several:
            return self._report_on(several)

    def _report_on(self, several: SeveralWorkloadsError) -> Message:
        """Returns the latest findings under a name that stands for several workloads, and how to ask about one."""
        ledger = self.poster.ledger
        latest = ledger.transact(lambda tx: tx.reports.get(LATEST))
        if not latest:
            return kit.note(str(several))
        try:
            part = Inbox(ledger).report_named(several.name, latest)
        except QuestionError:  # it is newer than the latest scan
            return kit.note(str(several))
        summary = report.named_report(latest, part, ledger.standing_holds())
        return kit.message(str(several), [*summary.blocks, kit.section(kit.plain(str(several)))])

    def _fit(self, job: Ask) -> Message:
        asked = job_question(job.words)
        ledger = self.poster.ledger
        holds = ledger.standing_holds()
        lists_waiting_jobs = asked.gpus is None
        with self._reading_the_cluster(job):
            answer = what_fits(
                self.scanner,
                asked,
                asked.gpus,
                ledger.clock(),
                holds,
                pool=asked.pool,
                finds_what_is_idle=lists_waiting_jobs,
            )
        answer = replace(answer, notes=_without_causes(answer.notes))
        return fit(answer, asked.understood(answer.hardware, "1, 2, 4 or 8 GPUs", answer.node))

    def _wait(self, job: Ask) -> Message | None:
        """Returns the forecast, or None if the question has been queued again among those that read the cluster."""
        asked = job_question(job.words)
        try:
            answers = self.forecasts.current()
        except GpuWasteError as error:
            return kit.note(str(error))
        ledger = self.poster.ledger
        gpus = asked.gpus or 1
        if job.reads_the_cluster or asked.asks_for_more_than_gpus:
            with self._reading_the_cluster(job):
                fits = what_fits(
                    self.scanner, asked, gpus, ledger.clock(), (), pool=asked.pool, finds_what_is_idle=False
                )
            if not fits.is_understood:
                return kit.note(" ".join(map(str, _without_causes(fits.notes))))
            forecast = partial(answers.to, gpus, fits.hardware, asked.pods, fits.sizes[0])
            return _wait_or_never(forecast, asked.understood(fits.hardware, "1 GPU", fits.node))
        try:
            hardware = hardware_named(asked.model, asked.pool, answers.pools.sorts)
        except QuestionError:  # it may name a node, and the forecast knows only pools
            ledger.enqueue(replace(job, reads_the_cluster=True))
            return None
        return _wait_or_never(partial(answers.to, gpus, hardware, asked.pods), asked.understood(hardware, "1 GPU"))

    def _showback(self, job: Ask) -> Message:
        """Returns a month's bill. The window's is stored, and never comes to a worker."""
        ledger = self.poster.ledger
        now = ledger.clock()
        asked = showback_question(job.words, now.date())
        read = partial(read_bill, self.scanner, now, ledger.standing_holds())
        with self._reading_the_cluster(job):
            bill = month_bill(asked.month or now.date().replace(day=1), now, ledger, lambda *period: read(period))
        bill = replace(bill, notes=_without_causes(bill.notes))
        return showback(showback_answer(bill, asked, ledger.transact(stored_directory)))

    @contextmanager
    def _reading_the_cluster(self, job: Ask | Explain) -> Iterator[None]:
        """Tells the person if a block is slow, and rewords a failure for someone who cannot change any setting."""
        timer = threading.Timer(PATIENCE_SECONDS, self._say_it_is_slow, [job])
        try:
            raise_if_silent(self.scanner, SILENCE_SECONDS)
            timer.start()
            yield
        except QuestionError:
            raise
        except GpuWasteError as error:
            log.warning("a question could not be answered", cause=str(error))
            raise QuestionError(CANNOT_READ) from None
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()  # so that the answer cannot overtake it

    def _say_it_is_slow(self, job: Ask | Explain) -> None:
        question = f"explain {job.name}" if isinstance(job, Explain) else f"{job.what} {job.words}"
        message = kit.note(LOOKING_INTO.format(question=f"/gpuwaste {question}".strip()))
        key = looking_key(job)
        with suppress(GpuWasteError):  # the answer is still worth sending
            if not self.poster.posted(key):  # an earlier attempt may have said so
                self.poster.post(key, self.poster.workspace.direct_channel(job.user), message)


def looking_key(job: Ask | Explain) -> str:
    """Returns the key of the message that says that a question is being looked into."""
    return LOOKING + fingerprint(job.model_dump())


def _wait_or_never(forecast: Callable[[], WaitAnswer], understood: str) -> Message:
    """Returns how long a job would wait, or why it could never start. Either repeats what was `understood`."""
    try:
        return wait_answer(forecast(), understood)
    except QuestionError as never:
        return kit.note(f"{never} {understood}")


def _without_causes(notes: tuple[Reason, ...]) -> tuple[Reason, ...]:
    """Rewords the notes that quote an error, which is written for whoever runs gpuwaste."""
    return tuple(
        Reason(note.kind, **note.facts | {"cause": CANNOT_READ}) if "cause" in note.facts else note for note in notes
    )
