"""The shapes in which the bill, incidents and GPU jobs are stored. The promise in `records.py` holds for them too."""

from datetime import date, datetime
from typing import Any

from core.ledger.records import Record, StoredPrice, Words
from core.model.base import Frozen


class StoredLine(Frozen):
    team: str | None
    namespace: str | None
    pool: str
    model: str
    gpu_hours: float
    usd: float
    active: float
    abandoned: float
    stalled: float
    kept: float
    unknown: float


class DayBillRecord(Record):
    day: date
    observed_hours: float
    lines: tuple[StoredLine, ...]
    prices: tuple[StoredPrice, ...]


class StoredQuota(Frozen):
    namespace: str
    team: str
    peak: dict[str, int]


class WindowBillRecord(Record):
    start: datetime
    end: datetime
    days: tuple[DayBillRecord, ...]
    quotas: tuple[StoredQuota, ...]
    notes: tuple[Words, ...]


class FactRecord(Record):
    """Something that a bill needs to know of a pod, a node or a namespace, with when it was last seen to be so."""

    noted_at: float
    value: Any


class StoredAlert(Frozen):
    kind: str
    subject: str
    summary: Words
    node: str
    node_pool: str
    namespace: str | None
    pod: str | None
    team: str | None
    image: str | None
    service_account: str | None
    gpus: float
    since: datetime | None
    cost_usd: float
    price: StoredPrice
    notes: tuple[Words, ...]


class IncidentRecord(Record):
    alert: StoredAlert
    opened_at: datetime
    seen_at: datetime
    is_over: bool
    acknowledged_by: str | None


class JobRecord(Record):
    """A GPU job, whose times are Unix seconds."""

    id: str
    submitted: float
    started: float | None
    ended: float | None
    gpus: float
    gpu_type: str | None
    pool: str | None
    queue: str | None
    ran_in: str | None


class StoredPool(Frozen):
    name: str
    gpus: float
    is_autoscaled: bool
    is_interactive: bool
    model: str
    largest_node: float
    free: tuple[int, ...]
    also_free: str
    waiting: int
    held_by_kueue: int
    longest_wait_hours: float
    product: str = ""
    most_gpus: float | None = None


class PoolsRecord(Record):
    at: float
    since: float
    pools: tuple[StoredPool, ...]
    editions: dict[str, tuple[str, ...]] = {}
