"""What follows from a description: who holds which device, which owners exist, and the pods' uids.

Series and Kubernetes objects are both made from this, so that they cannot disagree.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandbox.cluster.description import GPU, Namespace, Node, Pod


@dataclass
class Owner:
    """An object that owns pods, directly or through another owner, such as a ReplicaSet or its Deployment."""

    namespace: str
    kind: str
    name: str
    parent: "Owner | None"
    pods: list[Pod] = field(default_factory=list)

    @property
    def annotations(self) -> dict[str, str]:
        """Returns the `owner_annotations` of its pods if it is their topmost owner, and otherwise none."""
        annotations: dict[str, str] = {}
        if self.parent is None:
            for pod in self.pods:
                annotations |= pod.owner_annotations
        return annotations

    @property
    def age(self) -> float:
        return max(pod.age for pod in self.pods)

    @property
    def deleted(self) -> float | None:
        """Returns how many hours ago the owner was deleted, or None. An owner goes when its last pod does."""
        times = [pod.deleted for pod in self.pods if pod.deleted is not None]
        return min(times) if len(times) == len(self.pods) else None


class Inventory:
    """A cluster's nodes, pods and namespaces, checked, and completed with owners, uids and each pod's devices."""

    def __init__(
        self,
        nodes: Sequence[Node],
        pods: Sequence[Pod],
        namespaces: Sequence[Namespace],
        earlier: "Inventory | None" = None,
    ) -> None:
        """Gives each pod a uid and its devices. Pods that were in the `earlier` inventory keep the ones they had."""
        self.nodes = {node.name: node for node in nodes}
        self.pods = sorted(pods, key=lambda pod: -pod.age)
        bare = {pod.namespace: Namespace(pod.namespace) for pod in pods}
        self.namespaces = list((bare | {namespace.name: namespace for namespace in namespaces}).values())
        self.owners = _owners(self.pods)
        self.uids: dict[Pod, str] = {pod: _made_up_uid(pod) for pod in pods}
        # Indexes into the node's allocatable GPUs, one for each of the pod's activities.
        self.slots: dict[Pod, list[int]] = {}
        for pod in self.pods:
            self._check(pod)
        if earlier:
            self._carry_over(earlier)
        for pod in self.pods:
            if pod.node and pod not in self.slots:
                self.slots[pod] = self._free_slots(pod, self.nodes[pod.node])

    def resource(self, pod: Pod) -> str:
        """Returns the resource name under which the pod asks for GPUs."""
        if pod.node:
            return self.nodes[pod.node].resource
        return next((node.resource for node in self.nodes.values() if node.pool == pod.pool), GPU)

    def limits(self, pod: Pod) -> dict[str, int]:
        """Returns the units that the pod asks for of each accelerator resource."""
        if pod.limits is not None:
            return pod.limits
        return {self.resource(pod): len(pod.gpus)} if pod.gpus else {}

    def _check(self, pod: Pod) -> None:
        if pod.node is not None and pod.node not in self.nodes:
            raise ValueError(f"pod {pod.name} is on {pod.node}, which is not among the nodes")
        if pod.phase == "Succeeded" and pod.ended is None:
            raise ValueError(f"pod {pod.name} Succeeded, so say when it ended")
        if pod.ended is not None and pod.ended >= pod.age:
            raise ValueError(f"pod {pod.name} ended before it began")

    def _carry_over(self, earlier: "Inventory") -> None:
        for pod in self.pods:
            self.uids[pod] = earlier.uids.get(pod, self.uids[pod])
            if pod.node and len(earlier.slots.get(pod, ())) == len(pod.gpus):
                self.slots[pod] = earlier.slots.get(pod, [])

    def _free_slots(self, pod: Pod, node: Node) -> list[int]:
        """Returns as many of the node's GPU slots as the pod needs, from those that are free all through its life."""
        taken: set[int] = set()
        for other, slots in self.slots.items():
            if other.node == node.name and _overlap(pod, other):
                taken.update(slots)
        free = [slot for slot in range(node.allocatable) if slot not in taken]
        if len(free) < len(pod.gpus):
            raise ValueError(f"pod {pod.name} needs {len(pod.gpus)} GPUs; {node.name} has {len(free)} free")
        return free[: len(pod.gpus)]


def _overlap(one: Pod, other: Pod) -> bool:
    """Whether there is a time at which both pods are alive."""

    def outlives_start(pod: Pod, later: Pod) -> bool:
        return pod.ended is None or pod.ended < later.age

    return outlives_start(one, other) and outlives_start(other, one)


def _made_up_uid(pod: Pod) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{pod.namespace}/{pod.name}/{pod.age}"))


def _owners(pods: Sequence[Pod]) -> list[Owner]:
    """Returns every owner of the pods once, each after its own owner."""
    owners: dict[tuple[str, str, str], Owner] = {}
    for pod in pods:
        parent = None
        for kind, name in reversed(pod.owners):
            parent = owners.setdefault((pod.namespace, kind, name), Owner(pod.namespace, kind, name, parent))
            parent.pods.append(pod)
    return list(owners.values())
