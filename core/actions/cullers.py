"""The two notebook cullers as a repository has them. Each edit only ever tightens."""

from collections.abc import Iterator

from core.actions.changes import Caution, Change, DeclinedError, Definition, Set, Sources, Wanted, plain_number
from core.model.base import HOUR
from core.model.cluster.inventory import Origin, Workload
from core.model.trees import Keys, dig, flag_at, list_at, text_at
from core.model.words import duration

# Where the JupyterHub chart's values sit: on their own, or under charts that wrap it.
WRAPPERS = ((), ("jupyterhub",), ("basehub", "jupyterhub"), ("daskhub", "jupyterhub"), ("binderhub", "jupyterhub"))
HUB_KEYS = ("singleuser", "cull")
# What a hub is called when its pods do not show their release.
UNNAMED = "jupyterhub"
CHART_DEFAULT_SECONDS = 3600
# `timeout: 0` drops the flag, which leaves the culler's own default.
CULLER_DEFAULT_SECONDS = 600
OPEN_TAB = Caution("An open browser tab keeps a notebook alive.")

ENABLE, IDLE_TIME = "ENABLE_CULLING", "CULL_IDLE_TIME"
KUBEFLOW_DEFAULT_MINUTES = 1440


def tighten_hub(
    sources: Sources, hub: Workload, others: dict[str, Origin], seconds: int, quiet: float
) -> Iterator[Change]:
    """`hub` is any of its notebooks, and `quiet` how many hours the idle ones have been so, at least."""
    values = _values_of(hub, others, sources)
    cull = dig(values.content, "cull")
    if not values.name and not any(str(name) in values.path for name in (hub.namespace, f"/{hub.hub}/")):
        yield Caution(
            f"Nothing but their being the only ones shows that these values are for the hub in {hub.namespace}."
        )
    if not text_at(cull, "timeout") and any("cannot read" in caution for caution in values.cautions):
        raise DeclinedError(f"some of the values in {values.path} come from elsewhere, so its timeout is not known")
    timeout = plain_number(text_at(cull, "timeout") or str(CHART_DEFAULT_SECONDS), "cull.timeout", values)
    if flag_at(cull, "enabled") is False:
        if flag_at(cull, "users") or text_at(cull, "maxAge") not in ("", "0"):
            raise DeclinedError(
                f"in {values.path}, switching the culler on would also act on cull.users or cull.maxAge"
            )
        yield from (Set(values, ("cull", "enabled"), True), Set(values, ("cull", "timeout"), seconds))
        yield OPEN_TAB
        return
    current = timeout or CULLER_DEFAULT_SECONDS
    if current <= seconds:
        raise DeclinedError(
            f"with {values.path}, the hub already culls after {duration(current / HOUR)}, and no shorter time is safe. "
            "If these have been quiet for longer, open browser tabs are what keeps them alive"
        )
    yield Set(values, ("cull", "timeout"), seconds)
    if flag_at(cull, "users"):
        yield Caution("cull.users is on, so the hub will also delete its record of a user after this time.")
    if quiet * HOUR > current:
        yield Caution(
            f"These have outlasted the present timeout of {duration(current / HOUR)}, so open browser tabs or CPU work "
            "keep them alive, and this will probably free nothing."
        )
    else:
        yield OPEN_TAB


def _values_of(hub: Workload, others: dict[str, Origin], sources: Sources) -> Definition:
    what = f"set of Helm values for the hub in {hub.namespace}"
    wanted = Wanted(what, f"{hub.namespace}/{hub.hub}", hub.namespace, hub.origin, others)
    hubs = [inner for values in sources.values(*HUB_KEYS) if (inner := _hub_in(values))]
    named = [one for one in hubs if one.name == hub.hub and one.namespace == hub.namespace]
    return sources.only(named or [one for one in hubs if not one.name or hub.hub in (one.name, UNNAMED)], wanted)


def _hub_in(values: Definition) -> Definition | None:
    wrapped = (values.at(*wrapper) for wrapper in WRAPPERS)
    found = next((one for one in wrapped if any(dig(one.content, key) is not None for key in HUB_KEYS)), None)
    return found or (values if values.chart and values.chart.names[:1] == ("jupyterhub",) else None)


def tighten_kubeflow(sources: Sources, minutes: int) -> Iterator[Change]:
    places = [
        *((one, ("data", ENABLE), ("data", IDLE_TIME)) for one in sources.objects("ConfigMap") if _is_cullers(one)),
        *(place for one in sources.objects("Deployment") for place in _in_environment(one)),
    ]
    wanted = Wanted("settings for Kubeflow's notebook controller", "notebook-controller")
    source = sources.only([place[0] for place in places], wanted)
    enable, idle_time = next((enable, idle_time) for one, enable, idle_time in places if one is source)
    current = plain_number(text_at(source.content, *idle_time) or str(KUBEFLOW_DEFAULT_MINUTES), IDLE_TIME, source)
    if text_at(source.content, *enable) == "true" and current <= minutes:
        raise DeclinedError(
            f"with {source.path}, Kubeflow already culls after {duration(current / 60)}, and no shorter time is "
            "safe. If these have been quiet for longer, a kernel that is not idle is what keeps them alive"
        )
    yield from (Set(source, enable, "true"), Set(source, idle_time, str(minutes)))


def _is_cullers(config_map: Definition) -> bool:
    return dig(config_map.content, "data", ENABLE) is not None


def _in_environment(deployment: Definition) -> Iterator[tuple[Definition, Keys, Keys]]:
    containers: Keys = ("spec", "template", "spec", "containers")
    for n, container in enumerate(list_at(deployment.content, *containers)):
        variables = enumerate(list_at(container, "env"))
        at = {text_at(one, "name"): (*containers, n, "env", k, "value") for k, one in variables if dig(one, "value")}
        if ENABLE in at and IDLE_TIME in at:
            yield deployment, at[ENABLE], at[IDLE_TIME]
