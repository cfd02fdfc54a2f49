"""Tighten a notebook culler. It serves everyone and is blind to the GPU, so it must outlast every GPU run."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from core.actions import cullers
from core.actions.action import Action, all_of_their_pods
from core.actions.changes import Change, DeclinedError, Sources
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Workload, WorkloadClass
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count, duration

HUB = "JupyterHub"
KUBEFLOW = Subject(namespace=None, name="notebook-controller", object_kind="Kubeflow")
SHORTEST_TIMEOUT_HOURS = 4


class CullIdleNotebook(Action):
    purpose = "an idle notebook"
    is_platforms = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.IDLE and workload is not None and workload.category is WorkloadClass.NOTEBOOK

    def target(self, finding: Finding, scan_result: ScanResult) -> Subject:
        return _culler(scan_result.inventory.workloads[finding.key])

    def reach(self, target: Subject, scan_result: ScanResult) -> list[Workload]:
        notebooks = (w for w in scan_result.inventory.workloads.values() if w.category is WorkloadClass.NOTEBOOK)
        return [notebook for notebook in notebooks if _culler(notebook) == target]

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        longest = self._longest_run_hours(target, scan_result)
        hours = max(SHORTEST_TIMEOUT_HOURS, math.ceil(longest))  # a run counts every clock hour that it touched
        others = len(self.reach(target, scan_result)) - len(findings)
        run = f" The longest GPU run was up to {duration(longest)}." if longest else ""
        reach = (
            f"The culler reaches everyone {'in the cluster' if target == KUBEFLOW else 'on the hub'}: "
            f"{count(others, 'other GPU notebook') + ' and ' if others else ''}all CPU notebooks. "
            f"It stops snoozed and kept ones too.{run}"
        )
        if target == KUBEFLOW:
            return Advice(
                title=f"Stop Kubeflow notebooks after {duration(hours)} unattended",
                how=f"Ask the owners to stop them, or give the notebook controller `{cullers.ENABLE}=true` "
                f"and `{cullers.IDLE_TIME}={hours * 60}`.",
                risks=(reach, "It sees only Jupyter kernels, so it also stops terminal jobs, VS Code and RStudio."),
                sizes={"timeout": hours * HOUR},
            )
        return Advice(
            title=f"Stop notebooks on {target.namespace} after {duration(hours)} unattended",
            how=f"Ask the owners to stop them, or set `cull.timeout: {hours * HOUR}` in the hub's Helm values.",
            risks=(reach,),
            sizes={"timeout": hours * HOUR},
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> list[tuple[str, dict[str, float]]]:
        overdue = (f for f in remedy.findings if (f.evidence.hours or 0) * HOUR >= remedy.advice.sizes["timeout"])
        return all_of_their_pods(overdue, inventory)

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        seconds = remedy.advice.sizes["timeout"]
        if remedy.target == KUBEFLOW:
            return [{"data": {cullers.ENABLE: "true", cullers.IDLE_TIME: str(seconds // 60)}}]
        return [{"cull": {"enabled": True, "timeout": seconds}}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        seconds, notebooks = remedy.advice.sizes["timeout"], self.reach(remedy.target, scan_result)
        if remedy.target != KUBEFLOW:
            hubs = {w.namespace: w.origin for w in scan_result.inventory.workloads.values() if w.hub}
            del hubs[notebooks[0].namespace]
            quiet = min(finding.evidence.hours or 0 for finding in remedy.findings)
            return cullers.tighten_hub(sources, notebooks[0], hubs, seconds, quiet)
        if all(finding.object_kind == "Workspace" for finding in remedy.findings):
            raise DeclinedError("Kubeflow Notebooks v2 is culled by each WorkspaceKind's activityRules")
        return cullers.tighten_kubeflow(sources, seconds // 60)

    def _longest_run_hours(self, culler: Subject, scan_result: ScanResult) -> float:
        """A notebook that cannot be seen may have been working ever since it started."""
        unseen = [pod for w in self.reach(culler, scan_result) if w.key not in scan_result.usage for pod in w.pods]
        ages = [(scan_result.inventory.at - pod.started) / HOUR for pod in unseen]
        namespaces = [culler.namespace] if culler.namespace else scan_result.inventory.kubeflow_namespaces
        return max([0, *(scan_result.longest_notebook_run_hours.get(namespace, 0) for namespace in namespaces), *ages])


def _culler(notebook: Workload) -> Subject:
    return Subject(namespace=notebook.namespace, name=notebook.hub, object_kind=HUB) if notebook.hub else KUBEFLOW


ACTION = CullIdleNotebook()
