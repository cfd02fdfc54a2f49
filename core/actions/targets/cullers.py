"""Finds and edits the notebook cullers of JupyterHub and Kubeflow. An edit only ever shortens a timeout."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from core.actions.changes import (
    Caution,
    Change,
    DeclinedError,
    Definition,
    DefinitionFinder,
    Search,
    SetField,
    plain_number,
)
from core.model.base import HOUR
from core.model.cluster.inventory import Origin, Workload
from core.model.reasons import Wording
from core.model.trees import Keys, dig, flag_at, list_at, mapping_at, text_at

# Where the JupyterHub chart's values sit: on their own, or under charts that wrap it.
WRAPPERS = ((), ("jupyterhub",), ("basehub", "jupyterhub"), ("daskhub", "jupyterhub"), ("binderhub", "jupyterhub"))
HUB_KEYS = ("singleuser", "cull")
# What a hub is called when its pods do not show their release.
UNNAMED_HUB = "jupyterhub"
CHART_DEFAULT_SECONDS = 3600
# `timeout: 0` drops the flag, which leaves the culler's own default.
CULLER_DEFAULT_SECONDS = 600
# A service's name that has both words, such as gpu-culler. gpuwaste's own is not under `hub.services`.
GPU_CULLER_NAME = re.compile(r"(?=.*gpu)(?=.*cull)", re.IGNORECASE)
TIMEOUT_FLAG = "--timeout"

NOTEBOOK_CONTROLLER = "notebook-controller"
ENABLE_CULLING = "ENABLE_CULLING"
CULL_IDLE_TIME = "CULL_IDLE_TIME"
KUBEFLOW_DEFAULT_MINUTES = 1440

ASK_THE_OWNERS = "Ask the owners to stop them."
KEPT_ALIVE = "Stop idle notebooks that have outlasted their culler"


class CullDecline(Wording):
    TIMEOUT_UNKNOWN = "some of the values in {path} come from elsewhere, so its timeout is not known"
    WOULD_DO_MORE = "in {path}, switching the culler on would also act on cull.users or cull.maxAge"
    HUB_IS_TIGHT = (
        "with {path}, the hub already culls after {hours:duration}, and no shorter time is safe. "
        "If these have been quiet for longer, open browser tabs are what keeps them alive"
    )
    KUBEFLOW_IS_TIGHT = (
        "with {path}, Kubeflow already culls after {hours:duration}, and no shorter time is "
        "safe. If these have been quiet for longer, a kernel that is not idle is what keeps them alive"
    )
    NO_ADDRESS = "culler_url is no longer set, so the hub's culler could not reach gpuwaste"
    NOTEBOOKS_V2 = "Kubeflow Notebooks v2 is culled by each WorkspaceKind's activityRules"


class CullCaution(Wording):
    NEEDS_RESTART = (
        "The controller reads this ConfigMap only when it starts, so someone must restart it after the merge."
    )
    OPEN_TAB = "An open browser tab keeps a notebook alive."
    DELETES_USERS = "cull.users is on, so the hub will also delete its record of a user after this time."
    ITS_OWN_GPU_CULLER = (
        "Here it is the hub's own {name} that is tightened, which by its name leaves CPU notebooks alone. "
        "Check that its --timeout is in seconds."
    )
    SHARED_GPU_CULLER = (
        "To spare CPU notebooks, set the hub's own {name} to {seconds} in {path} instead. "
        "gpuwaste does not, since other environments share that file."
    )
    OUTLASTED = (
        "These have outlasted the present timeout of {hours:duration}, so open browser tabs or CPU work "
        "keep them alive, and this will probably free nothing."
    )


class OwnGpuCuller(NamedTuple):
    """A service of the hub's own that culls GPU notebooks, and where its command has its timeout."""

    name: str
    keys: Keys
    prefix: str
    """What stands before the number in that argument."""
    seconds: int


def own_gpu_culler(values: Definition) -> OwnGpuCuller | None:
    """Returns the hub's own GPU culler, if it has just one with a plain `--timeout`."""
    found = []
    for name in filter(GPU_CULLER_NAME.match, mapping_at(values.content, "hub", "services")):
        keys: Keys = ("hub", "services", name, "command")
        command = list(map(str, list_at(values.content, *keys)))
        for position, argument in enumerate(command):
            prefix = "" if position and command[position - 1] == TIMEOUT_FLAG else f"{TIMEOUT_FLAG}="
            if argument.startswith(prefix) and argument.removeprefix(prefix).isdecimal():
                found.append(OwnGpuCuller(name, (*keys, position), prefix, int(argument.removeprefix(prefix))))
    return found[0] if len(found) == 1 else None


def tighten_hub(values: Definition, seconds: int, quiet_hours: float) -> Iterator[Change]:
    """Yields the changes that make a JupyterHub cull after `seconds`, with its own GPU culler if it has one.

    `quiet_hours` is how long all the idle notebooks have been quiet.
    """
    own = own_gpu_culler(values)
    if own:
        _require_longer(values, own.keys, own.seconds, seconds)
    # Helm cannot override one item of a list, so a command that other environments share is only pointed to.
    if own and values.has_own_place(*own.keys):
        yield SetField(values, own.keys, f"{own.prefix}{seconds}")
        yield Caution(CullCaution.ITS_OWN_GPU_CULLER, name=own.name)
        yield _what_keeps_them_alive(own.seconds, quiet_hours)
        return
    if own:
        yield Caution(CullCaution.SHARED_GPU_CULLER, name=own.name, path=values.place_of(*own.keys), seconds=seconds)
    cull = dig(values.content, "cull")
    if not text_at(cull, "timeout") and values.unread_layers:
        raise DeclinedError(CullDecline.TIMEOUT_UNKNOWN, path=values.path)
    timeout = plain_number(text_at(cull, "timeout") or str(CHART_DEFAULT_SECONDS), "cull.timeout", values)
    if flag_at(cull, "enabled") is False:
        yield from _switch_on(values, seconds)
    else:
        yield from _shorten(values, timeout or CULLER_DEFAULT_SECONDS, seconds, quiet_hours)


def _switch_on(values: Definition, seconds: int) -> Iterator[Change]:
    cull = dig(values.content, "cull")
    if flag_at(cull, "users") or text_at(cull, "maxAge") not in ("", "0"):
        raise DeclinedError(CullDecline.WOULD_DO_MORE, path=values.place_of("cull")).advising(ASK_THE_OWNERS)
    yield SetField(values, ("cull", "enabled"), True)
    yield SetField(values, ("cull", "timeout"), seconds)
    yield Caution(CullCaution.OPEN_TAB)


def _shorten(values: Definition, present_seconds: int, seconds: int, quiet_hours: float) -> Iterator[Change]:
    _require_longer(values, ("cull", "timeout"), present_seconds, seconds)
    yield SetField(values, ("cull", "timeout"), seconds)
    if flag_at(values.content, "cull", "users"):
        yield Caution(CullCaution.DELETES_USERS)
    yield _what_keeps_them_alive(present_seconds, quiet_hours)


def _require_longer(values: Definition, keys: Keys, present_seconds: int, seconds: int) -> None:
    if present_seconds <= seconds:
        raise DeclinedError(
            CullDecline.HUB_IS_TIGHT, path=values.place_of(*keys), hours=present_seconds / HOUR
        ).advising(ASK_THE_OWNERS, KEPT_ALIVE)


def _what_keeps_them_alive(present_seconds: int, quiet_hours: float) -> Caution:
    if quiet_hours * HOUR > present_seconds:
        return Caution(CullCaution.OUTLASTED, hours=present_seconds / HOUR)
    return Caution(CullCaution.OPEN_TAB)


def find_hub_values(notebook: Workload, other_hubs: dict[str, Origin], finder: DefinitionFinder) -> Definition:
    """Returns the JupyterHub chart's part of the values of the hub that spawned a notebook."""
    namespace = notebook.hub_namespace or notebook.namespace
    hubs = list(filter(None, map(_hub_part_of, finder.values(*HUB_KEYS))))
    candidates = [hub for hub in hubs if hub.name == notebook.hub and hub.namespace == namespace]
    if not candidates:
        candidates = [hub for hub in hubs if not hub.name or notebook.hub in (hub.name, UNNAMED_HUB)]
    search = Search(
        what=f"set of Helm values for the hub in {namespace}",
        name=f"{namespace}/{notebook.hub}",
        namespace=namespace,
        origin=notebook.origin,
        namesakes=other_hubs,
    )
    return finder.only(candidates, search)


def is_wrapped(values: Definition) -> bool:
    """Whether a hub's values may go through another chart, whose own values cannot be read."""
    chart = values.chart
    if not chart or any(len(wrapper) > 1 and wrapper[0] in chart.names[1:] for wrapper in WRAPPERS):
        return True
    return not chart.folder and chart.names[:1] != ("jupyterhub",)


def _hub_part_of(values: Definition) -> Definition | None:
    """Returns the part of some values that the JupyterHub chart gets, or None if they are for no hub."""
    for wrapper in WRAPPERS:
        part = values.at(*wrapper)
        if any(dig(part.content, key) is not None for key in HUB_KEYS):
            return part
    is_the_chart = values.chart and values.chart.names[:1] == ("jupyterhub",)
    return values if is_the_chart else None


class KubeflowSettings(NamedTuple):
    """Where an object has the two settings of Kubeflow's culler."""

    source: Definition
    enable: Keys
    idle_time: Keys


def find_kubeflow_settings(finder: DefinitionFinder) -> KubeflowSettings:
    candidates = []
    for config_map in finder.objects("ConfigMap"):
        if dig(config_map.content, "data", ENABLE_CULLING) is not None:
            candidates.append(KubeflowSettings(config_map, ("data", ENABLE_CULLING), ("data", CULL_IDLE_TIME)))
    for deployment in finder.objects("Deployment"):
        candidates += _settings_in_variables(deployment)

    search = Search("settings for Kubeflow's notebook controller", NOTEBOOK_CONTROLLER)
    source = finder.only([candidate.source for candidate in candidates], search)
    settings = next(candidate for candidate in candidates if candidate.source.content is source.content)
    return settings._replace(source=source)


def tighten_kubeflow(finder: DefinitionFinder, minutes: int) -> Iterator[Change]:
    """Yields the changes that make Kubeflow's notebook controller cull after `minutes`."""
    settings = find_kubeflow_settings(finder)
    source = settings.source

    written = text_at(source.content, *settings.idle_time) or str(KUBEFLOW_DEFAULT_MINUTES)
    present_minutes = plain_number(written, CULL_IDLE_TIME, source)
    if text_at(source.content, *settings.enable) == "true" and present_minutes <= minutes:
        raise DeclinedError(
            CullDecline.KUBEFLOW_IS_TIGHT, path=source.place_of(*settings.idle_time), hours=present_minutes / 60
        ).advising(ASK_THE_OWNERS, KEPT_ALIVE)
    yield SetField(source, settings.enable, "true")
    yield SetField(source, settings.idle_time, str(minutes))
    if text_at(source.content, "kind") == "ConfigMap" and not source.is_generated:
        yield Caution(CullCaution.NEEDS_RESTART)


def _settings_in_variables(deployment: Definition) -> Iterator[KubeflowSettings]:
    """Yields the culler's settings from each container that has both as plain environment variables."""
    containers: Keys = ("spec", "template", "spec", "containers")
    for container_position, container in enumerate(list_at(deployment.content, *containers)):
        keys_by_name = {}
        for position, variable in enumerate(list_at(container, "env")):
            if dig(variable, "value"):
                keys_by_name[text_at(variable, "name")] = (*containers, container_position, "env", position, "value")
        if ENABLE_CULLING in keys_by_name and CULL_IDLE_TIME in keys_by_name:
            yield KubeflowSettings(deployment, keys_by_name[ENABLE_CULLING], keys_by_name[CULL_IDLE_TIME])
