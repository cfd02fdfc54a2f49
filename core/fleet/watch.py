"""What the rules on abuse and on health share: the readings by node, and how an alert is filled in."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, Protocol

from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Pod, Workload
from core.model.fleet.alerts import Alert, AlertKind, DeviceReadings
from core.model.words import count
from core.pricing.rates import PricingSettings, price_of

# Under this a GPU is not what anyone would call busy.
BUSY = 0.05
UNSURE = "DCGM does not tell this node's pods apart, so it may be another of them."


class Past(Protocol):
    """Asked only about suspects."""

    def requested_lately(self, node: str) -> float | None: ...

    def busy_since(self, devices: Collection[str], level: float) -> dict[str, float]: ...

    def usual_watts(self, devices: Collection[str]) -> tuple[float, float] | None: ...


class Holding(NamedTuple):
    workload: Workload
    pod: Pod


@dataclass(frozen=True)
class FleetReadings:
    inventory: Inventory
    vitals: Sequence[DeviceReadings]
    pricing: PricingSettings

    @cached_property
    def by_device(self) -> dict[str, DeviceReadings]:
        return {one.device: one for one in self.vitals}

    @cached_property
    def by_node(self) -> dict[str, list[DeviceReadings]]:
        nodes = defaultdict(list)
        for one in self.vitals:
            nodes[one.node].append(one)
        return nodes

    @cached_property
    def holdings(self) -> dict[str, list[Holding]]:
        """By node."""
        nodes = defaultdict(list)
        for workload in self.inventory.workloads.values():
            for pod in workload.pods:
                nodes[pod.node].append(Holding(workload, pod))
        return nodes

    def of(self, pod: Pod) -> list[DeviceReadings]:
        return [self.by_device[device] for device in pod.devices if device in self.by_device]

    def holders(self, one: DeviceReadings) -> list[Holding]:
        """Whoever may be using it."""
        return [held for held in self.holdings[one.node] if one.device in held.pod.devices]

    def age(self, pod: Pod) -> float:
        return self.inventory.at - pod.started

    def about_pods(
        self, kind: AlertKind, workload: Workload, pods: Sequence[Pod], summary: str, notes: Iterable[str] = ()
    ) -> Alert:
        nodes, first = self.inventory.nodes, min(pods, key=lambda pod: pod.started)
        hourly = (price_of(nodes[pod.node], self.pricing).usd_per_gpu_hour * pod.gpus for pod in pods)
        return Alert(
            kind=kind,
            subject=workload.key,
            summary=summary,
            node=first.node,
            node_pool=nodes[first.node].pool,
            namespace=workload.namespace,
            pod=first.name,
            team=workload.team,
            image=", ".join(first.images) or None,
            service_account=first.service_account,
            gpus=round(sum(pod.gpus for pod in pods), 4),
            since=datetime.fromtimestamp(round(first.started), UTC),
            cost_usd=round(sum(usd * self.age(pod) / HOUR for usd, pod in zip(hourly, pods, strict=True)), 2),
            price=price_of(nodes[first.node], self.pricing),
            notes=(*_others(workload, pods), *notes),
        )

    def about_devices(self, kind: AlertKind, devices: Sequence[DeviceReadings], summary: str) -> Alert:
        """One for their node, with whoever holds the first."""
        node = self.inventory.nodes[devices[0].node]
        about = {"subject": node.name, "gpus": round(sum(one.gpus for one in devices), 4)}
        if holders := self.holders(devices[0]):
            workload, pod = holders[0]
            notes = [UNSURE] * (len(holders) > 1 or not pod.exact)
            return self.about_pods(kind, workload, [pod], summary, notes).model_copy(update=about)
        price = price_of(node, self.pricing)
        return Alert(kind=kind, summary=summary, node=node.name, node_pool=node.pool, price=price, **about)


def _others(workload: Workload, pods: Sequence[Pod]) -> Iterator[str]:
    if pods[1:]:
        yield f"The cost includes {count(len(pods) - 1, 'more such pod')} of the {workload.kind} {workload.name}."
