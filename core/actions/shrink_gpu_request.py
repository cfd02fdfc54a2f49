"""Ask for only the GPUs that a workload's pods use."""

from collections.abc import Sequence

from core.actions.action import Action
from core.model.cluster import Category, Workload
from core.model.findings import Finding, Kind, Subject, Survey
from core.model.proposals import Advice
from core.model.words import count


class ShrinkGpuRequest(Action):
    name = "shrink_gpu_request"
    purpose = "an oversized workload"

    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is Kind.OVERSIZED

    def refusal(self, target: Subject, survey: Survey) -> str | None:
        workload, needed = (survey.inventory.workloads[target.key], survey.usage[target.key].gpus_needed_per_pod)
        if workload.category is Category.BATCH:
            return "a running job's GPU count cannot change"
        if not all(pod.exact for pod in workload.pods):
            return "DCGM does not say which GPUs each pod uses"
        if all(pod.units == 1 for pod in workload.pods):
            return "the spare GPUs are whole replicas, which may be standbys"
        if not 0 < needed < min(pod.units for pod in workload.pods):
            return "in some pod every GPU has worked or holds memory"
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        needed = survey.usage[target.key].gpus_needed_per_pod
        return Advice(
            title=f"Shrink {target.name} to {count(needed, 'GPU')} a pod",
            how=f"Set its GPU request and limit to {needed}, and any argument that repeats the count.",
            risks=("Its pods restart.",),
            sizes={"gpus": needed},
        )
