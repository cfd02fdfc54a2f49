"""What a release stored opens, whole, in every later one. A file in stored/ is never edited, only added."""

import json
from pathlib import Path
from typing import get_args

import pytest

from core.ledger.jobs import Job, Lane
from core.ledger.store import Ledger
from core.ledger.stream import Stream
from core.model.errors import GpuWasteError
from gpuwaste.clients import redis_connection

STORED = sorted(Path(__file__).with_name("stored").glob("*.json"))


def contains(whole, part):
    if isinstance(part, dict):
        return all(key == "version" or contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.fixture
def ledger(redis_url):
    return Ledger(redis_connection(redis_url, "default"))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_every_stored_record_and_job_opens_with_all_of_its_fields(ledger, path):
    stored, client = json.loads(path.read_text()), ledger.connection.client
    for key, records in stored["hashes"].items():
        client.hset(key, mapping={name: json.dumps(record) for name, record in records.items()})
        opened = ledger.transact(lambda tx, key=key: tx.tables[key.rpartition(":")[2]].all())
        assert contains({name: value.model_dump(mode="json") for name, value in opened.items()}, records)

    for key, jobs in stored["streams"].items():
        stream = Stream(ledger.connection, Lane(key.partition("}:")[2]))
        stream.take()
        for job in jobs:
            client.xadd(key, {"job": json.dumps(job)})
            assert contains(stream.take().job.model_dump(mode="json"), job)


def test_the_samples_cover_every_table_and_job(ledger):
    samples = [json.loads(path.read_text()) for path in STORED]
    tables = {key.rpartition(":")[2] for stored in samples for key in stored["hashes"]}
    assert tables == ledger.transact(lambda tx: set(tx.tables))
    jobs = {job["job"] for stored in samples for jobs in stored["streams"].values() for job in jobs}
    assert jobs == {kind.model_fields["job"].default for kind in get_args(Job)}


def test_a_record_from_a_newer_version_is_refused_and_left_as_it_is(ledger):
    client, newer = ledger.connection.client, b'{"version": 99}'
    client.hset("gpuwaste:{default}:holds", "a", newer)
    with pytest.raises(GpuWasteError, match="newer gpuwaste"):
        ledger.transact(lambda tx: tx.holds.all())
    assert client.hget("gpuwaste:{default}:holds", "a") == newer
