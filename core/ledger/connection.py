"""Gives access to one cluster's keys in Redis, and turns Redis' errors into our own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import redis

from core.model.errors import GpuWasteError, UnavailableError, root_cause

Result = TypeVar("Result")


class DemotedError(UnavailableError):
    """The server is a replica, as the old primary is after a failover. It wrote nothing."""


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
        except (redis.ReadOnlyError, redis.exceptions.MasterDownError):
            # The address leads to the new primary by now, but open connections would stay with the old one for good.
            self.client.connection_pool.disconnect(inuse_connections=False)
            raise DemotedError(
                "Redis cannot be written to, since it is a replica. Check that REDIS_URL leads to the primary."
            ) from None
        except redis.RedisError as error:
            raise UnavailableError(f"Redis cannot be used ({root_cause(error)}). Check REDIS_URL.") from None

    def on_the_primary(self, commands: Callable[[Any], Result]) -> Result:
        """Runs commands, and runs them again on a new connection if a replica refused them."""
        with suppress(DemotedError), self.use() as client:
            return commands(client)
        with self.use() as client:
            return commands(client)

    def check(self) -> None:
        """Raises unless a write works. A replica, or a Redis whose disk or memory is full, still answers a ping."""
        self.on_the_primary(lambda client: client.set(self.key("probe"), 1, ex=60))
