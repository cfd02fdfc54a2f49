"""A Redis that still answers may no longer take a write."""

import pytest
from prometheus_client import CollectorRegistry

from benchmarks.stage import staged
from core.ledger.jobs import Lane, Scan
from core.ledger.store import Ledger
from core.model.errors import UnavailableError
from gpuwaste.clients import redis_connection
from gpuwaste.http.gauges import LedgerGauges
from sandbox import servers


def test_the_first_write_after_a_failover_reaches_the_new_primary():
    with staged([], [], {}) as stage:
        ledger = Ledger(redis_connection(stage.secrets["REDIS_URL"], "default"))
        ledger.enqueue(Scan())
        pool = ledger.connection.client.connection_pool
        for spare in [pool.get_connection() for _ in range(5)]:
            pool.release(spare)
        stage.fail_redis_over()
        ledger.enqueue(Scan())
        assert ledger.transact(lambda tx: tx.backlog(Lane.SCANS)) == 2


@pytest.mark.parametrize(
    ("flags", "said"), [(["--replicaof", "127.0.0.1", "{port}"], "a replica"), (["--maxmemory", "1"], "maxmemory")]
)
def test_readiness_and_the_metrics_tell_that_no_write_works(flags, said):
    with servers.redis(*(flag.format(port=servers.free_port()) for flag in flags)) as url:
        ledger = Ledger(redis_connection(url, "default"))
        with pytest.raises(UnavailableError, match=said):
            ledger.connection.check()
        registry = CollectorRegistry()
        registry.register(LedgerGauges(ledger))
        assert registry.get_sample_value("gpuwaste_redis_writable") == 0
