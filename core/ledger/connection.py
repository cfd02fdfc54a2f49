"""One cluster's corner of Redis, with Redis' errors turned into our own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import redis

from core.model.errors import GpuWasteError, UnavailableError, root_cause


@dataclass(frozen=True)
class Connection:
    client: redis.Redis
    cluster: str

    def key(self, name: str) -> str:
        return f"gpuwaste:{{{self.cluster}}}:{name}"  # the braces keep a transaction's keys in one slot

    @contextmanager
    def use(self) -> Iterator[Any]:
        """The client, untyped, since redis-py's annotations mix its blocking and async results."""
        try:
            yield self.client
        except redis.AuthenticationError:
            raise GpuWasteError("Redis refused the password. Check the one in REDIS_URL.") from None
        except redis.RedisError as error:
            raise UnavailableError(f"Redis cannot be used ({root_cause(error)}). Check REDIS_URL.") from None

    def check(self) -> None:
        with self.use() as client:
            client.ping()
