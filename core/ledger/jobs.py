"""What travels on the work stream. These are stored too, under the same promise as the records."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from core.ledger.records import Record
from core.model.base import fingerprint

Question = Literal["fit", "alerts", "wait"]


class Scan(Record):
    job: Literal["scan"] = "scan"
    asked_at: datetime | None = None
    """Any scan that began later will do."""
    user: str | None = None
    channel: str = ""


class Click(Record):
    job: Literal["click"] = "click"
    button: str
    value: str
    """A proposal's id and revision, a workload's id, or for Undo a decision's id or a name."""
    user: str
    user_name: str
    channel: str
    at: datetime
    id: str = ""
    source: Literal["message", "reply", "home"] = "message"
    """A reply is one that only this person sees, and that cannot be edited."""
    days: int | None = None
    reason: str = ""
    workloads: tuple[str, ...] = ()
    """The ids of those that were chosen, if not all."""

    @property
    def key(self) -> str:
        return fingerprint(self.id, self.button, self.value, self.user, self.at)

    @property
    def signature(self) -> dict[str, object]:
        return {"at": self.at, "who": self.user, "who_name": self.user_name}


class OpenPull(Record):
    job: Literal["open_pull"] = "open_pull"
    proposal: str


class ShowCard(Record):
    job: Literal["show_card"] = "show_card"
    card: str
    is_routine: bool = False
    """Nobody is waiting to see it."""


class ShowNotice(Record):
    job: Literal["show_notice"] = "show_notice"
    workload: str


class Post(Record):
    """Whatever of one sort has become due."""

    job: Literal["post"] = "post"
    what: Literal["cards", "owners", "digest", "failures", "incidents"]


class ShowHome(Record):
    job: Literal["show_home"] = "show_home"
    user: str


class Explain(Record):
    job: Literal["explain"] = "explain"
    name: str
    user: str
    channel: str


class Ask(Record):
    """A question about the fleet, in the asker's own words."""

    job: Literal["ask"] = "ask"
    what: Question
    words: str
    user: str
    channel: str


class Reply(Record):
    """A word to one person, in the channel where they clicked."""

    job: Literal["reply"] = "reply"
    user: str
    channel: str
    text: str


class ReportSaving(Record):
    """It carries its figures, since the offer may have been made anew by the time that it is posted."""

    job: Literal["report_saving"] = "report_saving"
    card: str
    title: str
    pull_url: str
    observed_hours: float
    gpu_hours: float
    estimated_gpu_hours: float
    usd_per_gpu_hour: float


Job = Scan | Click | OpenPull | ShowCard | ShowNotice | Post | ShowHome | Explain | Ask | Reply | ReportSaving
JOB: TypeAdapter[Job] = TypeAdapter(Annotated[Job, Field(discriminator="job")])


class Lane(StrEnum):
    """A stream each, so that a click never queues behind what can take minutes."""

    QUICK = "jobs"
    POSTS = "jobs:posts"
    PULLS = "jobs:pulls"
    SCANS = "jobs:scans"

    @classmethod
    def of(cls, job: Job) -> "Lane":
        if isinstance(job, Post | ReportSaving) or (isinstance(job, ShowCard) and job.is_routine):
            return cls.POSTS
        if isinstance(job, Ask) and job.what == "fit":
            return cls.PULLS
        return {Scan: cls.SCANS, OpenPull: cls.PULLS, Explain: cls.PULLS}.get(type(job), cls.QUICK)
