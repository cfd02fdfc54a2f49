"""Runs each kind of queued job, and tells whoever asked for one that has to be given up."""

from dataclasses import dataclass
from functools import partial
from typing import assert_never

import structlog

from bot.blocks.kit import note
from bot.delivery.cards import CardDelivery
from bot.delivery.home import HomeDelivery, is_owner
from bot.delivery.incidents import IncidentDelivery
from bot.delivery.keepers import KeeperDelivery
from bot.delivery.owners import NoticeDelivery
from bot.delivery.platform import PlatformDelivery
from bot.delivery.posting import Poster
from bot.delivery.questions import QuestionDelivery, looking_key
from bot.delivery.threads import ThreadDelivery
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
from core.model.cluster.notebooks import NotebookSettings
from core.model.reasons import verbatim
from core.service.clicks.decide import UNDO, ClickProcessor
from core.service.proposals.propose import Proposer
from core.service.pulls.approve import Approver
from core.service.scan.outcomes import store_failure
from core.service.scan.scanner import Scanner
from core.service.waits.forecasts import Forecasts

log = structlog.get_logger()

SCAN_FAILED = "The scan failed, so cards may be out of date. The platform team can see why in gpuwaste's log."


@dataclass(frozen=True)
class Jobs:
    """Hands each job to the use case or the delivery that does it."""

    scanner: Scanner
    proposer: Proposer
    clicks: ClickProcessor
    approver: Approver
    poster: Poster
    forecasts: Forecasts
    notebooks: NotebookSettings

    def run(self, job: Job) -> None:
        poster = self.poster
        match job:
            case Scan():
                self._scan(job)
            case Click():
                self._click(job)
                log.info("clicked", button=job.button, user=job.user, value=job.value)
            case OpenPull():
                self.approver.run(job, poster.ledger.clock())
            case ShowCard():
                CardDelivery(poster).redraw(job.card)
            case Post():
                self._post(job)
            case ReportSaving():
                ThreadDelivery(poster).report_saving(job)
            case ShowNotice():
                NoticeDelivery(poster, self.notebooks).show(job.workload)
            case ShowHome():
                HomeDelivery(poster).show(job.user)
            case Explain() | Ask():
                QuestionDelivery(poster, self.scanner, self.forecasts).answer(job)
            case Reply():
                poster.reply(job.user, job.channel, note(job.text), job.replaces)
            case _:
                assert_never(job)

    def give_up(self, job: Job, reason: str) -> None:
        """Records that a job has failed for good, and tells the person who asked for it, if anyone did.

        A delivery needs neither, since the next scan repeats it.
        """
        ledger = self.poster.ledger
        if isinstance(job, OpenPull):
            self.approver.abandon(job, verbatim(reason))
        if isinstance(job, Scan):
            ledger.transact(lambda tx: store_failure(tx, reason))
        if isinstance(job, Explain | Ask):
            ledger.enqueue(Reply(user=job.user, channel=job.channel, text=reason, replaces=looking_key(job)))
        if isinstance(job, Scan | Click) and job.user:
            text = SCAN_FAILED if isinstance(job, Scan) else f"That could not be done. {reason}"
            ledger.enqueue(Reply(user=job.user, channel=job.channel, text=text))

    def _click(self, click: Click) -> None:
        # Only Undo goes by who owns a workload, and the others should not wait for Slack.
        email = self.poster.workspace.email_of(click.user) if click.button == UNDO else ""
        self.clicks.process(click, partial(is_owner, self.poster.settings, email))

    def _scan(self, job: Scan) -> None:
        report = self.proposer.propose(job.asked_at)
        log.info("scanned", result=report.headline)
        if job.home_of:
            self.poster.ledger.enqueue(ShowHome(user=job.home_of))
        if job.user:  # the reply is a job of its own, so that Slack's trouble is not taken for the scan's
            self.poster.ledger.enqueue(Reply(user=job.user, channel=job.channel, text=f"Scanned: {report.headline}."))

    def _post(self, job: Post) -> None:
        """Posts whatever is due of one kind of message."""
        if job.what == "cards":
            KeeperDelivery(self.poster).tell_all()
            CardDelivery(self.poster).post_due()
            ThreadDelivery(self.poster).remind()
        elif job.what == "owners":
            NoticeDelivery(self.poster, self.notebooks).tell_all()
        elif job.what == "incidents":
            IncidentDelivery(self.poster).show_all()
        elif job.what == "digest":
            PlatformDelivery(self.poster).post_digest(self.forecasts)
        else:
            PlatformDelivery(self.poster).post_failures()
