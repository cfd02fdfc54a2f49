"""Put waiting batch work behind a Kueue queue. It orders the wait, and claims no saving."""

from collections.abc import Sequence

from core.actions.action import Action
from core.model.cluster import Category, Workload
from core.model.findings import Finding, Kind, Subject, Survey
from core.model.proposals import Advice, Remedy
from core.model.words import count


class MoveBehindKueueQueue(Action):
    name = "move_behind_kueue_queue"
    purpose = "waiting batch work that is in no queue"

    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        return (
            finding.kind is Kind.PENDING
            and workload is not None
            and workload.category is Category.BATCH
            and workload.queue is None
        )

    def target(self, finding: Finding, survey: Survey) -> Subject:
        return Subject(namespace=finding.namespace, name="gpu", object_kind="LocalQueue")

    def refusal(self, target: Subject, survey: Survey) -> str | None:
        return None if survey.inventory.has_kueue else "Kueue is not installed"

    def stake(self, remedy: Remedy) -> float:
        return sum(_waited(finding) * finding.price.usd_per_gpu_hour for finding in remedy.findings)

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        waited = count(round(sum(map(_waited, findings))), "GPU-hour")
        return Advice(
            title=f"Queue the GPU jobs in {target.namespace}, which have waited {waited}",
            how="Give the namespace a LocalQueue with quota, then label the jobs `kueue.x-k8s.io/queue-name`.",
            risks=("A job labelled for a queue that is missing, or has no quota, stays suspended for good.",),
        )


def _waited(finding: Finding) -> float:
    return finding.gpus * (finding.evidence.hours or 0)
