"""Works out which part of a Helm release's values is about one workload. Charts differ, so this goes by names."""

import posixpath
import re
from collections.abc import Collection
from typing import Any

from core.actions.changes import Chart, Definition
from core.model.cluster.inventory import Workload
from core.model.trees import Keys, text_at, walk

REPLICA_KEYS = ("replicas", "replicaCount")
# The keys that charts put between the top of their values and their main workload's settings.
GENERIC_KEYS = {"controllers", "controller", "main", "deployment", "statefulset", "workload", "app"}


def component_of(workload: Workload, values: Definition) -> str | None:
    """Returns what a workload's name adds to its release's, such as "worker" in "shop-worker".

    That is "" for the release's main workload, and None for a workload that is not of this release.
    """
    content = values.content
    full_names = [str(value) for keys, value in walk(content) if keys[-1] == "fullnameOverride" and len(keys) < 3]
    # A file that no release names is taken for the workload's own release, or for the one that its folder spells.
    release = values.name or workload.origin.release or posixpath.basename(posixpath.dirname(values.path))
    chart_names = [*(values.chart.names[:1] if values.chart else ()), text_at(content, "nameOverride")]
    main_names = [*(f"{release}-{chart}" for chart in chart_names), release, *full_names]
    if workload.name in main_names:
        return ""

    ending = ""
    for name in main_names:
        if workload.name.startswith(f"{name}-"):
            ending = workload.name.removeprefix(f"{name}-")
            break
    if ending and any(_plain(keys[-1]) == _plain(ending) for keys, _ in walk(content) if len(keys) < 4):
        return ending

    # Some charts make a workload of each item in a list, as vLLM's production stack does of each model.
    items = [name for name in _listed_workloads(content).values() if f"{ending}-".startswith(f"{name}-")]
    if items:
        return max(items, key=len)
    return None if values.name else ""


def own_keys(workload: Workload, values: Definition, names: Collection[str]) -> list[Keys]:
    """Returns where the values have any of some keys for this workload, and not for another part of the chart."""
    component = _plain(component_of(workload, values) or "")
    own_items = [keys for keys, name in _listed_workloads(values.content).items() if _plain(name) == component]
    on_the_way = {*GENERIC_KEYS, component, *map(_plain, [workload.name, values.name, *_wrapping_keys(values)])}

    def is_its_own(parents: Keys) -> bool:
        if own_items:
            return parents in own_items
        words = set(map(_plain, parents))
        return words <= on_the_way and (not component or component in words)

    return [keys for keys, _ in walk(values.content) if keys[-1] in names and is_its_own(keys[:-1])]


def _wrapping_keys(values: Definition) -> list[str]:
    """Returns the top-level keys under which the main workload's settings may lie."""
    chart = values.chart or Chart()
    keys = list(chart.names[:1])
    # A chart with no templates of its own only wraps another. Of several, none can be taken for the main one.
    if len(chart.names) == 2 and not chart.templates:
        keys.append(chart.names[1])
    if len(values.content) == 1:
        keys += values.content
    return keys


def _listed_workloads(content: Any) -> dict[Keys, str]:
    """Returns the name of each list item that has replicas of its own, by where it is."""
    names = {}
    for keys, item in walk(content):
        if isinstance(keys[-1], int) and text_at(item, "name") and any(key in item for key in REPLICA_KEYS):
            names[keys] = text_at(item, "name")
    return names


def _plain(key: str | int) -> str:
    """Drops case and separators, so that gpu-worker and gpuWorker are the same."""
    return re.sub("[-_]", "", str(key).lower())
