"""Joins objects and devices into workloads and nodes, in the product's own vocabulary."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from core.model.cluster.inventory import Inventory, Node, PendingPods, Pod, Workload
from core.model.cluster.scheduling import NODE_NAME, NodeResources, PlacementRules, PoolLimit
from core.model.words import listing
from core.sources import attribution
from core.sources.hardware import Hardware, pool_named
from core.sources.lineage import OwnerChain
from core.sources.metrics.past_pods import Family
from core.sources.objects.deployers import origin_of
from core.sources.objects.types import ClusterObjects, Meta, RawNode, RawPod
from core.sources.settings import SourceSettings


@dataclass(frozen=True)
class InventoryBuilder:
    objects: ClusterObjects
    hardware: Mapping[str, Hardware]
    opencost: Mapping[str, tuple[float, float | None]]
    settings: SourceSettings
    at: float
    _selections: dict[PlacementRules, list[str]] = field(default_factory=dict, init=False)

    @cached_property
    def inventory(self) -> Inventory:
        workloads = [self._workload(lineages) for _, lineages in sorted(self._lineages.items())]
        return Inventory(
            at=self.at,
            nodes=self._nodes,
            workloads={w.key: w for w in workloads if w.pods or w.pending_pods},
            kueue=self.objects.kueue,
            kubeflow_namespaces=frozenset(
                {*self.objects.kubeflow_namespaces, *(w.namespace for w in workloads if w.is_kubeflow_notebook)}
            ),
            keep_visible=self.objects.keep_visible,
            namespaces=frozenset({*self.objects.namespaces, *(w.namespace for w in workloads)}),
            gpu_quotas=self.objects.gpu_quotas,
            pool_limits=self.objects.pool_limits
            | {
                pool: PoolLimit(source="the pool_max_nodes setting", amounts={"nodes": most})
                for pool, most in self.settings.pool_max_nodes.items()
            },
            notes=(*self.objects.notes, *self._guesses()),
        )

    def _guesses(self) -> Iterator[str]:
        if nodes := sorted(name for name, hardware in self.hardware.items() if hardware.sharing_is_guessed):
            yield (
                f"DCGM shows fewer GPUs than are advertised on {listing(nodes)}, which is taken to be time-slicing. "
                "GPU feature discovery's node labels would tell."
            )

    def family(self, key: str) -> Family:
        lineages = self._lineages[key]
        owners = frozenset(ref for lineage in lineages for ref, _ in lineage.owners)
        uids = {lineage.pod.name: lineage.pod.uid for lineage in lineages}
        return Family(lineages[0].top, lineages[0].pod.namespace, owners, uids)

    @cached_property
    def _lineages(self) -> dict[str, list[OwnerChain]]:
        grouped = defaultdict(list)
        for pod in sorted(self.objects.pods, key=lambda pod: pod.name):
            lineage = OwnerChain.of(pod, self.objects)
            grouped[lineage.key].append(lineage)
        return grouped

    @cached_property
    def _holdings(self) -> dict[str, dict[tuple[str, str], Pod]]:
        """By node. The API shows today's pods, and one that started after `at` held nothing then."""
        on_node: dict[str, list[RawPod]] = defaultdict(list)
        for pod in self.objects.pods:
            if pod.node and pod.since <= self.at:
                on_node[pod.node].append(pod)
        return {
            node: {
                (pod.namespace, pod.name): held
                for pod in on_node[node]
                if (held := attribution.holding(pod, hardware, on_node[node]))
            }
            for node, hardware in self.hardware.items()
        }

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {name: self._node(name, hardware) for name, hardware in sorted(self.hardware.items())}

    def _node(self, name: str, hardware: Hardware) -> Node:
        pods = list(self._holdings[name].values())
        # OpenCost prices what it counts as a GPU, which may be a slice or a replica.
        rate, counted = self.opencost.get(name, (None, None))
        free = attribution.free_gpus(hardware, pods, self.objects.from_api)
        return Node(
            name=name,
            pool=pool_named(hardware.raw.labels, self.settings.pool_label) or hardware.model,
            model=hardware.model,
            gpus=hardware.gpus,
            free_gpus=free,
            empty=not pods and free >= hardware.gpus,
            memory_mib=hardware.memory_mib,
            spot=hardware.spot,
            reserved=hardware.reserved,
            opencost_rate=rate * counted / hardware.gpus if rate and counted and hardware.gpus else rate,
            manager=hardware.manager,
            mig_strategy=hardware.raw.labels.get("nvidia.com/mig.strategy"),
            pinned_by=hardware.raw.pinned_by,
            unevictable_pod=hardware.raw.unevictable_pod,
            suspects=tuple(hardware.raw.suspects),
            has_unseen_claims=not (hardware.advertised or self.objects.from_api),
            host=NodeResources(
                labels=hardware.raw.labels.by_key | {NODE_NAME: name},
                taints=tuple(hardware.raw.taints),
                allocatable=hardware.raw.allocatable,
                requested=hardware.raw.requested,
                daemons=hardware.raw.daemons,
            ),
        )

    def _workload(self, lineages: Sequence[OwnerChain]) -> Workload:
        first = lineages[0]
        namespace, top = first.pod.namespace, first.top
        held = (self._holdings.get(x.pod.node or "", {}).get((namespace, x.pod.name)) for x in lineages)
        waiting = [x.pod for x in lineages if not x.pod.node and (x.pod.requests or x.pod.claimed)]
        team = self.team_of(first)
        return Workload(
            namespace=namespace,
            name=top.name,
            kind=top.kind,
            api_group=top.api_version and top.api_version.rpartition("/")[0],
            category=first.category,
            team=team,
            channel=self._channel(team, namespace),
            pods=tuple(filter(None, held)),
            pending_pods=tuple(map(self.waiter, waiting)),
            kept_by=next(filter(None, (x.kept_by for x in lineages)), None),
            keep_unknown=any(x.keep_unknown for x in lineages),
            user=first.user,
            hub=first.hub,
            queue=first.queue,
            scale_blocker=next(filter(None, map(self._scale_blocker, lineages)), None),
            wakes_on_request=first.wakes_on_request,
            scaled_by_keda=(namespace, top.kind, top.name) in self.objects.keda_targets,
            scaled_by_hpa=(namespace, top.kind, top.name) in self.objects.hpa_targets,
            origin=origin_of(top, namespace, first.downwards, self.objects),
            labels=first.labels if self.objects.from_api or first.labels else None,
            has_operator=first.has_operator,
            pinned=any(x.is_pinned for x in lineages),
        )

    def _selected(self, rules: PlacementRules) -> list[str]:
        if rules not in self._selections:
            hosts = ((name, node.host) for name, node in self._nodes.items())
            self._selections[rules] = [
                name for name, host in hosts if rules.selects(host) and rules.has_affinity_for(host)
            ]
        return self._selections[rules]

    def waiter(self, pod: RawPod) -> PendingPods:
        selected = self._selected(pod.request.rules)
        nodes = [name for name in selected if pod.requests.keys() <= self.hardware[name].raw.offered.keys()]
        pools = {self._nodes[name].pool for name in nodes}
        hardware = self.hardware[nodes[0]] if len(pools) == 1 else Hardware(RawNode(), [])
        return PendingPods(
            since=pod.since,
            pods=pod.count,
            gpus_each=sum(n * hardware.share(resource) for resource, n in pod.requests.items()) + (pod.claimed or 0),
            units_each=sum(pod.requests.values()),
            nodes=tuple(nodes),
            pool=pool_named(pod.node_selector, self.settings.pool_label) or (pools.pop() if len(pools) == 1 else None),
            request=pod.request,
        )

    def team_of(self, lineage: OwnerChain) -> str:
        return (
            self.settings.user_teams.get(lineage.user or "")
            or lineage.pod.meta.labels.get(self.settings.team_label)
            or self.namespace_team(lineage.pod.namespace)
        )

    def namespace_team(self, namespace: str) -> str:
        return self.objects.namespaces.get(namespace, Meta()).labels.get(self.settings.team_label) or namespace

    def _channel(self, team: str, namespace: str) -> str | None:
        channels = self._namespace_channels.get(team, {})
        return self.settings.team_channels.get(team) or channels.get(namespace) or next(iter(channels.values()), None)

    @cached_property
    def _namespace_channels(self) -> dict[str, dict[str, str]]:
        """By team and namespace. A notebook on a shared hub goes to its team's channel, not the hub's."""
        channels: dict[str, dict[str, str]] = defaultdict(dict)
        for name, meta in sorted(self.objects.namespaces.items()):
            if channel := meta.labels.get(self.settings.channel_label):
                channels[self.namespace_team(name)][name] = channel
        return channels

    def _scale_blocker(self, lineage: OwnerChain) -> str | None:
        if self.objects.budgets is None:
            return "its disruption budgets cannot be read"
        for budget in self.objects.budgets:
            if budget.namespace == lineage.pod.namespace and budget.selects(lineage.pod.meta.labels):
                return f"the disruption budget {budget.name} protects it"
        if not (self.objects.from_api or lineage.pod.meta.labels.by_key):
            return "its pods' labels, which could mark a standby, are invisible here"
        if lineage.is_standby:
            return "it is labelled as a standby"
        return "its volumes are deleted on scale-down" if lineage.deletes_volumes else None
