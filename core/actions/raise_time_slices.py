"""Lets more pods take turns on GPUs that are time-sliced already, when light pods wait for a turn."""

import math
from collections.abc import Iterator, Mapping, Sequence

from core.actions.action import Action
from core.actions.changes import (
    Caution,
    Change,
    DeclinedError,
    Definition,
    DefinitionFinder,
    Search,
    SetField,
    number_at,
)
from core.actions.sharing import SharingRefusal
from core.actions.targets.gpu_operator import OPERATOR_CONFIG, find_operator
from core.actions.targets.new_pools import require_slicing_in_place
from core.actions.targets.pools import label_of, pool_of, runs_gkes_plugin
from core.actions.time_slice_node_pool import CONFIG_LABEL, MOST_LOAD
from core.model.cluster.inventory import Inventory, Node, Workload
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import flag_at, list_at, mapping_at, text_at
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.waste.sharing import LIGHT_MEAN, is_interactive

RESOURCES = ("sharing", "timeSlicing", "resources")


class RaiseRefusal(Wording):
    NOT_SLICED_ALIKE = "the pool's nodes are not all time-sliced in the same way"
    SLICES_ARE_FREE = "the pool has a free slice, so these pods wait for something else"
    KEPT = "{workload} is kept, or may be"
    UNMEASURED = "{workload} is busy, or could not be measured"
    TOO_BUSY = "the GPU of {workload} averages {mean:percent}"
    NO_MEMORY = "a GPU's memory peaks at {share:percent}, which leaves no room for another pod like those on it"


class RaiseRisk(Wording):
    PEAKS = "No GPU has peaked above {memory:percent} of its memory. A new pod is taken to need as much as the others."
    RESTART = "The device plugin reads a changed config only when it starts, so someone must restart it."


class RaiseDecline(Wording):
    CONFIG_UNKNOWN = "{path} does not show a time-slicing config with the {replicas} replicas that the nodes have"
    OTHER_POOLS = "the config in {path} also slices {pools:listing}, where the pods have not been checked"


class RaiseTimeSlices(Action):
    purpose = "a service or notebook that waits for a slice of a shared GPU"
    frees_gpus = False
    needs_everyone = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        if finding.kind is not FindingKind.PENDING or workload is None or not is_interactive(workload):
            return False
        return bool(finding.node_pool) and all(
            one.units_each == 1 and one.gpus_each < 1 for one in workload.pending_pods
        )

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return pool_of(finding)

    def reach(self, target: Subject, inventory: Inventory) -> list[Workload]:
        return [workload for workload in inventory.workloads.values() if target.name in inventory.pools_of(workload)]

    def stake(self, remedy: Remedy) -> float:
        """Returns what the waits would have cost on GPUs of their own, which is the other way to end them."""
        return sum((finding.evidence.hours or 0) * finding.price.usd_per_gpu_hour for finding in remedy.findings)

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        nodes = scan_result.inventory.nodes_in(target.name)
        if not all(node.takes_nvidia_sharing for node in nodes):
            return Reason(SharingRefusal.OTHER_PLUGIN)
        if not _present_slices(nodes):
            return Reason(RaiseRefusal.NOT_SLICED_ALIKE)
        running = self.reach(target, scan_result.inventory)
        names = {node.name for node in nodes}
        taken = sum(pod.units for workload in running for pod in workload.pods if pod.node in names)
        if taken < sum(node.resources.gpu_units for node in nodes):
            return Reason(RaiseRefusal.SLICES_ARE_FREE)
        for workload in running:
            usage = scan_result.usage.get(workload.key)
            if workload.kept_by or workload.keep_unknown:
                return Reason(RaiseRefusal.KEPT, workload=workload.label)
            if usage is None or usage.memory_peak_share is None:
                return Reason(RaiseRefusal.UNMEASURED, workload=workload.label)
            if usage.mean >= LIGHT_MEAN:
                return Reason(RaiseRefusal.TOO_BUSY, workload=workload.label, mean=usage.mean)
        if self._slices_that_fit(target, scan_result) <= _present_slices(nodes):
            return Reason(RaiseRefusal.NO_MEMORY, share=self._memory_peak(target, scan_result))
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        inventory = scan_result.inventory
        nodes = inventory.nodes_in(target.name)
        waiting = sum(one.pods for finding in findings for one in inventory.workloads[finding.key].pending_pods)
        wanted = _present_slices(nodes) + math.ceil(waiting / sum(node.gpus for node in nodes))
        replicas = min(wanted, self._slices_that_fit(target, scan_result))
        return Advice(
            title=f"Raise {target.name} to {replicas} pods to a GPU",
            how=f"Set `replicas: {replicas}` in the device plugin's time-slicing config for this pool.",
            risks=(Reason(RaiseRisk.PEAKS, memory=self._memory_peak(target, scan_result)),),
            sizes={"replicas": replicas},
            what=f"This takes each time-sliced GPU in the pool {target.name} from {_present_slices(nodes)} pods to "
            f"{replicas}, because pods wait for a slice while the GPUs are lightly used.",
        )

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        return fresh["replicas"] < approved["replicas"]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        nodes = inventory.nodes_in(remedy.target.name)
        replicas = remedy.advice.sizes["replicas"]
        if runs_gkes_plugin(nodes):
            require_slicing_in_place(nodes, replicas)
        present = _present_slices(nodes)
        label = label_of(nodes[0], CONFIG_LABEL)
        configs, default = _configs(finder)
        names = list(mapping_at(configs.content))
        config = configs.inside(label or default or (names[0] if len(names) == 1 else "default"))

        resources = list_at(config.content, *RESOURCES) if config else []
        if (
            config is None
            or len(resources) != 1
            or number_at(config, (*RESOURCES, 0, "replicas"), 1) not in (present, replicas)
        ):
            raise DeclinedError(RaiseDecline.CONFIG_UNKNOWN, path=configs.place_of(), replicas=present)
        sliced_by_it = [
            node for node in inventory.nodes.values() if label_of(node, CONFIG_LABEL) in {label or default, label}
        ]
        if others := sorted({node.pool for node in sliced_by_it if _present_slices([node])} - {remedy.target.name}):
            error = DeclinedError(RaiseDecline.OTHER_POOLS, path=configs.place_of(), pools=others)
            raise error.advising(
                f"Give this pool a config of its own with `replicas: {replicas}`, through the label `{CONFIG_LABEL}`."
            )
        yield SetField(config, (*RESOURCES, 0, "replicas"), replicas)
        yield Caution(RaiseRisk.RESTART)

    def _memory_peak(self, pool: Subject, scan_result: ScanResult) -> float:
        """Returns the most memory that a GPU has had in use. The metrics of a time-sliced pod are its whole GPU's."""
        usages = [scan_result.usage[workload.key] for workload in self.reach(pool, scan_result.inventory)]
        return max((usage.memory_peak_share or 0 for usage in usages), default=0)

    def _slices_that_fit(self, pool: Subject, scan_result: ScanResult) -> int:
        """Returns how many pods like the present ones a GPU's memory holds, and at most twice as many as now."""
        present = _present_slices(scan_result.inventory.nodes_in(pool.name))
        return min(2 * present, int(present * MOST_LOAD / max(self._memory_peak(pool, scan_result), 0.01)))


def _present_slices(nodes: Sequence[Node]) -> int:
    """Returns how many pods take turns on each GPU of some nodes, or 0 unless all are time-sliced alike."""
    labels = ("nvidia.com/gpu.replicas", "cloud.google.com/gke-max-shared-clients-per-gpu")
    ways = {(label_of(node, labels[0]) or label_of(node, labels[1]), label_of(node, CONFIG_LABEL)) for node in nodes}
    if len(ways) != 1 or any(label_of(node, "nvidia.com/gpu.sharing-strategy") == "mps" for node in nodes):
        return 0
    replicas, _ = ways.pop()
    return int(replicas) if replicas.isdecimal() and int(replicas) > 1 else 0


def _configs(finder: DefinitionFinder) -> tuple[Definition, str]:
    """Returns the mapping with the device plugin's configs, and the name of the one for nodes with no label."""
    operator = find_operator(finder)
    settings = (
        operator.settings.at("config") if operator.is_plugin_alone else operator.settings.at("devicePlugin", "config")
    )
    name = text_at(settings.content, "name")
    default = text_at(settings.content, "default")
    if not name or flag_at(settings.content, "create"):
        return settings.at("map" if operator.is_plugin_alone else "data"), default
    candidates = [config_map for config_map in finder.built_with(settings, "ConfigMap") if config_map.name == name]
    return finder.only(candidates, Search(f"ConfigMap {name}", OPERATOR_CONFIG)).at("data"), default


ACTION = RaiseTimeSlices()
