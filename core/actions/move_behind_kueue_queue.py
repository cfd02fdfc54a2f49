"""Put waiting batch work behind a Kueue queue. It orders the wait, and claims no saving."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions.action import Action
from core.actions.changes import GPU, Add, Caution, Change, DeclinedError, Definition, Set, Sources
from core.actions.queues import LATEST, QueueDemand, Queues
from core.model.cluster.inventory import Inventory, Kueue, Workload, WorkloadClass
from core.model.cluster.scheduling import CPU, MEMORY
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import dig, flag_at, mapping_at, text_at, walk
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count

LABEL = "kueue.x-k8s.io/queue-name"
OWN = ("metadata", "labels")
# Where each kind takes the label. Kueue queues a workflow pod by pod.
LABELS = {
    **dict.fromkeys(["Job", "JobSet", "TrainJob", "MPIJob", "RayJob"], OWN),
    **dict.fromkeys(["PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob"], OWN),
    "CronJob": ("spec", "jobTemplate", "metadata", "labels"),
    "Workflow": ("spec", "podMetadata", "labels"),
    "CronWorkflow": ("spec", "workflowSpec", "podMetadata", "labels"),
}
# What must be in Kueue's integrations.frameworks, and is not in every version's default.
INTEGRATIONS = {
    **{kind: f"kubeflow.org/{kind.lower()}" for kind in ("PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob")},
    **dict.fromkeys(["Workflow", "CronWorkflow"], "pod"),
}
KINDS = ("ResourceFlavor", "ClusterQueue", "LocalQueue")
COMMENT = """\
A queue for this namespace's GPU jobs. The GPU quota is the team's to negotiate:
it starts at the measured peak, so that nothing that runs today is blocked.
The other quotas are not meant to be reached."""


class MoveBehindKueueQueue(Action):
    purpose = "waiting batch work that is in no queue"
    frees_gpus = False

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.PENDING and workload is not None and workload.waits_unqueued

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        return Subject(namespace=finding.namespace, name="gpu", object_kind="LocalQueue")

    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        return None if scan_result.inventory.kueue else "Kueue is not installed"

    def stake(self, remedy: Remedy) -> float:
        return sum(_waited(finding) * finding.price.usd_per_gpu_hour for finding in remedy.findings)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        workloads = [w for w in scan_result.inventory.workloads.values() if w.namespace == target.namespace]
        now = sum(pod.units for workload in workloads for pod in workload.pods)
        largest = max(_size(scan_result.inventory.workloads[finding.key]) for finding in findings)
        return Advice(
            title=f"Queue the GPU jobs in {target.namespace}",
            how=f"Give the namespace a LocalQueue with quota, then label the jobs `{LABEL}`.",
            risks=(
                f"They have waited {count(round(sum(map(_waited, findings))), 'GPU-hour')}. "
                "A queue puts the waiting in order, and frees no GPU.",
            ),
            sizes={
                "quota": math.ceil(max(scan_result.peak_units.get(target.namespace or "", 0), now, largest)),
                "job": largest,
            },
        )

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        kueue = scan_result.inventory.kueue or Kueue()
        queues, demand = Queues(kueue.objects or ()), _demand(remedy, [], scan_result.inventory)
        name, objects = (
            (name, []) if (name := queues.working(demand)) else Queues(()).new(demand, _quota(remedy), LATEST)
        )
        return [*objects, {"labels": {LABEL: name}}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        jobs, left_out = _jobs(remedy, sources, scan_result)
        kueue = scan_result.inventory.kueue or Kueue()
        # Where the cluster's own queues can be seen, one that is only in some other build is not there.
        written = [one for kind in KINDS for one in sources.built_with(jobs[0], kind, kueue.objects is not None)]
        queues = Queues([*(kueue.objects or ()), *map(_as_applied, written)])
        demand = _demand(remedy, jobs, scan_result.inventory)
        if not (queue := queues.working(demand)):
            version = text_at(written[0].content, "apiVersion") if written else kueue.version or LATEST
            queue, objects = queues.new(demand, _quota(remedy), version)
            yield Add(jobs[0], f"{demand.namespace}-gpu-queue.yaml", COMMENT, objects)
            yield Caution(
                f"The quota of {count(_quota(remedy), 'GPU')} is the namespace's measured peak, or its largest job if "
                "that is more, and is the team's to negotiate. Jobs on borrowed GPUs can be preempted."
            )
        for job in jobs:
            kind = job.content["kind"]
            yield Set(job, (*LABELS[kind], LABEL), queue)
            if LABELS[kind] == OWN or kind == "Workflow":
                yield Caution("A job that exists cannot take the label, so delete it and let it be made again.")
            if kind in INTEGRATIONS:
                yield Caution(f"Kueue ignores a {kind} unless its integrations.frameworks has {INTEGRATIONS[kind]}.")
        yield from map(Caution, left_out[:3])


def _waited(finding: Finding) -> float:
    return finding.gpus * (finding.evidence.hours or 0)


def _quota(remedy: Remedy) -> int:
    return remedy.advice.sizes["quota"]


def _size(job: Workload) -> int:
    return math.ceil(sum(pod.units for pod in job.pods) + sum(w.pods * w.units_each for w in job.pending_pods))


def _jobs(remedy: Remedy, sources: Sources, scan_result: ScanResult) -> tuple[list[Definition], list[str]]:
    """Those that can be labelled, and a sentence on each of the others."""
    jobs, refusals = [], {}
    for finding in sorted(remedy.findings, key=lambda finding: finding.key):
        gone = Workload(
            namespace=finding.namespace or "",
            name=finding.name,
            kind=finding.object_kind,
            category=WorkloadClass.BATCH,
            team="",
        )
        try:
            jobs.append(_job(scan_result.inventory.workloads.get(finding.key, gone), sources))
        except DeclinedError as reason:
            refusals[finding.name] = reason
    if not jobs:
        raise next(iter(refusals.values()))
    return jobs, [f"{name} is left out: {reason}." for name, reason in refusals.items()]


def _job(workload: Workload, sources: Sources) -> Definition:
    if workload.kind not in LABELS or workload.api_group == "batch.volcano.sh":
        raise DeclinedError(f"Kueue does not queue this kind of {workload.kind}")
    job = sources.workload(workload)
    if job.chart is not None:
        raise DeclinedError(f"the values in {job.path} do not show how their chart labels a job")
    spec = dig(job.content, "spec")
    if workload.kind == "RayJob" and (not flag_at(spec, "shutdownAfterJobFinishes") or dig(spec, "clusterSelector")):
        raise DeclinedError("Kueue refuses a RayJob that has a clusterSelector, or no shutdownAfterJobFinishes")
    if any(name.startswith("nvidia.com/") and name != GPU for name in _resources(job)):
        raise DeclinedError("it asks for a part of a GPU, which a quota of whole ones would not cover")
    return job


def _resources(job: Definition) -> set[str]:
    sides = (("resources", "requests"), ("resources", "limits"))
    return {str(keys[-1]) for keys, _ in walk(job.content) if keys[-3:-1] in sides}


def _demand(remedy: Remedy, jobs: Sequence[Definition], inventory: Inventory) -> QueueDemand:
    namespace, kueue = remedy.target.namespace or "", inventory.kueue or Kueue()
    # A LimitRange or a training runtime can add requests that the job's own source does not show.
    pending_pods = (
        waiter for f in remedy.findings if (job := inventory.workloads.get(f.key)) for waiter in job.pending_pods
    )
    requested = {name for waiter in pending_pods for name, amount in waiter.request.amounts if amount} & {CPU, MEMORY}
    return QueueDemand(
        namespace=namespace,
        namespace_labels={"kubernetes.io/metadata.name": namespace} | kueue.namespace_labels.get(namespace, {}),
        gpus=remedy.advice.sizes["job"],
        resources=frozenset({GPU}.union(requested, *map(_resources, jobs))),
        node_selectors=[
            mapping_at(value) for job in jobs for keys, value in walk(job.content) if keys[-1] == "nodeSelector"
        ],
    )


def _as_applied(one: Definition) -> dict[str, Any]:
    return {**one.content, "metadata": {"name": one.name, "namespace": one.namespace}}


ACTION = MoveBehindKueueQueue()
