"""Works out which part of a Helm release's values is about one workload. Charts differ, so this goes by names."""

import re
from collections.abc import Callable, Collection
from typing import Any

from core.actions.changes import Chart, Definition, DefinitionFinder
from core.model.cluster.inventory import Workload
from core.model.cluster.selectors import metric_label_name
from core.model.trees import Keys, dig, entries, mapping_at, text_at, walk

REPLICA_KEYS = ("replicas", "replicaCount")
# The keys that charts put between the top of their values and their main workload's settings.
GENERIC_KEYS = {"controllers", "controller", "main", "deployment", "statefulset", "workload", "app"}
CHART_LABEL = re.compile(r"(.+?)-v?\d+\.\d")
WORKLOAD_KIND = re.compile(r"^kind: *(Deployment|StatefulSet|DaemonSet|LeaderWorkerSet|Rollout)\b", re.MULTILINE)


def component_of(workload: Workload, values: Definition) -> str | None:
    """Returns what a workload's name adds to its release's, such as "worker" in "shop-worker".

    That is "" for the release's main workload, and None for a name that nothing in the values explains.
    """
    content = values.content
    ending = _ending_of(workload, values)
    if ending is None:
        return None
    keys = {_plain(keys[-1]) for keys, _ in walk(content) if len(keys) < 4}
    if not ending or _plain(ending) in keys:
        return ending

    # Some charts make a workload of each item in a list, as vLLM's production stack does of each model.
    items = [name for name in _listed_workloads(content).values() if f"{ending}-".startswith(f"{name}-")]
    if items:
        return max(items, key=len)
    # Where the chart's name is not known, it may still stand between the release's and the component's.
    last_word = ending.rpartition("-")[2]
    return last_word if any(dig(content, last_word, key) for key in REPLICA_KEYS) else None


def own_keys(
    workload: Workload, values: Definition, names: Collection[str], sections: Collection[str] = ()
) -> list[Keys]:
    """Returns where the values have any of some keys for this workload, and not for another part of the chart.

    They may lie in any of some `sections` of the workload's settings, such as "autoscaling".
    """
    is_its_own = own_scope(workload, values)
    named = [keys for keys, _ in walk(values.content) if keys[-1] in names]
    return [keys for keys in named if is_its_own(tuple(key for key in keys[:-1] if key not in sections))]


def own_scope(workload: Workload, values: Definition) -> Callable[[Keys], bool]:
    """Returns a test of whether the mapping at some keys holds this workload's settings, and no other's."""
    named = component_of(workload, values)
    component = _plain(named or "")
    own_items = [keys for keys, name in _listed_workloads(values.content).items() if _plain(name) == component]
    on_the_way = {*GENERIC_KEYS, component, *map(_plain, [workload.name, values.name, *_wrapping_keys(values)])}

    def is_its_own(parents: Keys) -> bool:
        if own_items:
            return parents in own_items
        words = set(map(_plain, parents))
        return words <= on_the_way and (not component or component in words)

    if named is None and not _main_workload_has_the_gpus(values, is_its_own):
        return lambda _: False
    return is_its_own


def known_keys(finder: DefinitionFinder, values: Definition, workload: Workload, column: str) -> Keys | None:
    """Returns a workload's key from the table of known charts, such as its "replicas". It need not be set yet."""
    for position, name in enumerate(_chart_names(values, workload)):
        pattern = getattr(finder.known_chart(name), column, None)
        if not pattern:
            continue
        before, star, after = (f"{name}.{pattern}" if position else pattern).partition("*")
        keys: Keys = tuple(filter(None, before.split(".")))
        if not star:
            is_the_main_workloads = column in ("replicas", "gpus")
            return None if is_the_main_workloads and _ending_of(workload, values) not in ("", name) else keys
        entry = _own_entry(dig(values.content, *keys), workload, values)
        return None if entry is None else (*keys, entry, *filter(None, after.split(".")))
    return None


def _chart_names(values: Definition, workload: Workload) -> tuple[str, ...]:
    """Returns the names of a release's chart and of those that it wraps, or else the one in Helm's label."""
    labelled = CHART_LABEL.match((workload.labels or {}).get(metric_label_name("helm.sh/chart"), ""))
    return (values.chart.names if values.chart else ()) or ((labelled[1],) if labelled else ())


def _own_entry(parent: Any, workload: Workload, values: Definition) -> str | int | None:
    """Returns the key or position of the entry that a workload is named after."""
    names = {
        key: text_at(entry, "name") if isinstance(key, int) else key
        for key, entry in entries(parent)
        if isinstance(entry, dict)
    }
    ending = _ending_of(workload, values)
    if ending == "":
        fitting = [key for key, name in names.items() if len(names) == 1 or name in ("main", workload.name)]
    else:
        fitting = [key for key, name in names.items() if name == workload.name or f"{ending}-".startswith(f"{name}-")]
    return max(fitting, key=lambda key: len(str(names[key])), default=None)


def _ending_of(workload: Workload, values: Definition) -> str | None:
    """Returns what follows the release's full name in a workload's, or None if it does not start with that."""
    content = values.content
    full_names = [str(value) for keys, value in walk(content) if keys[-1] == "fullnameOverride" and len(keys) < 3]
    # A file that no release names is taken for the workload's own release.
    release = values.name or workload.origin.release or workload.name
    chart_names = [*_chart_names(values, workload), text_at(content, "nameOverride")]
    # Of the charts that one wraps, a name only stands for the main workload if there is no other.
    if len(chart_names) > 3 or (values.chart and values.chart.wrapped and values.chart.templates):
        chart_names = [chart_names[0], chart_names[-1]]
    main_names = [*(f"{release}-{chart}" for chart in chart_names), release, *full_names]
    if workload.name in main_names:
        return ""
    return next(
        (workload.name.removeprefix(f"{name}-") for name in main_names if workload.name.startswith(f"{name}-")), None
    )


def _main_workload_has_the_gpus(values: Definition, is_main: Callable[[Keys], bool]) -> bool:
    """Whether a release's GPU workload must be its main one, whatever it is called."""
    templates = values.chart.templates if values.chart else ()
    if sum(len(WORKLOAD_KIND.findall(template)) for template in templates) == 1:
        return True
    requests = [keys[:-3] for keys, _ in walk(values.content) if len(keys) > 2 and str(keys[-1]).endswith("/gpu")]
    return bool(requests) and all(map(is_main, requests))


def _wrapping_keys(values: Definition) -> list[str]:
    """Returns the top-level keys under which the main workload's settings may lie."""
    chart = values.chart or Chart()
    keys = list(chart.names[:1])
    # A chart with no templates of its own only wraps another. Of several, none can be taken for the main one.
    if len(chart.names) == 2 and not chart.templates:
        keys.append(chart.names[1])
    if len(mapping_at(values.content)) == 1:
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


def is_listed_in(values: Definition, workload: Workload) -> bool:
    """Whether some values list an item with replicas of its own, whose name is a part of a workload's."""
    return any(f"-{name}-" in f"-{workload.name}-" for name in _listed_workloads(values.content).values())
