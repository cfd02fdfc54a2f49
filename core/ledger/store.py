"""Typed tables, changed in transactions together with the jobs that will show the change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ValidationError

from core.ledger.connection import Connection
from core.ledger.jobs import Job, Lane
from core.ledger.records import CardRecord, HoldRecord, MessageRecord, NoticeRecord, OfferRecord, Record, ReportRecord
from core.ledger.stream import entry
from core.model.errors import GpuWasteError
from core.model.findings import Report
from core.model.offers import Hold, Offer

Value = TypeVar("Value", bound=BaseModel)
Result = TypeVar("Result")

LATEST = "latest"


class Table(Generic[Value]):
    """A hash. Reading it makes the transaction start again if it changes; writes wait for the commit."""

    def __init__(self, pipe: Any, key: str, record: type[Record], value: type[Value]) -> None:
        self._pipe, self._key, self._record, self._value = pipe, key, record, value
        self._writes: dict[str, str | None] = {}

    def get(self, name: str) -> Value | None:
        return self.some([name]).get(name)

    def some(self, names: Sequence[str]) -> dict[str, Value]:
        self._pipe.watch(self._key)
        found = zip(names, self._pipe.hmget(self._key, names) if names else (), strict=True)
        return {name: self._open(data) for name, data in found if data}

    def all(self) -> dict[str, Value]:
        self._pipe.watch(self._key)
        return {name.decode(): self._open(data) for name, data in self._pipe.hgetall(self._key).items()}

    def put(self, name: str, value: Value) -> None:
        self._writes[name] = self._record.model_validate(value).model_dump_json()

    def delete(self, name: str) -> None:
        self._writes[name] = None

    def flush(self) -> None:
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
    def __init__(self, pipe: Any, connection: Connection) -> None:
        self._pipe, self._connection, key = pipe, connection, connection.key
        self._jobs: list[Job] = []
        self.offers = Table(pipe, key("offers"), OfferRecord, Offer)
        self.holds = Table(pipe, key("holds"), HoldRecord, Hold)
        self.reports = Table(pipe, key("reports"), ReportRecord, Report)
        self.cards = Table(pipe, key("cards"), CardRecord, CardRecord)
        self.messages = Table(pipe, key("messages"), MessageRecord, MessageRecord)
        self.notices = Table(pipe, key("notices"), NoticeRecord, NoticeRecord)

    def enqueue(self, job: Job) -> None:
        self._jobs.append(job)

    def commit(self) -> None:
        self._pipe.multi()
        for table in (self.offers, self.holds, self.reports, self.cards, self.messages, self.notices):
            table.flush()
        for job in self._jobs:
            self._pipe.xadd(self._connection.key(Lane.of(job)), entry(job))


@dataclass(frozen=True)
class Ledger:
    connection: Connection

    def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """All of its writes or none. `work` runs again if what it read has changed, so it must do nothing else."""

        def attempt(pipe: Any) -> Result:
            transaction = Transaction(pipe, self.connection)
            result = work(transaction)
            transaction.commit()
            return result

        with self.connection.use() as client:
            result: Result = client.transaction(attempt, value_from_callable=True)
            return result

    def enqueue(self, job: Job) -> None:
        self.transact(lambda transaction: transaction.enqueue(job))
