"""Which part of a release's values is about one workload. Charts differ, so this goes by names."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from core.actions.changes import Chart, Definition
from core.model.cluster.inventory import Workload
from core.model.trees import Keys, text_at, walk

REPLICA_KEYS = {"replicas", "replicaCount"}
# Keys that charts put between the top and their main workload's settings.
GENERIC = {"controllers", "controller", "main", "deployment", "statefulset", "workload", "app"}


def component_of(workload: Workload, values: Definition) -> str | None:
    """What a workload's name adds to its release's: nothing for the main one, or None if it is not of that release."""
    content, charts = values.content, values.chart.names if values.chart else ()
    overrides = [str(value) for keys, value in walk(content) if keys[-1] == "fullnameOverride" and len(keys) < 3]
    # A file that no release names is taken for the workload's own release, or for the one that its folder spells.
    release = values.name or workload.origin.release or posixpath.basename(posixpath.dirname(values.path))
    mains = [*charts[:1], text_at(content, "nameOverride")]
    if workload.name in (*overrides, release, *(f"{release}-{main}" for main in mains)):
        return ""
    prefixes = [*(f"{release}-{main}-" for main in mains), f"{release}-", *(f"{name}-" for name in overrides)]
    rest = next((workload.name.removeprefix(p) for p in prefixes if workload.name.startswith(p)), "")
    if rest and any(_plain(keys[-1]) == _plain(rest) for keys, _ in walk(content) if len(keys) < 4):
        return rest
    # Some charts make a workload of each item in a list, as vLLM's production stack does of each model.
    items = [name for name in _items(content).values() if f"{rest}-".startswith(f"{name}-")]
    return max(items, key=len, default=None if values.name else "")


def _items(content: Any) -> dict[Keys, str]:
    items = ((keys, item) for keys, item in walk(content) if isinstance(keys[-1], int) and isinstance(item, dict))
    return {keys: name for keys, item in items if (name := text_at(item, "name")) and item.keys() & REPLICA_KEYS}


def own_settings(workload: Workload, values: Definition, *names: str) -> Iterator[tuple[Keys, Any]]:
    """Each of these keys that is set for this workload, and not for another part of the chart."""
    component = _plain(component_of(workload, values) or "")
    charts, templates, _ = values.chart or Chart()
    items = [keys for keys, name in _items(values.content).items() if _plain(name) == component]
    only_key = list(values.content) if len(values.content) == 1 else []
    # Of several wrapped charts, none can be taken for the main one.
    wrappers = [*charts[:1], *(charts[1:] if len(charts) == 2 and not templates else ()), *only_key]
    allowed = {*GENERIC, component, *map(_plain, [workload.name, values.name, *wrappers])}
    for keys, value in walk(values.content):
        path = set(map(_plain, keys[:-1]))
        is_own = keys[:-1] in items if items else path <= allowed and (not component or component in path)
        if keys[-1] in names and is_own:
            yield keys, value


def _plain(key: str | int) -> str:
    """So that gpu-worker is gpuWorker."""
    return re.sub("[-_]", "", str(key).lower())
