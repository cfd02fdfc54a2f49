"""What is remembered for the bill outlasts a run that does not need it."""

from core.ledger.cache import RedisCache
from core.model.base import DAY
from core.sources.billing.remembered import RememberedFacts
from gpuwaste.clients import redis_connection


def test_a_note_lasts_a_month_from_when_it_was_last_needed(redis_url):
    cache, remembered = RedisCache(redis_connection(redis_url, "default")), []
    for day, notes in ((0, {"a": 1, "b": 2}), (20, {"b": 3}), (40, {})):
        memory = RememberedFacts(cache, "memory")
        memory.noted.update(notes)
        memory.save(day * DAY)
        remembered.append(RememberedFacts(cache, "memory").earlier)
    assert remembered == [{"a": 1, "b": 2}, {"a": 1, "b": 3}, {"b": 3}]
