"""Stops idle notebooks by tightening their culler.

A culler serves everyone and cannot see the GPU. So its timeout must be longer than any GPU run that it reaches.
"""

import math
from collections.abc import Iterator, Sequence

from core.actions.action import Action, Freed, freed_by_stopping
from core.actions.changes import Change, DeclinedError, DefinitionFinder
from core.actions.targets.cullers import (
    ASK_THE_OWNERS,
    CULL_IDLE_TIME,
    ENABLE_CULLING,
    CullDecline,
    tighten_hub,
    tighten_kubeflow,
)
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count, duration

KUBEFLOW = Subject(namespace=None, name="notebook-controller", object_kind="Kubeflow")
SHORTEST_TIMEOUT_HOURS = 4


class CullRisk(Wording):
    REACHES_EVERYONE = "The culler reaches everyone {where}: {who}. It stops snoozed and kept ones too."
    AND_LONGEST_RUN = "{reach} The longest GPU run was up to {hours:duration}."
    ONLY_KERNELS = "It sees only Jupyter kernels, so it also stops terminal jobs, VS Code and RStudio."


class CullIdleNotebook(Action):
    purpose = "an idle notebook"
    needs_platform_approval = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.IDLE and workload is not None and workload.category is WorkloadClass.NOTEBOOK

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return _culler_of(inventory.workloads[finding.key])

    def reach(self, target: Subject, inventory: Inventory) -> list[Workload]:
        notebooks = [one for one in inventory.workloads.values() if one.category is WorkloadClass.NOTEBOOK]
        return [notebook for notebook in notebooks if _culler_of(notebook) == target]

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        notebooks = self.reach(target, scan_result.inventory)
        longest_run = _longest_run_hours(target, notebooks, scan_result)
        # A run counts every clock hour that it touched, so no further margin is needed.
        hours = max(SHORTEST_TIMEOUT_HOURS, math.ceil(longest_run))
        reach = _reach_risk(target, other_notebooks=len(notebooks) - len(findings), longest_run=longest_run)
        if target == KUBEFLOW:
            return Advice(
                title=f"Stop Kubeflow notebooks after {duration(hours)} unattended",
                how=f"{ASK_THE_OWNERS} If culling is off or takes longer, give the notebook controller "
                f"`{ENABLE_CULLING}=true` and `{CULL_IDLE_TIME}={hours * 60}`.",
                risks=(reach, Reason(CullRisk.ONLY_KERNELS)),
                sizes={"timeout": hours * HOUR},
            )
        return Advice(
            title=f"Stop notebooks on {target.namespace} after {duration(hours)} unattended",
            how=f"{ASK_THE_OWNERS} If the hub's culler is off or takes longer, set `cull.timeout` to {hours * HOUR} in "
            "its Helm values. The chart's default is 1 hour.",
            risks=(reach,),
            sizes={"timeout": hours * HOUR},
        )

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        timeout_hours = remedy.advice.sizes["timeout"] / HOUR
        overdue = [finding for finding in remedy.findings if (finding.evidence.hours or 0) >= timeout_hours]
        return freed_by_stopping(overdue, inventory)

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        seconds = remedy.advice.sizes["timeout"]
        if remedy.target == KUBEFLOW:
            if all(finding.object_kind == "Workspace" for finding in remedy.findings):
                raise DeclinedError(CullDecline.NOTEBOOKS_V2).advising(f"{ASK_THE_OWNERS} Or tighten those rules.")
            return tighten_kubeflow(finder, minutes=seconds // 60)

        notebook = self.reach(remedy.target, inventory)[0]
        other_hubs = {one.namespace: one.origin for one in inventory.workloads.values() if one.hub}
        del other_hubs[notebook.namespace]
        quiet_hours = min(finding.evidence.hours or 0 for finding in remedy.findings)
        return tighten_hub(finder, notebook, other_hubs, seconds, quiet_hours)


def _culler_of(notebook: Workload) -> Subject:
    if notebook.hub:
        return Subject(namespace=notebook.namespace, name=notebook.hub, object_kind="JupyterHub")
    return KUBEFLOW


def _longest_run_hours(culler: Subject, notebooks: list[Workload], scan_result: ScanResult) -> float:
    """Returns the longest run that a culler reaches.

    A notebook that cannot be seen, or that works without its GPU, may have worked ever since it started.
    """
    inventory = scan_result.inventory
    namespaces = [culler.namespace] if culler.namespace else inventory.kubeflow_namespaces
    runs = [scan_result.longest_notebook_run_hours.get(namespace, 0) for namespace in namespaces]
    for notebook in notebooks:
        if notebook.pods and (notebook.key not in scan_result.usage or notebook.key in scan_result.vetoes):
            runs.append((inventory.at - notebook.started) / HOUR)
    return max([0, *runs])


def _reach_risk(culler: Subject, other_notebooks: int, longest_run: float) -> Reason:
    who = "all CPU notebooks"
    if other_notebooks:
        who = f"{count(other_notebooks, 'other GPU notebook')} and {who}"
    risk = Reason(CullRisk.REACHES_EVERYONE, where="in the cluster" if culler == KUBEFLOW else "on the hub", who=who)
    return Reason(CullRisk.AND_LONGEST_RUN, reach=risk, hours=longest_run) if longest_run else risk


ACTION = CullIdleNotebook()
