"""Keeps whose bill each pod, node and namespace is on, in the ledger, for when the cluster can no longer tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import structlog

from core.ledger.fleet_records import FactRecord
from core.ledger.store import Ledger, Transaction
from core.model.errors import UnavailableError

log = structlog.get_logger()


@dataclass(frozen=True)
class LedgerFacts:
    """The facts of one cluster. While Redis is down, a bill goes by what the cluster and the metrics still show."""

    ledger: Ledger

    def read(self) -> dict[str, tuple[float, Any]]:
        try:
            records = self.ledger.transact(lambda tx: tx.facts.all())
        except UnavailableError as error:
            log.warning("billing without what earlier runs saw", cause=str(error))
            return {}
        return {name: (record.noted_at, record.value) for name, record in records.items()}

    def write(self, facts: Mapping[str, tuple[float, Any] | None]) -> None:
        def work(tx: Transaction) -> None:
            for name, fact in facts.items():
                if fact:
                    noted_at, value = fact
                    tx.facts.put(name, FactRecord(noted_at=noted_at, value=value))
                else:
                    tx.facts.delete(name)

        try:
            self.ledger.transact(work)
        except UnavailableError as error:
            log.warning("what this bill saw is not remembered", cause=str(error))
