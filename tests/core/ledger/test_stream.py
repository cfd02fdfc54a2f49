"""A job stays on the stream until it is done, and a transaction is whole or nothing."""

import threading
import time

import pytest

from core.ledger.jobs import Lane, ShowCard
from core.ledger.leases import is_due
from core.ledger.records import CardRecord
from core.ledger.store import Ledger
from core.ledger.stream import Stream
from core.model.base import replace
from gpuwaste.clients import redis_connection

CARD = CardRecord(team=None, node_pool=None, channel=None, proposals=(), jobs_waiting=0)


@pytest.fixture
def ledger(redis_url):
    return Ledger(redis_connection(redis_url, "default"))


def next_job(stream):
    for _ in range(200):
        if taken := stream.take():
            return taken
    pytest.fail("no job came")


def test_a_job_whose_worker_died_is_taken_over_and_a_finished_one_is_gone(ledger):
    ledger.enqueue(ShowCard(card="a"))
    stream = Stream(ledger.connection, Lane.QUICK, lease_seconds=0.1, wait_seconds=0.05)
    first, second = next_job(stream), next_job(stream)
    assert (second.job, first.attempt, second.attempt) == (ShowCard(card="a"), 1, 2)
    with stream.working_on(second):
        pass
    assert ledger.connection.client.xlen("gpuwaste:{default}:jobs") == 0


def test_a_slow_job_stays_with_its_living_worker(ledger):
    ledger.enqueue(ShowCard(card="a"))
    stream = Stream(ledger.connection, Lane.QUICK, lease_seconds=1, wait_seconds=0.05)
    with stream.working_on(next_job(stream)):
        time.sleep(1.1)
        assert stream.take() is None


def test_a_transaction_that_fails_stores_nothing_and_queues_nothing(ledger):
    def work(tx):
        tx.cards.put("a", CARD)
        tx.enqueue(ShowCard(card="a"))
        raise RuntimeError

    with pytest.raises(RuntimeError):
        ledger.transact(work)
    assert ledger.connection.client.keys() == []


def test_concurrent_transactions_lose_no_write(ledger):
    def count(tx):
        tx.cards.put("a", replace(CARD, jobs_waiting=(tx.cards.get("a") or CARD).jobs_waiting + 1))

    threads = [threading.Thread(target=ledger.transact, args=(count,)) for _ in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ledger.transact(lambda tx: tx.cards.get("a")).jobs_waiting == 20


@pytest.mark.parametrize("options", ["protocol=2", "protocol=3", "db=0&decode_responses=True&legacy_responses=no"])
def test_a_urls_options_for_other_programs_change_no_reply(redis_url, options):
    ledger = Ledger(redis_connection(f"{redis_url}?{options}", "default"))
    ledger.enqueue(ShowCard(card="a"))
    assert next_job(Stream(ledger.connection, Lane.QUICK)).job == ShowCard(card="a")


def test_a_claim_that_is_sent_twice_is_still_its_senders_alone(ledger, monkeypatch):
    send = ledger.connection.client.set
    monkeypatch.setattr(ledger.connection.client, "set", lambda *a, **k: [send(*a, **k) for _ in range(2)][-1])
    assert [is_due(ledger.connection, "scan", 60) for _ in range(2)] == [True, False]
