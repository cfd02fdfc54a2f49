"""Joins the GPUs' latest readings with the pods that hold them, for the rules on abuse and on health."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple, Protocol

from core.model.base import HOUR, replace
from core.model.cluster.inventory import Inventory, Pod, Workload
from core.model.fleet.alerts import ABUSE, Alert, AlertKind, DeviceReadings
from core.model.reasons import Reason, Wording
from core.pricing.rates import PricingSettings, price_of

# Under this activity, a GPU is not what anyone would call busy.
BUSY = 0.05


class AlertNote(Wording):
    MAY_BE_A_NEIGHBOUR = "The metrics do not tell this node's pods apart, so it may be another of them."
    MORE_PODS = "The cost includes {pods:count more such pod} of the {kind} {name}."


class ReadingsHistory(Protocol):
    """Answers questions about the past. They cost a query each, so they are only asked about suspects."""

    def requested_lately(self, node: str) -> float | None:
        """Returns the most GPU units that a node's pods had in the last ten minutes, or None if that is unknown."""

    def busy_since(self, devices: Collection[str], level: float) -> dict[str, float]:
        """Returns when each device's present spell of work with no holder began."""

    def usual_watts(self, devices: Collection[str]) -> tuple[float, float] | None:
        """Returns the least and the most that any of these devices drew the day before."""


class GpuPod(NamedTuple):
    """A pod that holds GPUs, with its workload."""

    workload: Workload
    pod: Pod


@dataclass(frozen=True)
class FleetReadings:
    """The readings of every GPU in a cluster, and the ways to fill in an alert about some of them."""

    inventory: Inventory
    devices: Sequence[DeviceReadings]
    pricing: PricingSettings

    @cached_property
    def by_id(self) -> dict[str, DeviceReadings]:
        return {readings.device: readings for readings in self.devices}

    @cached_property
    def by_node(self) -> dict[str, list[DeviceReadings]]:
        nodes = defaultdict(list)
        for readings in self.devices:
            nodes[readings.node].append(readings)
        return nodes

    @cached_property
    def pods_by_node(self) -> dict[str, list[GpuPod]]:
        nodes: dict[str, list[GpuPod]] = {name: [] for name in self.inventory.nodes}
        for workload in self.inventory.workloads.values():
            for pod in workload.pods:
                nodes[pod.node].append(GpuPod(workload, pod))
        return nodes

    def devices_of(self, pod: Pod) -> list[DeviceReadings]:
        """Returns the readings of every device that a pod may be using."""
        return [self.by_id[device] for device in pod.devices if device in self.by_id]

    def holders(self, readings: DeviceReadings) -> list[GpuPod]:
        """Returns every pod that may be using a device."""
        return [holder for holder in self.pods_by_node[readings.node] if readings.device in holder.pod.devices]

    def age(self, pod: Pod) -> float:
        """Returns for how many seconds a pod has held its GPUs."""
        return self.inventory.at - pod.started

    def alert_on_pods(
        self, kind: AlertKind, workload: Workload, pods: Sequence[Pod], summary: Reason, notes: Iterable[Reason] = ()
    ) -> Alert:
        """Makes an alert about some of a workload's pods. It names the oldest, and costs them all."""
        nodes = self.inventory.nodes
        oldest = min(pods, key=lambda pod: pod.started)
        cost_usd = 0.0
        for pod in pods:
            cost_usd += price_of(nodes[pod.node], self.pricing).usd_per_gpu_hour * pod.gpus * self.age(pod) / HOUR
        if len(pods) > 1 and kind in ABUSE:
            notes = [Reason(AlertNote.MORE_PODS, pods=len(pods) - 1, kind=workload.kind, name=workload.name), *notes]
        alert = Alert(
            kind=kind,
            subject=workload.key,
            summary=summary,
            node=oldest.node,
            node_pool=nodes[oldest.node].pool,
            namespace=workload.namespace,
            pod=oldest.name,
            team=workload.team,
            image=", ".join(oldest.images) or None,
            service_account=oldest.service_account,
            gpus=round(sum(pod.gpus for pod in pods), 4),
            since=datetime.fromtimestamp(round(oldest.started), UTC),
            cost_usd=round(cost_usd, 2),
            price=price_of(nodes[oldest.node], self.pricing),
            notes=tuple(notes),
        )
        # An ailing GPU's pods do real work, so what they cost is no loss.
        return alert if alert.is_abuse else replace(alert, since=None, cost_usd=0)

    def alert_on_node(self, kind: AlertKind, devices: Sequence[DeviceReadings], summary: Reason) -> Alert:
        """Makes an alert about some devices of one node, which names no pod."""
        node = self.inventory.nodes[devices[0].node]
        return Alert(
            kind=kind,
            subject=node.name,
            summary=summary,
            node=node.name,
            node_pool=node.pool,
            gpus=round(sum(readings.gpus for readings in devices), 4),
            price=price_of(node, self.pricing),
        )

    def alert_on_devices(self, kind: AlertKind, devices: Sequence[DeviceReadings], summary: Reason) -> Alert:
        """Makes an alert about some devices of one node, which names whoever holds the first of them."""
        on_node = self.alert_on_node(kind, devices, summary)
        holders = self.holders(devices[0])
        if not holders:
            return on_node
        workload, pod = holders[0]
        is_certain = len(holders) == 1 and pod.exact
        notes = [] if is_certain else [Reason(AlertNote.MAY_BE_A_NEIGHBOUR)]
        on_pod = self.alert_on_pods(kind, workload, [pod], summary, notes)
        return replace(on_pod, subject=on_node.subject, gpus=on_node.gpus)
