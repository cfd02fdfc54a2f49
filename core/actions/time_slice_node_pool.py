"""Lets a pool's small workloads take turns on its GPUs.

It adds a named config to NVIDIA's device plugin, and labels the one pool to pick that config. It never sets a default
config, since that would slice every node in the cluster.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from core.actions.changes import AddFile, Change, DeclinedError, Definition, DefinitionFinder, Search, SetField
from core.actions.sharing import SharePool, freed_by_sharing, what_sharing_changes
from core.actions.targets.gpu_operator import OPERATOR_CONFIG, find_operator
from core.actions.targets.new_pools import require_slicing_in_place
from core.actions.targets.pools import find_pool, label_pool, runs_gkes_plugin
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import flag_at, mapping_at, text_at
from core.model.waste.findings import Finding, ScanResult, Subject
from core.model.waste.sharing import SHARERS

CONFIG_LABEL = "nvidia.com/device-plugin.config"
CONFIG_MAP = "device-plugin-config"
# Each further pod brings a CUDA context of its own, and a longer wait for its turn.
MOST_SHARERS = 8
# What the peaks of all of a GPU's pods may add up to, beyond the four that the guardrail has shown to fit.
MOST_LOAD = 0.9
CONFIG = """\
version: v1
sharing:
  timeSlicing:
    resources:
      - name: nvidia.com/gpu
        replicas: {}"""
BY_HAND = (
    "Give the GPU operator a time-slicing config with `replicas: {}`, "
    f"and select it for this pool alone with the node label `{CONFIG_LABEL}`."
)
ON_GKE = "Replace the pool with one that has `gpuSharingStrategy: TIME_SHARING` and `maxSharedClientsPerGpu: {}`."


class SlicingRisk(Wording):
    PEAKS = "No pod has peaked above {memory:percent} of a GPU's memory or {activity:percent} busy."
    PEAKS_MAY_CLASH = f"{PEAKS} Pods that peak together will slow each other down."
    NO_ISOLATION = "Pods on one GPU share its memory with no isolation, and DCGM can no longer tell them apart."


class SlicingDecline(Wording):
    PLUGIN_OFF = "{path} switches the operator's device plugin off"
    OUTSIDE_CONFIG_MAP = "{path} takes the plugin's config from a ConfigMap, whose lone key may be in use"
    NAMESPACE_UNKNOWN = "{path} does not show the operator's namespace, where a new ConfigMap has to go"
    NAME_TAKEN = "{path} already has a different config named {name}"


class _PluginConfig(NamedTuple):
    """One of the device plugin's configs. A node's label picks it by its name."""

    name: str
    text: str

    @classmethod
    def of(cls, remedy: Remedy) -> "_PluginConfig":
        replicas = remedy.advice.sizes["replicas"]
        return cls(f"time-sliced-{replicas}", CONFIG.format(replicas))


class TimeSliceNodePool(SharePool):
    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        inventory = scan_result.inventory
        usages = self.usages_in(target, scan_result)
        memory = max(usage.memory_peak_share or 0 for usage in usages)
        activity = max(usage.peak for usage in usages)
        pods = sum(len(workload.pods) for workload in self.reach(target, inventory))
        would_fit = int(MOST_LOAD / max(memory, activity, 0.01))
        replicas = max(SHARERS, min(MOST_SHARERS, pods, would_fit))

        how = ON_GKE if runs_gkes_plugin(inventory.nodes_in(target.name)) else BY_HAND
        peaks = SlicingRisk.PEAKS_MAY_CLASH if activity * replicas > 1 else SlicingRisk.PEAKS
        return Advice(
            title=f"Time-slice {target.name}, {replicas} pods to a GPU",
            how=how.format(replicas),
            risks=(Reason(peaks, memory=memory, activity=activity), Reason(SlicingRisk.NO_ISOLATION)),
            sizes={"replicas": replicas},
            what=what_sharing_changes(target, findings, replicas, "NVIDIA's time-slicing"),
            freed_gpus=freed_by_sharing(findings, replicas),
        )

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        """Whether fewer pods now fit on a GPU than were approved."""
        return fresh["replicas"] < approved["replicas"]

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        config = _PluginConfig.of(remedy)
        values = {"config": {"create": True, "name": CONFIG_MAP, "data": {config.name: config.text}}}
        return [{"devicePlugin": values}, {"labels": {CONFIG_LABEL: config.name}}]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        config = _PluginConfig.of(remedy)
        nodes = inventory.nodes_in(remedy.target.name)
        require_slicing_in_place(nodes, remedy.advice.sizes["replicas"])
        pool = find_pool(nodes, finder, inventory)
        operator = find_operator(finder)
        if operator.is_plugin_alone:
            yield from _add_to_plugin_chart(operator.settings.at("config"), config)
        elif flag_at(operator.settings.content, "devicePlugin", "enabled") is False:
            raise DeclinedError(SlicingDecline.PLUGIN_OFF, path=operator.settings.path)
        else:
            yield from _add_to_operator(operator.settings.at("devicePlugin", "config"), finder, config)
        yield from label_pool(pool, CONFIG_LABEL, config.name)


def _add_to_operator(settings: Definition, finder: DefinitionFinder, config: _PluginConfig) -> Iterator[Change]:
    """Adds a config to the operator's values if its chart makes the ConfigMap, and otherwise to that ConfigMap."""
    present_name = text_at(settings.content, "name")
    chart_makes_it = settings.chart is not None and (not present_name or flag_at(settings.content, "create"))
    if chart_makes_it:
        yield SetField(settings, ("create",), True)
        yield SetField(settings, ("name",), present_name or CONFIG_MAP)
        yield from _add_key(settings, "data", config)
    else:
        yield SetField(settings, ("name",), present_name or CONFIG_MAP)
        yield from _add_to_config_map(settings, finder, present_name or CONFIG_MAP, config)


def _add_to_plugin_chart(settings: Definition, config: _PluginConfig) -> Iterator[Change]:
    """Adds a config to the device plugin's own chart.

    With no default, that chart applies a lone config to every node. So what the other nodes have now is made the
    default.
    """
    if text_at(settings.content, "name"):
        raise DeclinedError(SlicingDecline.OUTSIDE_CONFIG_MAP, path=settings.path)
    others = mapping_at(settings.content, "map").keys() - {config.name}
    if not text_at(settings.content, "default") and "default" not in others:
        if len(others) == 1:
            yield SetField(settings, ("default",), others.pop())
        elif not others:
            yield SetField(settings, ("map", "default"), "version: v1")
    yield from _add_key(settings, "map", config)


def _add_to_config_map(
    settings: Definition, finder: DefinitionFinder, name: str, config: _PluginConfig
) -> Iterator[Change]:
    """Adds a config to the ConfigMap that the operator names. If it names none yet, a new one is made."""
    candidates = [config_map for config_map in finder.built_with(settings, "ConfigMap") if config_map.name == name]
    if settings.chart is not None and settings.namespace:  # the operator reads only its own namespace
        candidates = [config_map for config_map in candidates if config_map.namespace in (None, settings.namespace)]
    if candidates or text_at(settings.content, "name"):
        config_map = finder.only(candidates, Search(f"ConfigMap {name}", OPERATOR_CONFIG))
        yield from _add_key(config_map, "data", config)
        return

    if not settings.namespace:
        raise DeclinedError(SlicingDecline.NAMESPACE_UNKNOWN, path=settings.path)
    metadata = {"name": name, "namespace": settings.namespace}
    content = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {config.name: config.text}}
    yield AddFile(settings, f"{name}.yaml", "Ways to share a GPU. A node's label picks one.", [content])


def _add_key(where: Definition, parent: str, config: _PluginConfig) -> Iterator[Change]:
    """Adds a config under its name. One that is there already may be another pool's, so it is never changed."""
    existing = text_at(where.content, parent, config.name)
    if not existing:
        yield SetField(where, (parent, config.name), config.text)
    elif existing.split() != config.text.split():
        raise DeclinedError(SlicingDecline.NAME_TAKEN, path=where.path, name=config.name)


ACTION = TimeSliceNodePool()
