"""Counts how many submissions the webhook warned and denied. Each day has its own keys, which expire.

A key holds the decisions and their times, so that a retry counts once and a digest can start at any hour.
"""

from datetime import UTC, datetime, timedelta

from core.ledger.connection import Connection

OUTCOMES = ("warned", "denied")
# Longer than the time between two monthly digests.
KEPT = timedelta(days=35)


def count_admission(connection: Connection, outcome: str, decision: str, time: datetime) -> None:
    """Counts one warning or denial. `decision` is an id that every attempt at the same submission shares."""
    key = _key(connection, outcome, time)
    with connection.use() as client:
        client.pipeline().zadd(key, {decision: time.timestamp()}, nx=True).expire(key, KEPT).execute()


def admissions_since(connection: Connection, time: datetime) -> dict[str, int]:
    """Returns how many submissions have had each outcome since a time."""
    first = max(time, datetime.now(UTC) - KEPT)
    days = [first + timedelta(days=n) for n in range(KEPT.days + 1)]
    counts = {}
    with connection.use() as client:
        for outcome in OUTCOMES:
            pipe = client.pipeline(transaction=False)
            for day in days:
                pipe.zcount(_key(connection, outcome, day), time.timestamp(), "+inf")
            counts[outcome] = sum(pipe.execute())
    return counts


def _key(connection: Connection, outcome: str, time: datetime) -> str:
    """Returns the key of one day's outcomes. The chart lets the webhook write only keys that start like this."""
    return connection.key(f"admissions:{time.astimezone(UTC):%Y-%m-%d}:{outcome}")
