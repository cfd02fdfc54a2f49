"""What travels on the work stream. These are stored too, under the same promise as the records."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from core.ledger.records import Record


class Scan(Record):
    job: Literal["scan"] = "scan"


class Click(Record):
    job: Literal["click"] = "click"
    button: str
    value: str
    """A proposal's id and revision, or for Undo a decision's id."""
    user: str
    user_name: str
    channel: str
    at: datetime


class OpenPull(Record):
    job: Literal["open_pull"] = "open_pull"
    proposal: str


class ShowCard(Record):
    job: Literal["show_card"] = "show_card"
    card: str


class TellOwner(Record):
    job: Literal["tell_owner"] = "tell_owner"
    workload: str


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


Job = Scan | Click | OpenPull | ShowCard | TellOwner | Reply | ReportSaving
JOB: TypeAdapter[Job] = TypeAdapter(Annotated[Job, Field(discriminator="job")])


class Lane(StrEnum):
    """A stream each. A scan and a pull request can take minutes, and a click must not queue behind them."""

    QUICK = "jobs"
    PULLS = "jobs:pulls"
    SCANS = "jobs:scans"

    @classmethod
    def of(cls, job: Job) -> "Lane":
        return {Scan: cls.SCANS, OpenPull: cls.PULLS}.get(type(job), cls.QUICK)
