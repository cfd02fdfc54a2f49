"""Which part of a release's values is about one workload. Charts differ, so this goes by names."""

import re
from collections.abc import Iterator
from typing import Any

from core.actions.changes import Chart, Definition
from core.model.cluster import Workload
from core.model.trees import Keys, text_at, walk

# Keys that charts put between the top and their main workload's settings.
GENERIC = {"controllers", "controller", "main", "deployment", "statefulset", "workload", "app"}


def component_of(workload: Workload, values: Definition) -> str | None:
    """What a workload's name adds to its release's: nothing for the main one, or None if it is not of that release."""
    content, charts = values.content, values.chart.names if values.chart else ()
    overrides = [str(value) for keys, value in walk(content) if keys[-1] == "fullnameOverride" and len(keys) < 3]
    if not values.name or workload.name in overrides:
        return ""
    mains = [*charts[:1], text_at(content, "nameOverride")]
    if workload.name in (values.name, *(f"{values.name}-{main}" for main in mains)):
        return ""
    prefixes = [*(f"{values.name}-{main}-" for main in mains), f"{values.name}-", *(f"{name}-" for name in overrides)]
    rest = next((workload.name.removeprefix(p) for p in prefixes if workload.name.startswith(p)), None)
    is_key = rest and any(_plain(keys[-1]) == _plain(rest) for keys, _ in walk(content) if len(keys) < 4)
    return rest if is_key else None


def own_settings(workload: Workload, values: Definition, *names: str) -> Iterator[tuple[Keys, Any]]:
    """Each of these keys that is set for this workload, and not for another part of the chart."""
    component = _plain(component_of(workload, values) or "")
    charts, templates = values.chart or Chart()
    only_key = list(values.content) if len(values.content) == 1 else []
    # Of several wrapped charts, none can be taken for the main one.
    wrappers = [*charts[:1], *(charts[1:] if len(charts) == 2 and not templates else ()), *only_key]
    allowed = {*GENERIC, component, *map(_plain, [workload.name, values.name, *wrappers])}
    for keys, value in walk(values.content):
        path = set(map(_plain, keys[:-1]))
        if keys[-1] in names and path <= allowed and (not component or component in path):
            yield keys, value


def _plain(key: str | int) -> str:
    """So that gpu-worker is gpuWorker."""
    return re.sub("[-_]", "", str(key).lower())
