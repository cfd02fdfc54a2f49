"""Puts waiting batch work behind a Kueue queue. That puts the waiting in order, and claims no saving."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from core.actions.action import Action
from core.actions.changes import AddFile, Caution, Change, DeclinedError, Definition, DefinitionFinder, SetField
from core.actions.targets.gpus import gpu_resource_of
from core.actions.targets.queues import LATEST_KUEUE_API, QueueDecline, QueueDemand, Queues
from core.model.cluster.inventory import Inventory, Kueue, Workload
from core.model.cluster.kinds import WorkloadClass, WorkloadKind
from core.model.cluster.scheduling import CPU, MEMORY
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import dig, flag_at, mapping_at, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
KUEUE_KINDS = ("ResourceFlavor", "ClusterQueue", "LocalQueue")
MOST_LEFT_OUT_NAMED = 3
COMMENT = """\
A queue for this namespace's GPU jobs. The GPU quota is the team's to negotiate:
it starts at the measured peak, so that nothing that runs today is blocked.
The other quotas are not meant to be reached."""


class QueueRefusal(Wording):
    NO_KUEUE = "Kueue is not installed"


class QueueCaution(Wording):
    FREES_NOTHING = "They have waited {gpu_hours:count GPU-hour}. A queue puts the waiting in order, and frees no GPU."
    QUOTA = (
        "The quota of {gpus:count GPU} is the namespace's measured peak, or its largest job if "
        "that is more, and is the team's to negotiate. Jobs on borrowed GPUs can be preempted."
    )
    RECREATE = "A job that exists cannot take the label, so delete it and let it be made again."
    INTEGRATION = "Kueue ignores a {kind} unless its integrations.frameworks has {integration}."
    LEFT_OUT = "{name} is left out: {reason}."


class _JobSource(NamedTuple):
    """A job that can be labelled for a queue."""

    source: Definition
    kind: WorkloadKind


class MoveBehindKueueQueue(Action):
    purpose = "waiting batch work that is in no queue"
    frees_gpus = False

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.PENDING and workload is not None and workload.waits_unqueued

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return Subject(namespace=finding.namespace, name="gpu", object_kind="LocalQueue")

    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        return None if scan_result.inventory.kueue else Reason(QueueRefusal.NO_KUEUE)

    def stake(self, remedy: Remedy) -> float:
        return sum(_gpu_hours_waited(finding) * finding.price.usd_per_gpu_hour for finding in remedy.findings)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        workloads = scan_result.inventory.workloads
        held_now = sum(pod.units for one in workloads.values() if one.namespace == target.namespace for pod in one.pods)
        past_peak = scan_result.peak_requests.get(target.namespace or "", 0)
        largest_job = max(_units_needed(workloads[finding.key]) for finding in findings)
        waited = round(sum(_gpu_hours_waited(finding) for finding in findings))
        return Advice(
            title=f"Queue the GPU jobs in {target.namespace}",
            how=f"Give the namespace a LocalQueue with quota, then label the jobs `{QUEUE_LABEL}`.",
            risks=(Reason(QueueCaution.FREES_NOTHING, gpu_hours=waited),),
            sizes={"quota": math.ceil(max(past_peak, held_now, largest_job)), "job": largest_job},
            what=f"This puts {count(len(findings), 'GPU job')} in {target.namespace} behind a Kueue queue, where "
            "there was none. They now wait as Pending pods in no order, and Kueue would admit each whole and in turn.",
        )

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        kueue = inventory.kueue or Kueue()
        demand = _demand(remedy, [], inventory)
        if queue := Queues(kueue.objects or ()).that_would_admit(demand):
            return [{"labels": {QUEUE_LABEL: queue}}]
        new = Queues(()).new_queue(demand, remedy.advice.sizes["quota"], LATEST_KUEUE_API)
        return [*new.objects, {"labels": {QUEUE_LABEL: new.name}}]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        jobs, left_out = _find_jobs(remedy, finder, inventory)
        kueue = inventory.kueue or Kueue()
        in_git = []
        for kind in KUEUE_KINDS:
            # Where the cluster's own queues can be seen, one that is only in some other build is not there.
            in_git += finder.built_with(jobs[0].source, kind, surely=kueue.objects is not None)
        queues = Queues([*(kueue.objects or ()), *map(_as_applied, in_git)])

        demand = _demand(remedy, [job.source for job in jobs], inventory)
        queue = queues.that_would_admit(demand)
        if not queue:
            version = text_at(in_git[0].content, "apiVersion") if in_git else kueue.version or LATEST_KUEUE_API
            quota = remedy.advice.sizes["quota"]
            queue, objects = queues.new_queue(demand, quota, version)
            yield AddFile(jobs[0].source, f"{demand.namespace}-gpu-queue.yaml", COMMENT, objects)
            yield Caution(QueueCaution.QUOTA, gpus=quota)
        for job in jobs:
            yield from _label(job, queue)
        yield from left_out[:MOST_LEFT_OUT_NAMED]


def _gpu_hours_waited(finding: Finding) -> float:
    return finding.gpus * (finding.evidence.hours or 0)


def _units_needed(job: Workload) -> int:
    """Returns the GPUs that a job needs at once, for its running and its waiting pods together."""
    waiting = sum(pending.pods * pending.units_each for pending in job.pending_pods)
    return math.ceil(sum(pod.units for pod in job.pods) + waiting)


def _find_jobs(
    remedy: Remedy, finder: DefinitionFinder, inventory: Inventory
) -> tuple[list[_JobSource], list[Caution]]:
    """Returns the jobs that can be labelled, and a caution on each of the others. Declines if none can."""
    jobs = []
    declined = {}
    resource = _gpu_resource(remedy, inventory)
    for finding in sorted(remedy.findings, key=lambda finding: finding.key):
        # The pull request stays good after a job has run, so its source is then looked for by name alone.
        workload = inventory.workloads.get(finding.key) or Workload(
            namespace=finding.namespace or "",
            name=finding.name,
            kind=finding.object_kind,
            category=WorkloadClass.BATCH,
            team="",
        )
        try:
            if finding.key in inventory.workloads:
                _require_whole_gpus(workload, resource, inventory)
            jobs.append(_find_job(workload, resource, finder))
        except DeclinedError as error:
            declined[finding.name] = error
    if not jobs:
        raise next(iter(declined.values()))
    return jobs, [Caution(QueueCaution.LEFT_OUT, name=name, reason=error.reason) for name, error in declined.items()]


def _gpu_resource(remedy: Remedy, inventory: Inventory) -> str:
    """Returns the resource that the queue rations: the one under which most of the jobs ask for whole GPUs."""
    jobs = [inventory.workloads[finding.key] for finding in remedy.findings if finding.key in inventory.workloads]
    resources = sorted(filter(_is_whole_gpus, (gpu_resource_of(job, inventory) for job in jobs)))
    return max(resources, key=resources.count, default=inventory.usual_gpu_resource)


def _is_whole_gpus(resource: str) -> bool:
    """Whether a resource stands for whole GPUs. Every vendor names those VENDOR/gpu, and parts of one otherwise."""
    return resource.endswith("/gpu")


def _require_whole_gpus(job: Workload, queued: str, inventory: Inventory) -> None:
    """Declines if a job's pods ask for other GPUs than the queue has a quota of."""
    resource = gpu_resource_of(job, inventory)
    if not _is_whole_gpus(resource):
        raise DeclinedError(QueueDecline.PART_OF_A_GPU)
    if resource != queued:
        raise DeclinedError(QueueDecline.OTHER_GPUS, resource=resource, queued=queued)


def _find_job(workload: Workload, gpu_resource: str, finder: DefinitionFinder) -> _JobSource:
    """Returns one job's manifest, or declines if Kueue would not queue it."""
    if not workload.kind_traits.queue_labels:
        raise DeclinedError(QueueDecline.KIND_NOT_QUEUED, kind=workload.kind)
    source = finder.workload(workload)
    if source.chart is not None:
        raise DeclinedError(QueueDecline.IN_A_CHART, path=source.path)
    spec = dig(source.content, "spec")
    if workload.kind == "RayJob" and (not flag_at(spec, "shutdownAfterJobFinishes") or dig(spec, "clusterSelector")):
        raise DeclinedError(QueueDecline.LASTING_RAY_JOB)
    vendor, _, _ = gpu_resource.partition("/")
    if any(name.startswith(f"{vendor}/") and name != gpu_resource for name in _resources_of(source)):
        raise DeclinedError(QueueDecline.PART_OF_A_GPU)
    return _JobSource(source, workload.kind_traits)


def _label(job: _JobSource, queue: str) -> Iterator[Change]:
    yield SetField(job.source, (*job.kind.queue_labels, QUEUE_LABEL), queue)
    if not job.kind.name.startswith("Cron"):  # a schedule's next run takes the label by itself
        yield Caution(QueueCaution.RECREATE)
    if job.kind.kueue_integration:
        yield Caution(QueueCaution.INTEGRATION, kind=job.kind.name, integration=job.kind.kueue_integration)


def _resources_of(job: Definition) -> set[str]:
    """Returns the name of every resource that any container in a job's manifest asks for."""
    places = (("resources", "requests"), ("resources", "limits"))
    return {str(keys[-1]) for keys, _ in walk(job.content) if keys[-3:-1] in places}


def _demand(remedy: Remedy, jobs: Sequence[Definition], inventory: Inventory) -> QueueDemand:
    """Gathers what a queue would have to allow, from the jobs' manifests and from their waiting pods."""
    gpu_resource = _gpu_resource(remedy, inventory)
    resources = {gpu_resource}
    node_selectors = []
    for job in jobs:
        resources |= _resources_of(job)
        node_selectors += [mapping_at(value) for keys, value in walk(job.content) if keys[-1] == "nodeSelector"]

    # A LimitRange or a training runtime can add requests that the job's own manifest does not show.
    workloads = [inventory.workloads[finding.key] for finding in remedy.findings if finding.key in inventory.workloads]
    for workload in workloads:
        for pending in workload.pending_pods:
            resources.update(name for name, amount in pending.request.amounts if amount and name in (CPU, MEMORY))

    namespace = remedy.target.namespace or ""
    labels = inventory.kueue.namespace_labels.get(namespace, {}) if inventory.kueue else {}
    return QueueDemand(
        namespace=namespace,
        namespace_labels={"kubernetes.io/metadata.name": namespace} | labels,
        gpu_resource=gpu_resource,
        gpus=remedy.advice.sizes["job"],
        resources=frozenset(resources),
        node_selectors=node_selectors,
        tolerations=[pending.request.rules.tolerations for workload in workloads for pending in workload.pending_pods],
    )


def _as_applied(definition: Definition) -> dict[str, Any]:
    """Returns an object with the name and namespace that it gets in the cluster."""
    return {**definition.content, "metadata": {"name": definition.name, "namespace": definition.namespace}}


ACTION = MoveBehindKueueQueue()
