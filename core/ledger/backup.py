"""Everything that cannot be worked out again, as one JSON document."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from core.ledger.jobs import JOB, Click, Job, Lane, OpenPull, Scan
from core.ledger.store import Ledger, Transaction
from core.model.errors import GpuWasteError
from core.model.remedies.offers import OfferState

# A scan makes these anew, so a backup's copy may know more.
UNDECIDED = (OfferState.OFFERED, OfferState.GONE)


class Backup(BaseModel):
    version: Literal[1]
    cluster: str
    tables: dict[str, dict[str, Any]]
    clicks: list[Click] = []
    """Acknowledged, and not yet acted on."""


class Restored(NamedTuple):
    added: int
    left: int


def export(ledger: Ledger) -> Backup:
    connection = ledger.connection
    with connection.use() as client:  # before the tables, so that a click is in one or the other
        jobs = [JOB.validate_json(fields[b"job"]) for _, fields in client.xrange(connection.key(Lane.QUICK))]
    tables = ledger.transact(lambda tx: {name: table.dump() for name, table in tx.tables.items()})
    del tables["scans"]  # so that the first scan after an import asks GitHub what has happened since
    clicks = [job for job in jobs if isinstance(job, Click)]
    return Backup(version=1, cluster=connection.cluster, tables=tables, clicks=clicks)


def restore(ledger: Ledger, backup: Backup) -> Restored:
    """All of it or none. What Redis has is newer, and stays."""
    if backup.cluster != ledger.connection.cluster:
        raise GpuWasteError(f"That is a backup of the cluster {backup.cluster[:100]}. Set cluster to that name.")

    def work(tx: Transaction) -> Restored:
        deeds = backup.tables.get("deeds", {})
        has_seen_it_all = bool(deeds) and deeds.keys() <= tx.deeds.all().keys()
        added = sum(_add(tx, name, records, has_seen_it_all) for name, records in backup.tables.items())
        approved = [
            id_ for id_, offer in backup.tables.get("offers", {}).items() if offer["state"] == OfferState.APPROVED
        ]
        jobs: list[Job] = [*backup.clicks, *(OpenPull(proposal=id_) for id_ in approved), Scan()]
        for job in jobs:
            tx.enqueue(job)
        return Restored(added, sum(map(len, backup.tables.values())) - added)

    return ledger.transact(work)


def _add(tx: Transaction, name: str, records: dict[str, Any], has_seen_it_all: bool) -> int:
    if not (table := tx.tables.get(name)):
        raise GpuWasteError(f"The backup has a table {name[:100]}, so it is from a newer gpuwaste. Run that version.")
    try:
        values = {key: table.parse(record) for key, record in records.items()}
    except ValidationError:
        raise GpuWasteError(f"A record in the backup's {name} is damaged, or from a newer gpuwaste.") from None
    new = values.keys() - _superseded(tx, name, values, has_seen_it_all)
    for key in new:
        table.put(key, values[key])
    return len(new)


def _superseded(tx: Transaction, name: str, values: dict[str, Any], has_seen_it_all: bool) -> set[str]:
    if name == "offers":
        if has_seen_it_all:  # so it knows better what came of each decision
            return set(values)
        decided = {key for key, offer in values.items() if offer.state not in UNDECIDED}
        return {key for key, offer in tx.offers.all().items() if offer.state not in UNDECIDED or key not in decided}
    present = set(tx.tables[name].all())
    if name == "holds":  # one whose decision Redis knows of has been undone, or has ended
        known = tx.deeds.all()
        present |= {key for key, hold in values.items() if hold.decision in known}
    return present
