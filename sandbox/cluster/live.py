"""Nodes and monitoring for an API server on which real controllers make the pods and a real scheduler places them.

It stands in for the kubelets and the exporters, and never decides which pods exist or where they go. Its clock is in
the past, so that a week can pass at once, and it dates each pod by that clock.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain

import numpy as np

from sandbox.apiserver import ApiServer, Object
from sandbox.cluster import remote_write
from sandbox.cluster.activity import Activity
from sandbox.cluster.dcgm import gpu_series
from sandbox.cluster.description import GPU, Exporter, Namespace, Node, Pod, StateMetrics
from sandbox.cluster.inventory import Inventory
from sandbox.cluster.objects import create_objects
from sandbox.cluster.series import Timeline
from sandbox.cluster.state import state_series

SCRAPE_SECONDS = 240
POD = {"apiVersion": "v1", "kind": "Pod"}


@dataclass
class LiveCluster:
    """Simulated nodes in a real API server, whose metrics are made from the pods that the server holds."""

    api: ApiServer
    prometheus_url: str
    nodes: Sequence[Node]
    namespaces: Sequence[Namespace]
    activities: Mapping[str, Activity]
    """What a pod does on each of its GPUs, by the name of its topmost owner."""
    now: datetime
    _described: dict[str, Pod] = field(default_factory=dict, init=False)
    _inventory: Inventory | None = field(default=None, init=False)
    _live_series: set[remote_write.Identity] = field(default_factory=set, init=False)

    def register(self) -> None:
        """Creates the nodes and the namespaces."""
        create_objects(self.api, Inventory(self.nodes, [], self.namespaces), int(self.now.timestamp()))

    def pods(self) -> list[Object]:
        """Returns the pods that hold or await a place, which is all but those that have finished."""
        return [POD | pod for pod in self.api.items("/api/v1/pods?fieldSelector=status.phase!=Succeeded")]

    def run_kubelets(self) -> None:
        """Starts each pod that has been given a node, and finishes each deletion that has been asked for."""
        for pod in self.pods():
            metadata = pod["metadata"]
            if "nodeName" not in pod["spec"]:
                continue
            if "deletionTimestamp" in metadata:
                self.api.delete_pod(metadata["namespace"], metadata["name"])
            elif pod["status"]["phase"] == "Pending":
                conditions = [self._condition("PodScheduled", True), self._condition("Ready", True)]
                self._report(pod, {"phase": "Running", "startTime": self._stamp, "conditions": conditions})

    def finish(self, pod: Object) -> None:
        """Reports that a pod's containers have exited without an error."""
        self._report(pod, {"phase": "Succeeded", "conditions": [self._condition("Ready", False)]})

    def pass_hours(self, hours: int) -> None:
        """Moves the clock on, and writes the scrapes of that time, in which the pods stay as they are now."""
        self._date_refusals()
        start = int(self.now.timestamp())
        end = start + hours * 3600
        self.now = datetime.fromtimestamp(end, UTC)
        timeline = Timeline(np.arange(start, end, SCRAPE_SECONDS) + SCRAPE_SECONDS, end)
        pods = {self._describe(pod): pod["metadata"]["uid"] for pod in self.pods()}
        inventory = Inventory(self.nodes, list(pods), self.namespaces, self._inventory)
        inventory.uids |= pods
        series = chain(gpu_series(inventory, Exporter(), timeline), state_series(inventory, StateMetrics(), timeline))
        self._live_series = remote_write.write(self.prometheus_url, series, timeline, self._live_series)
        self._inventory = inventory

    def _date_refusals(self) -> None:
        """Moves the scheduler's stamp on each pod that it has just found no node for back to this cluster's clock."""
        for pod in self.pods():
            refusal = unschedulable(pod)
            if refusal and datetime.fromisoformat(refusal["lastTransitionTime"]) > self.now:
                self._report(pod, {"conditions": [refusal | {"lastTransitionTime": self._stamp}]})

    def _describe(self, pod: Object) -> Pod:
        """Returns a pod as the exporters see it. It is the same object each time, so that it keeps its GPUs."""
        metadata = pod["metadata"]
        owners = self._owners(pod)
        gpus = sum(int(container["resources"]["limits"][GPU]) for container in pod["spec"]["containers"])
        _, workload = owners[-1]
        new = Pod(metadata["namespace"], metadata["name"], [self.activities[workload]] * gpus, owners=owners)
        described = self._described.setdefault(metadata["uid"], new)
        since = min(condition["lastTransitionTime"] for condition in pod["status"]["conditions"])
        described.age = (self.now - datetime.fromisoformat(since)).total_seconds() / 3600
        described.node = pod["spec"].get("nodeName")
        return described

    def _owners(self, owned: Object) -> list[tuple[str, str]]:
        """Returns the kind and name of each of an object's owners, from the direct one to the topmost."""
        metadata = owned["metadata"]
        for reference in metadata.get("ownerReferences", ()):
            name = {"namespace": metadata["namespace"], "name": reference["name"]}
            owner = self.api.get(reference | {"metadata": name})
            return [(reference["kind"], reference["name"]), *self._owners(owner)]
        return []

    def _report(self, pod: Object, status: Object) -> None:
        self.api.patch(pod, {"status": status})

    def _condition(self, name: str, holds: bool) -> Object:
        return {"type": name, "status": str(holds), "lastTransitionTime": self._stamp}

    @property
    def _stamp(self) -> str:
        return self.now.strftime("%Y-%m-%dT%H:%M:%SZ")


def unschedulable(pod: Object) -> Object | None:
    """Returns the condition in which the scheduler says that no node can take a pod, if it has said so."""
    return next((one for one in pod["status"].get("conditions", ()) if one.get("reason") == "Unschedulable"), None)
