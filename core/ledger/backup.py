"""Exports and restores everything that cannot be worked out again, as one JSON document."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from core.ledger.jobs import JOB, Click, Lane, OpenPull, Scan
from core.ledger.store import LATEST, Ledger, Transaction
from core.model.base import replace
from core.model.errors import GpuWasteError
from core.model.remedies.offers import Offer, OfferState

# A scan makes offers in these states anew, so a backup's copy of the same offer may know more.
UNDECIDED = (OfferState.OFFERED, OfferState.GONE)


class Backup(BaseModel):
    version: Literal[1]
    cluster: str
    tables: dict[str, dict[str, Any]]
    clicks: list[Click] = []
    """The clicks that were acknowledged to Slack, and not yet acted on."""


class Restored(NamedTuple):
    """How many of a backup's records were added, and how many were left out because Redis knows better."""

    added: int
    left: int


def export(ledger: Ledger) -> Backup:
    connection = ledger.connection
    with connection.use() as client:  # before the tables, so that a click is in one or the other
        jobs = [JOB.validate_json(fields[b"job"]) for _, fields in client.xrange(connection.key(Lane.QUICK))]
    tables = ledger.transact(lambda tx: {name: table.dump() for name, table in tx.tables.items()})
    del tables["scans"]  # so that the first scan after an import asks GitHub what has happened since
    del tables["warnings"]  # one that was called off since must not come back, so owners are warned anew
    clicks = [job for job in jobs if isinstance(job, Click)]
    return Backup(version=1, cluster=connection.cluster, tables=tables, clicks=clicks)


def restore(ledger: Ledger, backup: Backup) -> Restored:
    """Adds a backup's records to Redis, all or none. Whatever Redis has already is newer, and stays."""
    if backup.cluster != ledger.connection.cluster:
        raise GpuWasteError(f"That is a backup of the cluster {backup.cluster[:100]}. Set cluster to that name.")

    def work(tx: Transaction) -> Restored:
        audit_keys = backup.tables.get("deeds", {}).keys()
        redis_is_ahead = bool(audit_keys) and audit_keys <= tx.audit.all().keys()
        added = sum(_restore_table(tx, name, records, redis_is_ahead) for name, records in backup.tables.items())

        pools = tx.pools.get(LATEST)
        if pools and added:  # so that every process reads the history of jobs again, with what was added to it
            tx.pools.put(LATEST, replace(pools, editions={}))
        for click in backup.clicks:
            tx.enqueue(click)
        for offer_id, offer in backup.tables.get("offers", {}).items():
            if offer["state"] == OfferState.APPROVED:
                tx.enqueue(OpenPull(proposal=offer_id))
        tx.enqueue(Scan())
        return Restored(added, left=sum(map(len, backup.tables.values())) - added)

    return ledger.transact(work)


def _restore_table(tx: Transaction, name: str, records: dict[str, Any], redis_is_ahead: bool) -> int:
    """Adds one table's records, and returns how many. `redis_is_ahead` says that Redis has the backup's whole trail."""
    table = tx.tables.get(name)
    if not table:
        raise GpuWasteError(f"The backup has a table {name[:100]}, so it is from a newer gpuwaste. Run that version.")
    try:
        values = {key: table.parse(record) for key, record in records.items()}
    except ValidationError:
        raise GpuWasteError(f"A record in the backup's {name} is damaged, or from a newer gpuwaste.") from None

    if table is tx.offers:
        # If Redis has seen every decision, it also knows best what came of each.
        new_keys = set() if redis_is_ahead else _offers_to_restore(values, tx.offers.all())
    else:
        new_keys = values.keys() - table.all().keys()
    if table is tx.holds:
        # A hold that is not in Redis, though its decision is, has been undone or has ended.
        decisions = tx.audit.all()
        new_keys = {key for key in new_keys if values[key].decision not in decisions}

    for key in new_keys:
        table.put(key, values[key])
    return len(new_keys)


def _offers_to_restore(backed_up: dict[str, Offer], present: dict[str, Offer]) -> set[str]:
    """Returns the ids of the offers that Redis lacks, or has only as undecided while the backup has a decision."""
    keys = set()
    for key, offer in backed_up.items():
        if key not in present or (present[key].state in UNDECIDED and offer.state not in UNDECIDED):
            keys.add(key)
    return keys
