"""Typed tables in Redis, which are changed in transactions together with the jobs that will show the change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from core.ledger import fleet_records, notebook_records, records
from core.ledger.connection import Connection
from core.ledger.jobs import Job, Lane
from core.ledger.stream import stream_entry
from core.model.base import DAY, HOUR
from core.model.directory import Directory
from core.model.errors import GpuWasteError
from core.model.fleet import waits
from core.model.fleet.alerts import Incident
from core.model.fleet.bill import Bill, DayBill
from core.model.fleet.outlook import PoolStates
from core.model.remedies.decisions import AuditEvent, Hold
from core.model.remedies.offers import Offer
from core.model.waste.findings import Finding, Report

Value = TypeVar("Value", bound=BaseModel)
Result = TypeVar("Result")

# The name of the one entry in a table that keeps only its latest value.
LATEST = "latest"
CLUSTERS = "gpuwaste:clusters"
# For so long after a cluster last checked in, it is in reports, and clicks are stored for it.
RUNNING_SECONDS = HOUR
KNOWN_SECONDS = 30 * DAY


class Table(Generic[Value]):
    """A Redis hash within one transaction, which stores each value in the shape of a record.

    Reading it makes the transaction start again if it changes meanwhile. Writes wait for the commit, and are not read
    back.
    """

    def __init__(self, pipe: Any, key: str, record: type[records.Record], value: type[Value]) -> None:
        self._pipe = pipe
        self._key = key
        self._record = record
        self._value = value
        self._writes: dict[str, str | None] = {}

    def get(self, name: str) -> Value | None:
        return self.some([name]).get(name)

    def some(self, names: Sequence[str]) -> dict[str, Value]:
        """Returns those of some entries that exist."""
        self._pipe.watch(self._key)
        found = zip(names, self._pipe.hmget(self._key, names) if names else (), strict=True)
        return {name: self._open(data) for name, data in found if data}

    def all(self) -> dict[str, Value]:
        return dict(self._entries)

    @cached_property
    def _entries(self) -> dict[str, Value]:
        """Every entry. Opening them is slow, and once is enough, since any change starts the transaction again."""
        self._pipe.watch(self._key)
        return {name.decode(): self._open(data) for name, data in self._pipe.hgetall(self._key).items()}

    def names(self) -> list[str]:
        self._pipe.watch(self._key)
        return [name.decode() for name in self._pipe.hkeys(self._key)]

    def put(self, name: str, value: Value) -> None:
        self._writes[name] = self._record.model_validate(value).model_dump_json()

    def delete(self, name: str) -> None:
        self._writes[name] = None

    def dump(self) -> dict[str, Any]:
        """Returns every entry as the JSON of its record, for a backup."""
        return {name: self._record.model_validate(value).model_dump(mode="json") for name, value in self.all().items()}

    def parse(self, dumped: Any) -> Value:
        """Turns one entry of a backup into a value."""
        return self._value.model_validate(self._record.model_validate(dumped))

    def flush(self) -> None:
        """Adds the waiting writes to the transaction's commit."""
        for name, data in self._writes.items():
            if data is None:
                self._pipe.hdel(self._key, name)
            else:
                self._pipe.hset(self._key, name, data)

    def _open(self, data: bytes) -> Value:
        try:
            return self._value.model_validate(self._record.model_validate_json(data))
        except ValidationError:
            raise GpuWasteError(
                f"A record in {self._key} is damaged or from a newer gpuwaste, and was left as it is. Run that version."
            ) from None


class Transaction:
    """All of one cluster's tables, with the jobs to queue if the changes to them are committed."""

    def __init__(self, pipe: Any, connection: Connection, now: datetime) -> None:
        self._pipe = pipe
        self._connection = connection
        self.now = now
        self._jobs: list[Job] = []
        self.tables: dict[str, Table[Any]] = {}
        """The tables by their names in Redis and in backups, which never change."""
        self.offers = self._table("offers", records.OfferRecord, Offer)
        self.holds = self._table("holds", records.HoldRecord, Hold)
        self.audit = self._table("deeds", records.AuditRecord, AuditEvent)
        self.reports = self._table("reports", records.ReportRecord, Report)
        self.findings = self._table("findings", records.FindingRecord, Finding)
        self.directories = self._table("directories", records.DirectoryRecord, Directory)
        self.days = self._table("days", records.DayRecord, records.DayRecord)
        self.owners = self._table("owners", records.OwnersRecord, records.OwnersRecord)
        self.scans = self._table("scans", records.ScansRecord, records.ScansRecord)
        self.cards = self._table("cards", records.CardRecord, records.CardRecord)
        self.messages = self._table("messages", records.MessageRecord, records.MessageRecord)
        self.notices = self._table("notices", records.NoticeRecord, records.NoticeRecord)
        self.cullers = self._table("cullers", notebook_records.CullerRecord, notebook_records.CullerRecord)
        self.warnings = self._table("warnings", notebook_records.WarningRecord, notebook_records.WarningRecord)
        self.answers = self._table("answers", notebook_records.AnswerRecord, notebook_records.AnswerRecord)
        self.window_bills = self._table("books", fleet_records.WindowBillRecord, Bill)
        self.day_bills = self._table("bills", fleet_records.DayBillRecord, DayBill)
        self.incidents = self._table("incidents", fleet_records.IncidentRecord, Incident)
        self.gpu_jobs = self._table("history", fleet_records.JobRecord, waits.GpuJob)
        self.pools = self._table("pools", fleet_records.PoolsRecord, PoolStates)
        self.facts = self._table("facts", fleet_records.FactRecord, fleet_records.FactRecord)

    def _table(self, name: str, record: type[records.Record], value: type[Value]) -> Table[Value]:
        table = Table(self._pipe, self._connection.key(name), record, value)
        self.tables[name] = table
        return table

    def standing_holds(self) -> dict[str, Hold]:
        """Returns the Snoozes and Keeps that have not run out, by workload key."""
        return {key: hold for key, hold in self.holds.all().items() if hold.until > self.now}

    def backlog(self, lane: Lane) -> int:
        """Returns how many jobs wait or run on one stream."""
        key = self._connection.key(lane)
        self._pipe.watch(key)
        return int(self._pipe.xlen(key))

    def enqueue(self, job: Job) -> None:
        self._jobs.append(job)

    def commit(self) -> None:
        self._pipe.multi()
        for table in self.tables.values():
            table.flush()
        for job in self._jobs:
            self._pipe.xadd(self._connection.key(Lane.of(job)), stream_entry(job))


@dataclass(frozen=True)
class Ledger:
    """One cluster's records in Redis."""

    connection: Connection
    clock: Callable[[], datetime] = field(default=partial(datetime.now, UTC))

    def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """Runs `work`, and commits all of its writes or none.

        It runs again if what it read has changed, so it must be quick and do nothing else.
        """

        def attempt(pipe: Any) -> Result:
            transaction = Transaction(pipe, self.connection, self.clock())
            result = work(transaction)
            transaction.commit()
            return result

        result: Result = self.connection.on_the_primary(
            lambda client: client.transaction(attempt, value_from_callable=True)
        )
        return result

    def enqueue(self, job: Job) -> None:
        self.transact(lambda transaction: transaction.enqueue(job))

    def standing_holds(self) -> dict[str, Hold]:
        return self.transact(Transaction.standing_holds)

    def check_in(self) -> None:
        """Tells the clusters that share this Redis that this one is running."""
        now = self.clock().timestamp()
        with self.connection.use() as client:
            client.zadd(CLUSTERS, {self.connection.cluster: now})
            client.zremrangebyscore(CLUSTERS, 0, now - KNOWN_SECONDS)

    def neighbour(self, cluster: str) -> "Ledger | None":
        """Returns the ledger of another cluster in this Redis, or None if no such cluster has checked in."""
        with self.connection.use() as client:
            is_known = cluster == self.connection.cluster or client.zscore(CLUSTERS, cluster)
        return self._of(cluster) if is_known else None

    def running(self) -> list["Ledger"]:
        """Returns the ledger of each cluster in this Redis that is running, this one included."""
        with self.connection.use() as client:
            names = client.zrangebyscore(CLUSTERS, self.clock().timestamp() - RUNNING_SECONDS, "+inf")
        return [self._of(name) for name in sorted({self.connection.cluster, *(name.decode() for name in names)})]

    def _of(self, cluster: str) -> "Ledger":
        return replace(self, connection=replace(self.connection, cluster=cluster))
