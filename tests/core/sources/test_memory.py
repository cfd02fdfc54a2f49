"""What is remembered for the bill outlasts the cache, and a run that does not need it."""

import json

import pytest

from core.ledger import backup
from core.ledger.facts import LedgerFacts
from core.ledger.store import Ledger
from core.model.base import DAY
from core.sources.billing.remembered import RememberedFacts
from gpuwaste.clients import redis_connection


@pytest.fixture
def facts(redis_url):
    return LedgerFacts(Ledger(redis_connection(redis_url, "default")))


def note(facts, day, notes, cached=None):
    memory = RememberedFacts(facts, cached)
    memory.noted.update(notes)
    memory.save(day * DAY)
    return RememberedFacts(facts).earlier


def test_a_note_lasts_a_month_from_when_it_was_last_needed(facts):
    remembered = [note(facts, day, notes) for day, notes in ((0, {"a": 1, "b": 2}), (20, {"b": 3}), (40, {}))]
    assert remembered == [{"a": 1, "b": 2}, {"a": 1, "b": 3}, {"b": 3}]


def test_it_neither_expires_nor_is_left_out_of_a_backup(facts):
    note(facts, 0, {"namespace gone": "vision"})
    client = facts.ledger.connection.client
    assert [client.ttl(key) for key in client.scan_iter()] == [-1]
    saved = backup.export(facts.ledger)
    client.flushall()
    backup.restore(facts.ledger, saved)
    assert RememberedFacts(facts).earlier == {"namespace gone": "vision"}


def test_what_an_earlier_version_kept_in_the_cache_is_taken_over(facts):
    cached = json.dumps({"namespace gone": [0, "vision"], "pod a/b": [0, "old"]}).encode()
    assert note(facts, 1, {"pod a/b": "new"}, cached) == {"namespace gone": "vision", "pod a/b": "new"}
