"""Caches settled buckets of history, and the model's answers. A cache that fails costs time and nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog

from core.model.base import DAY
from core.model.errors import GpuWasteError

if TYPE_CHECKING:
    from core.ledger.connection import Connection

log = structlog.get_logger()


@dataclass
class RedisCache:
    """The cache of one scan. After its first failure it stays off, so that the scan does not wait for Redis again."""

    connect: Callable[[], "Connection"]
    """Returns the connection. It is called late, so that a scan loads the SDK while it waits for the store."""
    failed: bool = False

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if keys and not self.failed:
            connection = self.connect()
            try:
                with connection.use() as client:
                    return list(client.mget([_key(connection, key) for key in keys]))
            except GpuWasteError as error:
                self._give_up(error)
        return [None] * len(keys)

    def set_many(self, entries: Mapping[str, bytes]) -> None:
        if self.failed:
            return
        connection = self.connect()
        try:
            with connection.use() as client, client.pipeline(transaction=False) as pipe:
                for key, data in entries.items():
                    pipe.set(_key(connection, key), data, ex=2 * DAY)
                pipe.execute()
        except GpuWasteError as error:
            self._give_up(error)

    def _give_up(self, error: GpuWasteError) -> None:
        self.failed = True
        log.warning("scanning without the cache", cause=str(error))


def _key(connection: "Connection", key: str) -> str:
    return connection.key(f"cache:{key}")
