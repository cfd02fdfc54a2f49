"""Scale a forgotten service to zero."""

from collections.abc import Mapping, Sequence
from typing import Any

from core.actions.action import Action, DeclinedError, FieldChanges
from core.model.cluster import Category, Workload
from core.model.findings import Finding, Kind, Subject, Survey
from core.model.proposals import Advice, Remedy
from core.model.words import duration

# Longer than a weekend.
QUIET_HOURS = 72
QUIET_HOURS_IF_WOKEN = 4


class ScaleToZero(Action):
    name = "scale_to_zero"
    purpose = "an idle service"
    edits_files = True

    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is Kind.IDLE and workload is not None and workload.category is Category.SERVICE

    def refusal(self, target: Subject, survey: Survey) -> str | None:
        workload, quiet = survey.inventory.workloads[target.key], survey.usage[target.key].quiet_hours
        needed = QUIET_HOURS_IF_WOKEN if workload.wakes_on_request else QUIET_HOURS
        if workload.scale_blocker:
            return workload.scale_blocker
        if quiet < needed:
            return f"it has been quiet for {duration(quiet)} of the {duration(needed)} that make it safe"
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        workload = survey.inventory.workloads[target.key]
        if workload.wakes_on_request:
            how, waking = "Set `spec.predictor.minReplicas: 0` on the InferenceService.", "A request wakes it."
        else:
            how, waking = f"Set `spec.replicas: 0` on the {workload.kind}.", "Nothing wakes it but a revert."
            if workload.kind == "InferenceService":
                how = 'Annotate the InferenceService with `serving.kserve.io/stop: "true"`.'
            elif workload.scaled_by_keda:
                how = 'Annotate its ScaledObject with `autoscaling.keda.sh/paused-replicas: "0"`.'
        return Advice(
            title=f"Scale {target.name} to zero",
            how=how,
            risks=(f"Any CPU-only traffic and local data go too. {waking}",),
        )

    def changes(self, remedy: Remedy, source: Mapping[str, Any], survey: Survey) -> FieldChanges:
        if survey.inventory.workloads[remedy.target.key].scaled_by_keda:
            raise DeclinedError("KEDA would undo a change to its replicas")
        spec = source.get("spec")
        replicas = str(spec.get("replicas", "1")) if isinstance(spec, dict) else ""
        if not replicas.isdecimal():
            raise DeclinedError("its spec.replicas is not a plain number")
        if int(replicas) == 0:
            raise DeclinedError("it already says replicas: 0, so the cluster is not following that file")
        return {("spec", "replicas"): "0"}
