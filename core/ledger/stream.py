"""A work stream in Redis. A job leaves it only when it is done, so one whose worker died is taken over."""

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
# After so many attempts it is an outage, and a job then waits several leases for its next.
QUICK_ATTEMPTS = 12
LEASES_BETWEEN_SLOW_ATTEMPTS = 6


def stream_entry(job: Job) -> dict[str, str]:
    return {"job": job.model_dump_json()}


@dataclass(frozen=True)
class TakenJob:
    """A stream entry that a worker has taken."""

    id: bytes
    data: bytes
    attempt: int

    @property
    def job(self) -> Job | None:
        """The job, or None if it is damaged or from a newer gpuwaste."""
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

    def take(self) -> TakenJob | None:
        """Takes an abandoned job, or else a new one, for which it waits a moment."""
        with self.connection.use() as client:
            try:
                return self._abandoned(client) or self._new(client)
            except redis.ResponseError as error:
                code = str(error).partition(" ")[0]
                if code not in ("NOGROUP", "UNBLOCKED"):
                    raise
            # The group is missing at the first start, and after Redis has lost its data. Another worker may add it.
            client.pipeline(transaction=False).xgroup_create(self._key, GROUP, "0", mkstream=True).execute(False)
            return None

    @contextmanager
    def working_on(self, taken: TakenJob) -> Iterator[None]:
        """Keeps a job from other workers during a block, and then removes it. If the block raises, it comes back."""

        def renew() -> None:
            self.connection.client.xclaim(self._key, GROUP, CONSUMER, 0, [taken.id], justid=True)

        with renewing(renew, self.lease_seconds):
            yield
        with self.connection.use() as client:
            client.pipeline().xack(self._key, GROUP, taken.id).xdel(self._key, taken.id).execute()

    def _abandoned(self, client: Any) -> TakenJob | None:
        """Claims a job that nobody has renewed for a whole lease, because it failed or its worker died."""
        lease_ms = int(self.lease_seconds * 1000)
        for pending in client.xpending_range(self._key, GROUP, "-", "+", 1000, idle=lease_ms):
            attempts = pending["times_delivered"]
            if attempts >= QUICK_ATTEMPTS and pending["time_since_delivered"] < lease_ms * LEASES_BETWEEN_SLOW_ATTEMPTS:
                continue
            for entry_id, fields in client.xclaim(self._key, GROUP, CONSUMER, lease_ms, [pending["message_id"]]):
                return TakenJob(entry_id, fields[b"job"], attempts + 1)
        return None

    def _new(self, client: Any) -> TakenJob | None:
        wait = int(self.wait_seconds * 1000)
        for _, entries in client.xreadgroup(GROUP, CONSUMER, {self._key: ">"}, count=1, block=wait) or ():
            for entry_id, fields in entries:
                return TakenJob(entry_id, fields[b"job"], 1)
        return None
