"""What each job does, and who hears if it is given up."""

from dataclasses import dataclass
from typing import assert_never

import structlog

from bot.blocks.explanation import explanation
from bot.blocks.fit import fit
from bot.blocks.kit import Message
from bot.blocks.report import note
from bot.blocks.waits import wait_answer
from bot.delivery.cards import CardDelivery
from bot.delivery.home import Homes
from bot.delivery.incidents import Incidents
from bot.delivery.owners import Owners
from bot.delivery.platform import Platform
from bot.delivery.posting import Poster
from bot.delivery.threads import Threads
from core.ledger.jobs import (
    Ask,
    Click,
    Explain,
    Job,
    OpenPull,
    Post,
    Reply,
    ReportSaving,
    Scan,
    ShowCard,
    ShowHome,
    ShowNotice,
)
from core.service.clicks.decide import ClickProcessor
from core.service.clicks.questions import fit_question, wait_question
from core.service.proposals.propose import Proposer
from core.service.pulls.approve import Approver
from core.service.scan.explain import explain
from core.service.scan.fit import what_fits
from core.service.scan.outcomes import keep_failure
from core.service.scan.scanner import no_progress
from core.service.waits.forecasts import Forecasts

log = structlog.get_logger()


@dataclass(frozen=True)
class Jobs:
    proposer: Proposer
    clerk: ClickProcessor
    approver: Approver
    poster: Poster
    forecasts: Forecasts

    def run(self, job: Job) -> None:
        poster = self.poster
        match job:
            case Scan():
                self._scan(job)
            case Click():
                self.clerk.decide(job)
                log.info("clicked", button=job.button, user=job.user, value=job.value)
            case OpenPull():
                self.approver.open_pull(job.proposal, poster.ledger.clock())
            case ShowCard():
                CardDelivery(poster).show(job.card)
            case Post():
                self._post(job)
            case ReportSaving():
                Threads(poster).report_saving(job)
            case ShowNotice():
                Owners(poster).show(job.workload)
            case ShowHome():
                Homes(poster).show(job.user)
            case Explain():
                why = explain(self.proposer.scanner, job.name, poster.ledger.clock(), no_progress)
                poster.reply(job.user, job.channel, explanation(why))
            case Ask():
                poster.reply(job.user, job.channel, self._answer(job))
            case Reply():
                poster.reply(job.user, job.channel, note(job.text))
            case _:
                assert_never(job)

    def give_up(self, job: Job, reason: str) -> None:
        """The next scan repeats scans and deliveries. What a person asked for it cannot, so they are told."""
        ledger = self.poster.ledger
        if isinstance(job, OpenPull):
            self.approver.give_up(job.proposal, reason)
        if isinstance(job, Scan):
            ledger.transact(lambda tx: keep_failure(tx, reason))
        if isinstance(job, Scan | Click | Explain | Ask) and job.user:
            lead = {Scan: "The scan failed. ", Click: "That could not be done. "}.get(type(job), "")
            ledger.enqueue(Reply(user=job.user, channel=job.channel, text=lead + reason))

    def _answer(self, job: Ask) -> Message:
        if job.what == "alerts":
            return Incidents(self.poster).as_seen_from(job.channel)
        if job.what == "wait":
            asked = wait_question(job.words)
            return wait_answer(self.forecasts.answer(asked.gpu_count, asked.gpu_type))
        ledger, wish = self.poster.ledger, fit_question(job.words)
        return fit(what_fits(self.proposer.scanner, wish, wish.gpus, ledger.clock(), ledger.standing_holds()))

    def _scan(self, job: Scan) -> None:
        latest = self.proposer.propose(job.asked_at)
        log.info("scanned", result=latest.headline)
        if job.user:  # a job of its own, so that Slack's trouble is not taken for the scan's
            self.poster.ledger.enqueue(Reply(user=job.user, channel=job.channel, text=f"Scanned: {latest.headline}."))

    def _post(self, job: Post) -> None:
        if job.what == "cards":
            CardDelivery(self.poster).post_due()
            Threads(self.poster).remind()
        elif job.what == "owners":
            Owners(self.poster).tell_all()
        elif job.what == "incidents":
            Incidents(self.poster).show_all()
        elif job.what == "digest":
            Platform(self.poster).post_digest(self.forecasts)
        else:
            Platform(self.poster).post_failures()
