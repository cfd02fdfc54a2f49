from datetime import UTC, datetime, timedelta, timezone

from core.ledger.admissions import KEPT, admissions_since, count_admission
from gpuwaste.clients import redis_connection


def test_each_decision_counts_once_from_any_hour_and_expires(redis_url):
    connection, other = (redis_connection(redis_url, name) for name in ("a", "b"))
    noon = datetime.now(UTC).replace(hour=12) - timedelta(days=2)
    for outcome, decision, hours in [("warned", "x", -1), ("warned", "x", 2), ("warned", "y", 1), ("denied", "y", 24)]:
        count_admission(connection, outcome, decision, noon + timedelta(hours=hours))
    assert admissions_since(connection, noon - timedelta(days=400)) == {"warned": 2, "denied": 1}
    assert admissions_since(connection, noon.astimezone(timezone(timedelta(hours=13)))) == {"warned": 1, "denied": 1}
    assert admissions_since(other, noon) == {"warned": 0, "denied": 0}
    lives = [connection.client.ttl(key) for key in connection.client.scan_iter()]
    assert [0 < life <= KEPT.total_seconds() for life in lives] == [True, True]
