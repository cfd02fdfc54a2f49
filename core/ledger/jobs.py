"""The jobs that travel on the work streams. They are stored too, so the promise in `records.py` holds for them."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from core.ledger.records import Record
from core.model.base import fingerprint

Question = Literal["fit", "alerts", "wait", "decisions", "showback"]


class Scan(Record):
    """Run a scan, and tell the person who asked for it, if anyone did."""

    job: Literal["scan"] = "scan"
    asked_at: datetime | None = None
    """When it was asked for. Any scan that began later will do."""
    user: str | None = None
    channel: str = ""
    home_of: str | None = None
    """A person whose Home tab is to be redrawn afterwards."""


class Click(Record):
    """Act on a press of a button, or on a command that stands for one."""

    job: Literal["click"] = "click"
    button: str
    value: str
    """A proposal's id and revision, a workload's id, or for Undo and Restore an id or a name."""
    user: str
    user_name: str
    channel: str
    at: datetime
    id: str = ""
    source: Literal["message", "reply", "home"] = "message"
    """Where the button was. A reply is a message that only this person sees, and that cannot be edited."""
    days: int | None = None
    reason: str = ""
    workloads: tuple[str, ...] = ()
    """The ids of the workloads that were chosen, if not all of the proposal's."""

    @property
    def key(self) -> str:
        """The id under which its outcome is recorded, so that it takes effect only once."""
        return fingerprint(self.id, self.button, self.value, self.user, self.at)


class OpenPull(Record):
    """Open the pull request of an approved proposal, or the one that undoes a merged change."""

    job: Literal["open_pull"] = "open_pull"
    proposal: str
    """The proposal's id, or with `is_restore` the merge's."""
    is_restore: bool = False


class ShowCard(Record):
    """Redraw a card's message."""

    job: Literal["show_card"] = "show_card"
    card: str
    is_routine: bool = False
    """Whether nobody is waiting to see it, so that it can queue with the slow jobs."""


class ShowNotice(Record):
    """Redraw the direct message about a workload."""

    job: Literal["show_notice"] = "show_notice"
    workload: str


class Post(Record):
    """Post whatever of one sort has become due."""

    job: Literal["post"] = "post"
    what: Literal["cards", "owners", "digest", "failures", "incidents"]


class ShowHome(Record):
    """Redraw a person's Home tab."""

    job: Literal["show_home"] = "show_home"
    user: str


class Explain(Record):
    """Tell a person why a workload was or was not flagged."""

    job: Literal["explain"] = "explain"
    name: str
    user: str
    channel: str


class Ask(Record):
    """Answer a question about the fleet, which is in the asker's own words."""

    job: Literal["ask"] = "ask"
    what: Question
    words: str
    user: str
    channel: str
    reads_the_cluster: bool = False


class Reply(Record):
    """Say something to one person, in the channel where they clicked."""

    job: Literal["reply"] = "reply"
    user: str
    channel: str
    text: str
    replaces: str = ""
    """The key of a message that may have told them to wait for this one."""


class ReportSaving(Record):
    """Post what a merged change has freed. It carries its figures, since the offer may be made anew meanwhile."""

    job: Literal["report_saving"] = "report_saving"
    card: str
    title: str
    pull_url: str
    observed_hours: float
    gpu_hours: float
    estimated_gpu_hours: float
    usd_per_gpu_hour: float
    queued_hours: float | None = None
    queued_hours_before: float = 0
    """For how long requests used to wait in as many hours."""
    is_early: bool = False
    """Whether it is sent before the measuring is over, because requests wait."""


Job = Scan | Click | OpenPull | ShowCard | ShowNotice | Post | ShowHome | Explain | Ask | Reply | ReportSaving
JOB: TypeAdapter[Job] = TypeAdapter(Annotated[Job, Field(discriminator="job")])


class Lane(StrEnum):
    """The work streams. There are several, so that a click never queues behind what can take minutes."""

    QUICK = "jobs"
    POSTS = "jobs:posts"
    PULLS = "jobs:pulls"
    """For pull requests, and for the other jobs that read the cluster while a person waits."""
    SCANS = "jobs:scans"

    @classmethod
    def of(cls, job: Job) -> "Lane":
        match job:
            case Scan():
                return cls.SCANS
            case OpenPull() | Explain() | Ask(what="fit") | Ask(reads_the_cluster=True):
                return cls.PULLS
            case Post() | ReportSaving() | ShowCard(is_routine=True):
                return cls.POSTS
        return cls.QUICK
