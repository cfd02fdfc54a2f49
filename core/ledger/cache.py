"""Caches settled buckets of history, and the model's answers. A cache that fails costs time and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import structlog

from core.ledger.connection import Connection
from core.model.base import DAY
from core.model.errors import GpuWasteError

log = structlog.get_logger()


@dataclass
class RedisCache:
    """The cache of one scan. After its first failure it stays off, so that the scan does not wait for Redis again."""

    connection: Connection
    failed: bool = False

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if keys and not self.failed:
            try:
                with self.connection.use() as client:
                    return list(client.mget([self._key(key) for key in keys]))
            except GpuWasteError as error:
                self._give_up(error)
        return [None] * len(keys)

    def set_many(self, entries: Mapping[str, bytes]) -> None:
        if self.failed:
            return
        try:
            with self.connection.use() as client, client.pipeline(transaction=False) as pipe:
                for key, data in entries.items():
                    pipe.set(self._key(key), data, ex=2 * DAY)
                pipe.execute()
        except GpuWasteError as error:
            self._give_up(error)

    def _key(self, key: str) -> str:
        return self.connection.key(f"cache:{key}")

    def _give_up(self, error: GpuWasteError) -> None:
        self.failed = True
        log.warning("scanning without the cache", cause=str(error))
