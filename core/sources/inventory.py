"""Joins Kubernetes objects and GPU devices into the workloads and nodes that the rest of gpuwaste reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster.inventory import Inventory, Node, PendingPods, Pod, Workload
from core.model.cluster.scheduling import NODE_NAME, NodeResources, PlacementRules, PoolLimit
from core.model.cluster.selectors import selector_matches
from core.model.reasons import Reason, Wording
from core.sources.allocators import USUAL_GPU_RESOURCE, manifest_name, with_manifest_names
from core.sources.attribution import count_free_gpus, gpu_holder
from core.sources.hardware import Hardware, pool_named
from core.sources.history.past_pods import WorkloadFamily
from core.sources.metrics.opencost import OpenCostRate
from core.sources.objects.origins import origin_of
from core.sources.objects.types import ClusterObjects, RawNode, RawPod
from core.sources.owner_chain import OwnerChain
from core.sources.settings import SourceSettings
from core.sources.teams import Teams


class InventoryNote(Wording):
    SHARING_GUESSED = (
        "The metrics show fewer GPUs than are advertised on {nodes:listing}, which is taken to be time-slicing. "
        "GPU feature discovery's node labels would tell."
    )


class ScaleBlocker(Wording):
    """Why it is unsafe to scale a workload down."""

    BUDGETS_UNSEEN = "its disruption budgets cannot be read"
    BUDGET = "the disruption budget {name} protects it"
    LABELS_UNSEEN = "its pods' labels, which could mark a standby, are invisible here"
    STANDBY = "it is labelled as a standby"
    DELETES_VOLUMES = "its volumes are deleted on scale-down"


@dataclass(frozen=True)
class InventoryBuilder:
    """Builds the inventory, and keeps the raw objects at hand for the readers of history."""

    objects: ClusterObjects
    hardware: Mapping[str, Hardware]
    opencost: Mapping[str, OpenCostRate]
    settings: SourceSettings
    at: float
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

        return Inventory(
            at=self.at,
            nodes=self._nodes,
            workloads={workload.key: workload for workload in workloads if workload.pods or workload.pending_pods},
            usual_gpu_resource=USUAL_GPU_RESOURCE,
            kueue=self.objects.kueue,
            kubeflow_namespaces=frozenset(self.objects.kubeflow_namespaces | kubeflow_namespaces),
            keep_is_readable=self.objects.keep_is_readable,
            namespaces=frozenset({*self.objects.namespaces, *(workload.namespace for workload in workloads)}),
            gpu_quotas=None if self.objects.gpu_quotas is None else frozenset(self.objects.gpu_quotas),
            pool_limits=pool_limits,
            notes=tuple(notes),
        )

    @cached_property
    def teams(self) -> Teams:
        return Teams(self.objects.namespaces, self.settings)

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

    @cached_property
    def _chains_by_workload(self) -> dict[str, list[OwnerChain]]:
        """The owner chain of every GPU pod, by the key of its workload."""
        chains = defaultdict(list)
        for pod in sorted(self.objects.pods, key=lambda pod: pod.name):
            chain = OwnerChain.of(pod, self.objects)
            chains[chain.key].append(chain)
        return chains

    @cached_property
    def _holders(self) -> dict[tuple[str, str], Pod]:
        """Every pod that holds GPUs, by its namespace and name."""
        pods_by_node: dict[str, list[RawPod]] = defaultdict(list)
        for pod in self.objects.pods:
            # The API shows today's pods, and one that started after `at` held nothing then.
            if pod.node and pod.since <= self.at:
                pods_by_node[pod.node].append(pod)
        holders = {}
        for node, hardware in self.hardware.items():
            for pod in pods_by_node[node]:
                if holder := gpu_holder(pod, hardware, pods_by_node[node]):
                    holders[pod.namespace, pod.name] = holder
        return holders

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        pods_by_node = defaultdict(list)
        for pod in self._holders.values():
            pods_by_node[pod.node].append(pod)
        return {name: self._node(name, self.hardware[name], pods_by_node[name]) for name in sorted(self.hardware)}

    def _node(self, name: str, hardware: Hardware, pods: list[Pod]) -> Node:
        raw = hardware.raw
        free_gpus = count_free_gpus(hardware, pods, self.objects.from_api)
        opencost = self.opencost.get(name)
        return Node(
            name=name,
            pool=pool_named(raw.labels, self.settings.pool_label) or hardware.model,
            model=hardware.model,
            product=hardware.product,
            gpus=hardware.gpus,
            free_gpus=free_gpus,
            empty=not pods and free_gpus >= hardware.gpus,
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

        return Workload(
            namespace=namespace,
            name=top.name,
            kind=top.kind,
            api_group=top.group,
            category=first.category,
            team=team,
            channel=self.teams.channel(team, namespace),
            pods=tuple(pods),
            pending_pods=tuple(pending),
            kept_by=next((chain.kept_by for chain in chains if chain.kept_by), None),
            keep_unknown=any(chain.keep_unknown for chain in chains),
            user=first.user,
            hub=first.hub,
            queue=first.queue,
            scale_blocker=next(filter(None, map(self._scale_blocker, chains)), None),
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

    def _scale_blocker(self, chain: OwnerChain) -> Reason | None:
        """Says what makes it unsafe to remove a pod, or what cannot be seen that might."""
        labels = chain.pod.meta.labels
        if self.objects.budgets is None:
            return Reason(ScaleBlocker.BUDGETS_UNSEEN)
        for budget in self.objects.budgets:
            if budget.namespace == chain.pod.namespace and selector_matches(budget.selector, labels.by_key):
                return Reason(ScaleBlocker.BUDGET, name=budget.name)
        if not self.objects.from_api and not labels.by_key:
            return Reason(ScaleBlocker.LABELS_UNSEEN)
        if chain.is_standby:
            return Reason(ScaleBlocker.STANDBY)
        if chain.deletes_volumes:
            return Reason(ScaleBlocker.DELETES_VOLUMES)
        return None
