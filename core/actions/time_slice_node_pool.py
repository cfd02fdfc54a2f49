"""Let a pool's small workloads take turns on its cards."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from core.actions.changes import Add, Change, DeclinedError, Definition, Set, Sources, Wanted
from core.actions.gpu_operator import OPERATOR, find_operator
from core.actions.pools import find_pool, label_pool, runs_gkes_plugin
from core.actions.sharing import SHARERS, SharePool
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import Keys, flag_at, mapping_at, text_at
from core.model.waste.findings import Finding, ScanResult, Subject
from core.model.words import percent

LABEL = "nvidia.com/device-plugin.config"
CONFIG_MAP = "device-plugin-config"
# Each further pod brings a CUDA context of its own, and a longer wait for its turn.
MOST_SHARERS = 8
# What the peaks of all of a card's pods may add up to, beyond the four that the guardrail has shown to fit.
FULL = 0.9
CONFIG = """\
version: v1
sharing:
  timeSlicing:
    resources:
      - name: nvidia.com/gpu
        replicas: {}"""
BY_HAND = (
    "Give the GPU operator a time-slicing config with `replicas: {}`, "
    f"and select it for this pool alone with the node label `{LABEL}`."
)
ON_GKE = "Replace the pool with one that has `gpuSharingStrategy: TIME_SHARING` and `maxSharedClientsPerGpu: {}`."


class TimeSliceNodePool(SharePool):
    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        workloads = [workload for workload in self.reach(target, scan_result) if workload.pods]
        usages = [scan_result.usage[workload.key] for workload in workloads]
        memory, activity = max(u.memory_peak_share or 0 for u in usages), max(u.peak for u in usages)
        pods = sum(len(workload.pods) for workload in workloads)
        replicas = max(SHARERS, min(MOST_SHARERS, pods, int(FULL / max(memory, activity, 0.01))))
        slower = " Pods that peak together will slow each other down." if activity * replicas > 1 else ""
        return Advice(
            title=f"Time-slice {target.name}, {replicas} pods to a card",
            how=(ON_GKE if runs_gkes_plugin(target.name, scan_result.inventory) else BY_HAND).format(replicas),
            risks=(
                f"No pod has peaked above {percent(memory)} of a card's memory or {percent(activity)} busy.{slower}",
                "Pods on one card share its memory with no isolation, and DCGM can no longer tell them apart.",
            ),
            sizes={"replicas": replicas},
        )

    def has_outgrown(self, approved: Mapping[str, int], fresh: Mapping[str, int]) -> bool:
        return fresh["replicas"] < approved["replicas"]

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        key, config = _config(remedy)
        values = {"config": {"create": True, "name": CONFIG_MAP, "data": {key: config}}}
        return [{"devicePlugin": values}, {"labels": {LABEL: key}}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        """No default is ever set, since that would slice every node."""
        key, config = _config(remedy)
        pool = find_pool(remedy.target.name, sources, scan_result.inventory)
        settings, is_plugin_alone = find_operator(sources)
        if is_plugin_alone:
            yield from _for_plugin(settings.at("config"), key, config)
        elif flag_at(settings.content, "devicePlugin", "enabled") is False:
            raise DeclinedError(f"{settings.path} switches the operator's device plugin off")
        else:
            yield from _for_operator(settings.at("devicePlugin", "config"), sources, key, config)
        yield from label_pool(pool, LABEL, key)


def _config(remedy: Remedy) -> tuple[str, str]:
    replicas = remedy.advice.sizes["replicas"]
    return f"time-sliced-{replicas}", CONFIG.format(replicas)


def _for_operator(settings: Definition, sources: Sources, key: str, config: str) -> Iterator[Change]:
    name = text_at(settings.content, "name")
    if settings.chart is not None and (not name or flag_at(settings.content, "create")):
        yield from (Set(settings, ("create",), True), Set(settings, ("name",), name or CONFIG_MAP))
        yield from _new_key(settings, ("data", key), config)
    else:
        yield Set(settings, ("name",), name or CONFIG_MAP)
        yield from _in_config_map(settings, sources, name or CONFIG_MAP, key, config)


def _for_plugin(settings: Definition, key: str, config: str) -> Iterator[Change]:
    """With no default, this chart applies a lone key to every node."""
    if text_at(settings.content, "name"):
        raise DeclinedError(f"{settings.path} takes the plugin's config from a ConfigMap, whose lone key may be in use")
    keys = mapping_at(settings.content, "map").keys() - {key}
    if not text_at(settings.content, "default") and "default" not in keys:
        if len(keys) == 1:
            yield Set(settings, ("default",), keys.pop())
        elif not keys:
            yield Set(settings, ("map", "default"), "version: v1")
    yield from _new_key(settings, ("map", key), config)


def _in_config_map(settings: Definition, sources: Sources, name: str, key: str, config: str) -> Iterator[Change]:
    named = [one for one in sources.built_with(settings, "ConfigMap") if one.name == name]
    if settings.chart is not None and settings.namespace:  # the operator reads only its own namespace
        named = [one for one in named if one.namespace in (None, settings.namespace)]
    if not named and not text_at(settings.content, "name"):
        yield Add(
            settings,
            f"{name}.yaml",
            "Ways to share a GPU. A node's label picks one.",
            [_config_map(settings, name, key, config)],
        )
    else:
        yield from _new_key(
            sources.only(named, Wanted(f"ConfigMap {name}", f"{OPERATOR}-config")), ("data", key), config
        )


def _config_map(policy: Definition, name: str, key: str, config: str) -> dict[str, Any]:
    if not policy.namespace:
        raise DeclinedError(f"{policy.path} does not show the operator's namespace, where a new ConfigMap has to go")
    metadata = {"name": name, "namespace": policy.namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: config}}


def _new_key(where: Definition, keys: Keys, config: str) -> Iterator[Change]:
    """A key that is there already may be another pool's, and the plugin would not notice a change to it."""
    if not (existing := text_at(where.content, *keys)):
        yield Set(where, keys, config)
    elif existing.split() != config.split():
        raise DeclinedError(f"{where.path} already has a different config named {keys[-1]}")


ACTION = TimeSliceNodePool()
