from datetime import UTC, datetime, timedelta, timezone

from core.ledger.admissions import KEPT, count, counts_since
from gpuwaste import wiring
from gpuwaste.settings import Settings


def test_each_decision_counts_once_from_any_hour_and_expires(redis_url):
    connection, other = (wiring.connection(redis_url, Settings(cluster=name)) for name in ("a", "b"))
    noon = datetime.now(UTC).replace(hour=12) - timedelta(days=2)
    for outcome, decision, hours in [("warned", "x", -1), ("warned", "x", 2), ("warned", "y", 1), ("denied", "y", 24)]:
        count(connection, outcome, decision, noon + timedelta(hours=hours))
    assert counts_since(connection, noon - timedelta(days=400)) == {"warned": 2, "denied": 1}
    assert counts_since(connection, noon.astimezone(timezone(timedelta(hours=13)))) == {"warned": 1, "denied": 1}
    assert counts_since(other, noon) == {"warned": 0, "denied": 0}
    lives = [connection.client.ttl(key) for key in connection.client.scan_iter()]
    assert [0 < life <= KEPT.total_seconds() for life in lives] == [True, True]
