"""The work stream. A job leaves it only when done, so one whose worker died is taken over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import redis
from pydantic import ValidationError

from core.ledger.connection import Connection
from core.ledger.jobs import JOB, Job, Lane
from core.ledger.leases import LEASE_SECONDS, renewing

GROUP = "workers"
# Every worker reads under one name: a job is kept by renewing it, and Redis never forgets a name.
CONSUMER = "worker"
# After so many attempts it is an outage, and a job waits so many leases for its next.
QUICK_ATTEMPTS, SLOWER = 12, 6


def entry(job: Job) -> dict[str, str]:
    return {"job": job.model_dump_json()}


@dataclass(frozen=True)
class Taken:
    id: bytes
    data: bytes
    attempt: int

    @property
    def job(self) -> Job | None:
        try:
            return JOB.validate_json(self.data)
        except ValidationError:
            return None


@dataclass(frozen=True)
class Stream:
    connection: Connection
    lane: Lane
    lease_seconds: float = LEASE_SECONDS
    wait_seconds: float = 1

    @property
    def _key(self) -> str:
        return self.connection.key(self.lane)

    def take(self) -> Taken | None:
        """An abandoned job, or else a new one, for which it waits a moment."""
        with self.connection.use() as client:
            try:
                return self._abandoned(client) or self._new(client)
            except redis.ResponseError as error:
                if not any(sign in str(error) for sign in ("NOGROUP", "UNBLOCKED")):
                    raise
            # On the first start, and after Redis has lost its data. Another worker may get there first.
            client.pipeline(transaction=False).xgroup_create(self._key, GROUP, "0", mkstream=True).execute(False)
            return None

    @contextmanager
    def working_on(self, taken: Taken) -> Iterator[None]:
        """Finishes the job unless the block raises, in which case it comes back after the lease."""
        client = self.connection.client
        with renewing(
            lambda: client.xclaim(self._key, GROUP, CONSUMER, 0, [taken.id], justid=True), self.lease_seconds
        ):
            yield
        with self.connection.use() as finishing:
            finishing.pipeline().xack(self._key, GROUP, taken.id).xdel(self._key, taken.id).execute()

    def _abandoned(self, client: Any) -> Taken | None:
        idle = int(self.lease_seconds * 1000)
        for waiting in client.xpending_range(self._key, GROUP, "-", "+", 1000, idle=idle):
            if waiting["times_delivered"] >= QUICK_ATTEMPTS and waiting["time_since_delivered"] < idle * SLOWER:
                continue
            for entry_id, fields in client.xclaim(self._key, GROUP, CONSUMER, idle, [waiting["message_id"]]):
                return Taken(entry_id, fields[b"job"], waiting["times_delivered"] + 1)
        return None

    def _new(self, client: Any) -> Taken | None:
        wait = int(self.wait_seconds * 1000)
        for _, entries in client.xreadgroup(GROUP, CONSUMER, {self._key: ">"}, count=1, block=wait) or ():
            for entry_id, fields in entries:
                return Taken(entry_id, fields[b"job"], 1)
        return None
