"""The ways to pick GPU series: by card for present pods, by name for ended ones, and by both for the bill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from core.sources.metrics.dialect import HOLDER_LABELS, PROFILE_LABELS, Dialect, first, holder
from core.sources.metrics.prometheus import Labels
from core.sources.metrics.promql import one_of

Key = tuple[str, str]
"""A target, which is a card, a pod or a node, and one of its rows."""


@dataclass(frozen=True)
class Selection:
    matchers: str
    by: str


class Scope(Protocol):
    @property
    def name(self) -> str: ...

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        """One for each spelling of the labels."""

    def key(self, labels: Labels) -> Key: ...


@dataclass(frozen=True)
class DeviceScope:
    """A pod keeps its devices for life, so this sees its work even when the series names no pod or another."""

    dialect: Dialect
    name: str = "card"

    @property
    def by(self) -> str:
        return ",".join(self.dialect.device_labels)

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        return [Selection(one_of(label, targets), self.by) for label in self.dialect.card_labels]

    def key(self, labels: Labels) -> Key:
        return self.dialect.card(labels), self.dialect.device(labels)


@dataclass(frozen=True)
class PodNameScope:
    """Targets are "namespace/pod"."""

    dialect: Dialect
    name: str = "pod"

    def selections(self, targets: Sequence[str]) -> list[Selection]:
        namespaces, pods = zip(*(target.split("/", 1) for target in targets), strict=True)
        return [
            Selection(
                f"{one_of(namespace, namespaces)},{one_of(pod, pods)}",
                ",".join([namespace, pod, *self.dialect.device_labels]),
            )
            for namespace, pod in self.dialect.holder_labels
        ]

    def key(self, labels: Labels) -> Key:
        return "/".join(holder(labels) or ()), self.dialect.device(labels)


@dataclass(frozen=True)
class DevicesByHolderScope(DeviceScope):
    """Rows are "namespace/pod profile device", with no pod where a series names none."""

    name: str = "card-by-holder"

    @property
    def by(self) -> str:
        more = self.dialect.having((*PROFILE_LABELS, *sum(HOLDER_LABELS, ())))
        return ",".join(dict.fromkeys([*self.dialect.device_labels, *more]))

    def key(self, labels: Labels) -> Key:
        card, device = super().key(labels)
        return card, f"{'/'.join(holder(labels) or ())} {first(labels, PROFILE_LABELS)} {device}"
