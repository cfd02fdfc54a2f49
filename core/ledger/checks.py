"""Checks for `doctor` whether Redis would keep a decision through a restart, and when memory is short."""

from collections.abc import Iterator

from core.ledger.connection import Connection
from core.model.checks import Check, gap, ok

CONFIG = "In redis.conf"


def check_redis(connection: Connection) -> Iterator[Check]:
    connection.check()
    yield ok("Redis answers")
    with connection.use() as client:
        info = client.info()
    if info.get("aof_enabled"):
        yield ok("Every write is logged to disk")
    else:
        lost = "A restart of Redis may forget the latest Keep, Snooze and Approve."
        yield gap("Append-only persistence is off", lost, CONFIG, "appendonly yes")
    policy = info.get("maxmemory_policy", "")
    if info.get("maxmemory") and policy.startswith("allkeys"):
        lost = "When memory is short, decisions may be dropped along with the cache."
        yield gap(f"The eviction policy is {policy}", lost, CONFIG, "maxmemory-policy volatile-lru")
    else:
        yield ok("Decisions are never evicted")
