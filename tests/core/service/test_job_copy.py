"""A copy of the history of jobs reads only what has changed, and is always what is stored."""

import pytest

from core.ledger.store import LATEST, Ledger, Table
from core.model.fleet.outlook import PoolStates
from core.model.fleet.waits import GpuJob
from core.service.waits.job_copy import EDITIONS_KEPT, JobCopy, editions_after
from gpuwaste.clients import redis_connection


def record(ledger, number):
    """Adds one job, and deletes the one from three recordings before."""

    def work(tx):
        editions = editions_after(tx.pools.get(LATEST), [str(number), str(number - 3)])
        tx.gpu_jobs.put(str(number), GpuJob(id=str(number), submitted=number, gpus=1))
        tx.gpu_jobs.delete(str(number - 3))
        tx.pools.put(LATEST, PoolStates(at=number, since=0, pools=(), editions=editions))

    ledger.transact(work)


@pytest.mark.parametrize(("missed", "whole_readings"), [(0, 0), (1, 0), (EDITIONS_KEPT - 1, 0), (EDITIONS_KEPT, 1)])
def test_a_copy_catches_up(redis_url, monkeypatch, missed, whole_readings):
    ledger = Ledger(redis_connection(redis_url, "default"))
    for number in range(3):
        record(ledger, number)
    copy = ledger.transact(JobCopy().brought_up_to_date)
    for number in range(3, 3 + missed):
        record(ledger, number)
    stored, read_all, readings = ledger.transact(lambda tx: tx.gpu_jobs.all()), Table.all, []
    monkeypatch.setattr(Table, "all", lambda table: readings.append(1) or read_all(table))
    assert (ledger.transact(copy.brought_up_to_date).jobs, len(readings)) == (stored, whole_readings)
