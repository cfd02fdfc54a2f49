"""A job stays on the stream until it is done, and a transaction is whole or nothing."""

import threading
import time

import pytest

from core.ledger.jobs import Lane, ShowCard
from core.ledger.records import CardRecord
from core.ledger.store import Ledger
from core.ledger.stream import Stream
from gpuwaste import wiring
from gpuwaste.settings import Settings

CARD = CardRecord(team=None, node_pool=None, channel=None, proposals=(), jobs_waiting=0)


@pytest.fixture
def ledger(redis_url):
    return Ledger(wiring.connection(redis_url, Settings()))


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
    stream = Stream(ledger.connection, Lane.QUICK, lease_seconds=2, wait_seconds=0.05)
    with stream.working_on(next_job(stream)):
        time.sleep(2.2)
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
        tx.cards.put("a", CARD.model_copy(update={"jobs_waiting": (tx.cards.get("a") or CARD).jobs_waiting + 1}))

    threads = [threading.Thread(target=ledger.transact, args=(count,)) for _ in range(20)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ledger.transact(lambda tx: tx.cards.get("a")).jobs_waiting == 20
