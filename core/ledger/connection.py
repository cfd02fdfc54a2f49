"""Gives access to one cluster's keys in Redis, and turns Redis' errors into our own."""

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
        """Returns the full name of one of this cluster's keys."""
        return f"gpuwaste:{{{self.cluster}}}:{name}"  # the braces keep a transaction's keys in one slot

    @contextmanager
    def use(self) -> Iterator[Any]:
        """Lends the client to a block.

        It is untyped, since redis-py's annotations mix its blocking and async results.
        """
        try:
            yield self.client
        except redis.AuthenticationError:
            raise GpuWasteError("Redis refused the password. Check the one in REDIS_URL.") from None
        except redis.RedisError as error:
            raise UnavailableError(f"Redis cannot be used ({root_cause(error)}). Check REDIS_URL.") from None

    def check(self) -> None:
        """Raises unless Redis answers."""
        with self.use() as client:
            client.ping()
