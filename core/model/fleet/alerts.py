"""The types for alerts on abuse and on GPU health, from a device's readings to the incident in a channel."""

from datetime import datetime
from enum import StrEnum

from core.model.base import Frozen, fingerprint
from core.model.reasons import Reason
from core.model.waste.prices import Price


class DeviceReadings(Frozen):
    """The last hour of one GPU or MIG slice.

    Activity is a share of the device, from 0 to 1. None means that it was not observed for long enough.
    """

    device: str
    physical_gpu: str
    """The id of the GPU that it is, or that it is a slice of."""
    node: str
    gpus: float
    activity: float
    least_activity: float | None = None
    """The lowest activity in the last five minutes."""
    means: tuple[float | None, ...] = ()
    """The mean activity in each five minutes of the last half hour."""
    names_a_pod: bool = False
    """Whether its metrics have named any holder in the last ten minutes."""
    memory_share: float | None = None
    least_memory_share: float | None = None
    """The lowest share of its memory in use in the last five minutes."""
    earlier_memory_share: float | None = None
    """The highest share from an hour to half an hour ago."""
    celsius: float | None = None
    least_watts: float | None = None
    """The lowest power draw in the last ten minutes."""
    limit_watts: float | None = None

    @property
    def gpu_name(self) -> str:
        """Its GPU as the metrics name it: by its UUID, or by its host and its index there."""
        return self.physical_gpu.replace("#", " #").removesuffix(" #")


class AlertKind(StrEnum):
    OUTSIDE_NAMESPACES = "outside_namespaces"
    UNREQUESTED = "unrequested"
    UNEXPLAINED_LOAD = "unexplained_load"
    MEMORY = "memory"
    TEMPERATURE = "temperature"
    POWER = "power"


TITLES = {
    AlertKind.OUTSIDE_NAMESPACES: "GPU use outside the allowed namespaces",
    AlertKind.UNREQUESTED: "A busy GPU that no pod requested",
    AlertKind.UNEXPLAINED_LOAD: "Unexplained heavy GPU load",
    AlertKind.MEMORY: "GPU memory is running out",
    AlertKind.TEMPERATURE: "A GPU is too hot",
    AlertKind.POWER: "Unusual GPU power draw",
}
ABUSE = (AlertKind.OUTSIDE_NAMESPACES, AlertKind.UNREQUESTED, AlertKind.UNEXPLAINED_LOAD)


class Alert(Frozen):
    """Something that looks wrong with a workload or a node right now."""

    kind: AlertKind
    subject: str
    """A workload's key or a node's name. There is one alert of a kind for each."""
    summary: Reason
    node: str
    node_pool: str
    namespace: str | None = None
    pod: str | None = None
    team: str | None = None
    image: str | None = None
    service_account: str | None = None
    gpus: float
    since: datetime | None = None
    cost_usd: float = 0
    """What the abused GPUs have cost since the pods started, or since the work that no pod requested began."""
    price: Price
    notes: tuple[Reason, ...] = ()

    @property
    def id(self) -> str:
        return fingerprint(self.kind, self.subject)

    @property
    def is_abuse(self) -> bool:
        return self.kind in ABUSE

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def label(self) -> str:
        return f"{self.namespace}/{self.pod}" if self.pod else self.node


class Incident(Frozen):
    """An alert for as long as it lasts. It has one message in Slack, however many checks find it."""

    alert: Alert
    opened_at: datetime
    seen_at: datetime
    is_over: bool = False
    acknowledged_by: str | None = None

    @property
    def id(self) -> str:
        return fingerprint(self.alert.id, self.opened_at)
