"""Joins Kubernetes objects and GPU devices into the workloads and nodes that the rest of gpuwaste reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from core.model.base import replace
from core.model.cluster.inventory import Inventory, Node, OutOfReach, PendingPods, Pod, Workload
from core.model.cluster.keda import Keda, PrometheusAddress
from core.model.cluster.kinds import WorkloadClass, kind_in_settings
from core.model.cluster.notebooks import NotebookSettings
from core.model.cluster.scheduling import NODE_NAME, NodeResources, PlacementRules, PoolLimit
from core.model.reasons import Reason, Wording
from core.sources.agreement import unlisted_namespaces
from core.sources.allocators import (
    USUAL_GPU_RESOURCE,
    asks_by_annotation,
    manifest_name,
    stands_in,
    with_manifest_names,
)
from core.sources.attribution import count_free_gpus, gpu_holder
from core.sources.hardware import Hardware, pool_named
from core.sources.history.past_pods import WorkloadFamily
from core.sources.metrics.opencost import OpenCostRate
from core.sources.objects.origins import origin_of
from core.sources.objects.types import ClusterObjects, Device, RawNode, RawPod
from core.sources.out_of_reach import Obstruction, Unreached, obstruction_on, unknown_resources_note
from core.sources.owner_chain import OwnerChain
from core.sources.scalability import blocker_of_scaling_to_zero, scaling_of
from core.sources.settings import SourceSettings
from core.sources.teams import Teams


class InventoryNote(Wording):
    SHARING_GUESSED = (
        "The metrics show fewer GPUs than are advertised on {nodes:listing}, which is taken to be sharing, as by "
        "time-slicing or HAMi. GPU feature discovery's node labels would tell."
    )
    UNLISTED = (
        "The metrics name pods with GPUs in {namespaces:listing}, where the Kubernetes API lists none, so those were "
        "not judged. Unless they have only just ended, check that no proxy filters the API's lists."
    )


@dataclass(frozen=True)
class InventoryBuilder:
    """Builds the inventory, and keeps the raw objects at hand for the readers of history."""

    objects: ClusterObjects
    hardware: Mapping[str, Hardware]
    opencost: Mapping[str, OpenCostRate]
    settings: SourceSettings
    at: float
    notebooks: NotebookSettings = field(default_factory=NotebookSettings)
    _selected_nodes: dict[PlacementRules, list[str]] = field(default_factory=dict, init=False)

    @cached_property
    def inventory(self) -> Inventory:
        workloads = [self._workload(chains) for _, chains in sorted(self._chains_by_workload.items())]
        kubeflow_namespaces = {workload.namespace for workload in workloads if workload.is_kubeflow_notebook}

        pool_limits = dict(self.objects.pool_limits)
        for pool, most_nodes in self.settings.pool_max_nodes.items():
            pool_limits[pool] = PoolLimit(source="the pool_max_nodes setting", amounts={"nodes": most_nodes})

        notes = list(self.objects.notes)
        guessed = sorted(name for name, hardware in self.hardware.items() if hardware.sharing_is_guessed)
        if guessed:
            notes.append(Reason(InventoryNote.SHARING_GUESSED, nodes=guessed))
        if note := unknown_resources_note(self.objects.nodes.values()):
            notes.append(note)
        devices = [device for hardware in self.hardware.values() for device in hardware.devices]
        unlisted = unlisted_namespaces(self.objects, devices)
        if unlisted:
            notes.append(Reason(InventoryNote.UNLISTED, namespaces=sorted(unlisted)))

        return Inventory(
            at=self.at,
            nodes=self._nodes,
            workloads={workload.key: workload for workload in workloads if workload.pods or workload.pending_pods},
            usual_gpu_resource=USUAL_GPU_RESOURCE,
            kueue=self.objects.kueue,
            keda=self._keda,
            platform=self.objects.platform,
            notebooks=self.notebooks,
            kubeflow_namespaces=frozenset(self.objects.kubeflow_namespaces | kubeflow_namespaces),
            keep_is_readable=self.objects.keep_is_readable,
            namespaces=frozenset({*self.objects.namespaces, *(workload.namespace for workload in workloads)}),
            unlisted_namespaces=unlisted,
            gpu_quotas=None if self.objects.gpu_quotas is None else frozenset(self.objects.gpu_quotas),
            pool_limits=pool_limits,
            out_of_reach=tuple(out_of_reach for _, out_of_reach in self._described_nodes.values() if out_of_reach),
            notes=tuple(notes),
        )

    @cached_property
    def teams(self) -> Teams:
        return Teams(self.objects.namespaces, self.settings)

    @property
    def devices_that_may_be_free(self) -> list[Device]:
        """The devices that no pod is known to hold alone. The inventory goes by the memory in use on these only."""
        held: set[str] = set()
        for pod in self._holders.values():
            if pod.exact and not (pod.takes_turns or self.hardware[pod.node].time_sliced):
                held.update(pod.devices)
        return [device for node in self.hardware.values() for device in node.devices if device.id not in held]

    def family(self, key: str) -> WorkloadFamily:
        """Returns a workload's controllers and present pods, by which its earlier pods can be found."""
        chains = self._chains_by_workload[key]
        return WorkloadFamily(
            top=chains[0].top,
            namespace=chains[0].pod.namespace,
            owners=frozenset(ref for chain in chains for ref, _ in chain.owners),
            pod_uids={chain.pod.name: chain.pod.uid for chain in chains},
        )

    def pending_pods(self, pod: RawPod) -> PendingPods:
        """Describes a pod as one that waits: on which nodes it could run, and how many whole GPUs it would take."""
        selected = self._nodes_selected_by(pod.request.rules)
        nodes = [name for name in selected if pod.requests.keys() <= self.hardware[name].raw.offered.keys()]
        pools = {self._nodes[name].pool for name in nodes}
        only_pool = pools.pop() if len(pools) == 1 else None
        # If it could go to several pools, how they share their GPUs is not known.
        hardware = self.hardware[nodes[0]] if only_pool else Hardware(RawNode(), [])
        requested_gpus = sum(amount * hardware.share(resource) for resource, amount in pod.requests.items())
        return PendingPods(
            since=pod.since,
            pods=pod.count,
            gpus_each=requested_gpus + (pod.claimed or 0),
            units_each=sum(pod.requests.values()),
            nodes=tuple(nodes),
            pool=pool_named(pod.node_selector, self.settings.pool_label) or only_pool,
            request=pod.request,
        )

    @property
    def _keda(self) -> Keda | None:
        """KEDA, if it is installed. The setting of its address wins over what its ScaledObjects say."""
        keda = self.objects.keda
        if keda and self.settings.keda_prometheus:
            address = str(self.settings.keda_prometheus).removesuffix("/")
            keda = Keda(addresses=(PrometheusAddress(fields={"serverAddress": address}),))
        return replace(keda, has_selector=bool(self.settings.selector)) if keda else None

    @cached_property
    def _chains_by_workload(self) -> dict[str, list[OwnerChain]]:
        """The owner chain of every GPU pod, by the key of its workload."""
        chains = defaultdict(list)
        for pod in sorted(self.objects.pods, key=lambda pod: pod.name):
            if not stands_in(pod):
                chain = OwnerChain.of(pod, self.objects, self.notebooks)
                chains[chain.key].append(chain)
        return chains

    @cached_property
    def _holders(self) -> dict[tuple[str, str], Pod]:
        """Every pod that holds GPUs, for itself or for others, by its namespace and name."""
        holders = {}
        for hardware in self.hardware.values():
            # The API shows today's pods, and one that started after `at` held nothing then.
            pods = [pod for pod in hardware.pods if pod.since <= self.at]
            for pod in pods:
                if holder := gpu_holder(pod, hardware, pods):
                    holders[pod.namespace, pod.name] = holder
        return holders

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {name: self._described_nodes[name][0] for name in sorted(self.hardware)}

    @cached_property
    def _described_nodes(self) -> dict[str, tuple[Node, OutOfReach | None]]:
        """Each node that has accelerators, with those of them that cannot be judged."""
        described: dict[str, tuple[Node, OutOfReach | None]] = {}
        for name, raw in sorted(self.objects.nodes.items()):
            hardware = self.hardware.get(name) or Hardware(raw, [])
            holding = [pod for pod in hardware.pods if (pod.namespace, pod.name) in self._holders]
            # A pod that only has an annotation is on the GPU of a stand-in, and that GPU is to be counted once.
            annotated = [pod for pod in holding if not pod.requests and asks_by_annotation(pod.gpu_annotations)]
            sharers = [pod for pod in annotated if self._holders[pod.namespace, pod.name].takes_turns]
            holders = [self._holders[pod.namespace, pod.name] for pod in holding if pod not in sharers]
            free_gpus = count_free_gpus(hardware, holders, self.objects.from_api)

            obstruction = obstruction_on(hardware, holders, free_gpus)
            reserved = sum(self._holders[pod.namespace, pod.name].gpus for pod in holding if stands_in(pod))
            if reserved and not sharers and not obstruction:
                why = Unreached.NO_SHARERS if self.objects.from_api else Unreached.HIDDEN_SHARERS
                obstruction = Obstruction(Reason(why, gpus=reserved), reserved, covers_the_node=False)
            if obstruction:
                node = self._node(name, hardware, 0 if obstruction.covers_the_node else free_gpus, is_empty=False)
                described[name] = node, OutOfReach(node=node, why=obstruction.why, gpus=obstruction.gpus)
            elif name in self.hardware:
                described[name] = (
                    self._node(name, hardware, free_gpus, not holders and free_gpus >= hardware.gpus),
                    None,
                )
        return described

    def _node(self, name: str, hardware: Hardware, free_gpus: float, is_empty: bool) -> Node:
        raw = hardware.raw
        opencost = self.opencost.get(name)
        return Node(
            name=name,
            pool=pool_named(raw.labels, self.settings.pool_label) or hardware.model,
            model=hardware.model,
            product=hardware.product,
            gpus=hardware.gpus,
            free_gpus=free_gpus,
            empty=is_empty,
            takes_nvidia_sharing=hardware.takes_nvidia_sharing,
            doubtful_level=max((device.doubtful_level for device in hardware.devices), default=0),
            memory_mib=hardware.memory_mib,
            cloud=hardware.cloud,
            spot=hardware.spot,
            reserved=hardware.reserved,
            opencost_rate=opencost.per_whole_gpu(hardware.gpus) if opencost else None,
            manager=hardware.manager,
            pinned_by=raw.pinned_by,
            unevictable_pod=raw.unevictable_pod,
            suspects=tuple(raw.suspects),
            has_unseen_claims=not (hardware.advertised or self.objects.from_api),
            resources=NodeResources(
                labels=raw.labels.by_key | {NODE_NAME: name},
                taints=tuple(raw.taints),
                allocatable=with_manifest_names(raw.allocatable),
                gpu_resources=frozenset(map(manifest_name, raw.offered)),
                requested=with_manifest_names(raw.requested),
                requested_by_daemons=with_manifest_names(raw.requested_by_daemons),
            ),
        )

    def _workload(self, chains: Sequence[OwnerChain]) -> Workload:
        """Joins the pods under one controller. Whatever protects any one of them protects the workload."""
        first = chains[0]
        namespace = first.pod.namespace
        top = first.top
        team = self.teams.of_pod(first)

        pods = []
        pending = []
        for chain in chains:
            if holder := self._holders.get((namespace, chain.pod.name)):
                pods.append(holder)
            if not chain.pod.node and (chain.pod.requests or chain.pod.claimed):
                pending.append(self.pending_pods(chain.pod))

        added_kind = kind_in_settings(top.kind, top.group, self.settings.kinds)
        return Workload(
            namespace=namespace,
            name=top.name,
            kind=top.kind,
            api_group=top.group,
            category=added_kind.category if added_kind and first.category is WorkloadClass.OTHER else first.category,
            added_kind=added_kind,
            team=team,
            channel=self.teams.channel(team, namespace),
            pods=tuple(pods),
            pending_pods=tuple(pending),
            kept_by=next((chain.kept_by for chain in chains if chain.kept_by), None),
            keep_unknown=any(chain.keep_unknown for chain in chains),
            user=first.user,
            hub=first.hub,
            hub_namespace=self.notebooks.hub_namespace(namespace) if first.hub else None,
            hub_user=first.hub_user if first.hub else None,
            queue=first.queue,
            scale_blocker=blocker_of_scaling_to_zero(chains, self.objects),
            scaling=scaling_of(chains, self.objects),
            wakes_on_request=first.wakes_on_request,
            scaled_by_keda=(namespace, top.kind, top.name) in self.objects.keda_targets,
            scaled_by_hpa=(namespace, top.kind, top.name) in self.objects.hpa_targets,
            origin=origin_of(top, namespace, first.source_hints, self.objects.deployers),
            labels=first.labels if self.objects.from_api or first.labels else None,
            has_operator=first.has_operator,
            pinned=any(chain.is_pinned for chain in chains),
        )

    def _nodes_selected_by(self, rules: PlacementRules) -> list[str]:
        """Returns the nodes that a pod's selector and affinity admit. Many pods have the same, so it is kept."""
        if rules not in self._selected_nodes:
            selected = []
            for name, node in self._nodes.items():
                if rules.selects(node.resources) and rules.has_affinity_for(node.resources):
                    selected.append(name)
            self._selected_nodes[rules] = selected
        return self._selected_nodes[rules]
