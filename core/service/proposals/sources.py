"""Checks for `doctor` where each GPU workload and pool is defined, before any of them is idle."""

import difflib
from collections.abc import Callable, Iterator
from functools import partial

from core.actions.changes import DeclinedError, Definition, NotFoundError
from core.actions.targets.cullers import NOTEBOOK_CONTROLLER, find_hub_values, find_kubeflow_settings
from core.actions.targets.gpu_operator import OPERATOR_CHART, OPERATOR_CONFIG
from core.actions.targets.pools import find_pool
from core.artifacts.definition import as_source
from core.artifacts.deployers.kustomize.overlays import shared_error
from core.artifacts.plan import attempt_edits
from core.artifacts.refusals import PlanDecline, lacks_only_a_namespace
from core.artifacts.search.choose import NotFound
from core.artifacts.search.find import Finder
from core.model.checks import Check, gap, ok, skipped
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Subject
from core.model.words import listing
from core.service.proposals.planner import MISSHAPEN_FILE_ERRORS

ADVICE_ONLY = "It would get advice, and no pull request."

Locate = Callable[[], list[str]]
"""A function that returns the files which an edit would go to, or raises DeclinedError."""


def check_sources(finder: Finder) -> Iterator[Check]:
    """Yields a check for each workload, culler and pool: the file that would be edited, or the hint that it needs."""
    inventory = finder.inventory
    searches: dict[str, Locate] = {}
    jobs = set()
    for workload in inventory.workloads.values():
        if workload.hub:
            searches[f"The hub {workload.hub_namespace}/{workload.hub}"] = partial(_hub_files, workload, finder)
        elif workload.is_kubeflow_notebook:
            searches["Kubeflow's culler"] = partial(_kubeflow_files, finder)
        elif workload.kind != "Pod":  # a pod with no controller is in no repository
            subject = f"{workload.kind} {workload.label}"
            searches[subject] = partial(_workload_files, workload, finder)
            if workload.category is WorkloadClass.BATCH:
                jobs.add(subject)
    for pool in sorted({node.pool for node in inventory.nodes.values()}):
        searches[f"The pool {pool}"] = partial(_pool_files, pool, finder)
    for subject, locate in searches.items():
        yield _check(subject, locate, finder, is_job=subject in jobs)
    yield from _check_keys(finder)


def _check_keys(finder: Finder) -> Iterator[Check]:
    """Yields a gap for each key of the `sources` setting that names nothing in the cluster, but nearly does."""
    keys = {OPERATOR_CHART, OPERATOR_CONFIG, NOTEBOOK_CONTROLLER}
    keys.update(node.pool for node in finder.inventory.nodes.values())
    for workload in finder.inventory.workloads.values():
        keys.update([workload.label, f"{workload.namespace}/*"])
        if workload.hub:
            namespace = workload.hub_namespace or workload.namespace
            keys.update([f"{namespace}/{workload.hub}", f"{namespace}/*"])

    unset = sorted(keys - finder.pointers.keys())
    for key, path in finder.pointers.items():
        if key in keys:
            continue
        # Its workload may only be scaled to zero for now, so this is no failure.
        seen = f"The sources setting names {key}, which holds no GPU now"
        if nearest := difflib.get_close_matches(key, unset, 1):
            yield gap(seen, "If that is a typo, it has no effect.", "If so, write", f"sources:\n  {nearest[0]}: {path}")
        else:
            yield skipped(seen)


def _check(subject: str, locate: Locate, finder: Finder, is_job: bool) -> Check:
    try:
        return ok(f"{subject}: {listing(locate())}")
    except NotFoundError as error:
        # Most jobs are submitted by hand, so one that is in no file is nothing to mend.
        may_be_helms = error.search.namespace and not is_job
        can_be_mended = error.likeliest or may_be_helms or error.reason.kind is NotFound.NOWHERE_READABLE
        if not error.search.takes_hints or not can_be_mended:
            return skipped(f"{subject} would get advice only: {error.reason}")
        where, mend = _mend_for(error, finder)
        return gap(f"{subject}: {error.reason}", ADVICE_ONLY, where, mend)
    except DeclinedError as error:
        return skipped(f"{subject} would get no edit: {error.reason}")
    except MISSHAPEN_FILE_ERRORS:
        return skipped(f"{subject} would get no edit: {PlanDecline.CANNOT_FOLLOW}")


def _mend_for(error: NotFoundError, finder: Finder) -> tuple[str, str]:
    """Returns what to do about a source that was not found, and the lines that go with it."""
    if error.reason.kind is NotFound.NOWHERE_READABLE:
        problems = {path: why for one in finder.repositories for path, why in one.index.skipped.items()}
        return "Mend this", "\n".join(f"{path}: {problems[path]}" for path in error.reason.facts["unreadable"])
    if lacks_only_a_namespace(error):
        return "If that file is its own, add to its metadata", f"namespace: {error.search.namespace}"
    entry = f"sources:\n  {error.search.name}:"
    if len(error.likeliest) == 1:
        return "If that is its source, add to the settings", f"{entry} {error.likeliest[0]}"
    if error.likeliest:
        return "Add to the settings, with the right path", f"{entry} PATH"
    return "If a file of Helm values is its source, add to the settings", f"{entry} PATH"


def _workload_files(workload: Workload, finder: Finder) -> list[str]:
    """Returns the files in which a service would be scaled to zero, or another workload's own."""
    if workload.category is not WorkloadClass.SERVICE:
        return [_own_file(finder.workload(workload))]
    target = Subject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind)
    remedy = Remedy(
        action="scale_to_zero", target=target, teams=(), node_pool=None, findings=(), advice=Advice(title="", how="")
    )
    return attempt_edits(remedy, finder).proposal.paths


def _hub_files(notebook: Workload, finder: Finder) -> list[str]:
    return [_own_file(find_hub_values(notebook, {}, finder), "cull", "timeout")]


def _kubeflow_files(finder: Finder) -> list[str]:
    settings = find_kubeflow_settings(finder)
    return [_own_file(settings.source, *settings.idle_time)]


def _pool_files(name: str, finder: Finder) -> list[str]:
    pool = find_pool(finder.inventory.nodes_in(name), finder, finder.inventory)
    return [_own_file(pool.source, *pool.size)]


def _own_file(definition: Definition, *keys: str | int) -> str:
    """Returns the file in which a field would be set: where it is written, or else this environment's overlay."""
    source = as_source(definition)
    spot = source.value.own_spot(source.keys + keys)
    if spot:
        return spot.path
    for stage in source.stages:
        if stage.own:
            return stage.step.path
    raise shared_error(source, source.keys + keys)
