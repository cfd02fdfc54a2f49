"""Stops idle notebooks: on a JupyterHub that can reach gpuwaste with the GPU culler, and elsewhere with a timeout.

A timeout serves everyone and cannot see the GPU. So it must be longer than any GPU run that it reaches.
"""

import math
from collections.abc import Iterator, Sequence

from core.actions.action import Action, Freed, freed_by_stopping
from core.actions.changes import Change, DeclinedError, DefinitionFinder
from core.actions.targets.cullers import (
    ASK_THE_OWNERS,
    CULL_IDLE_TIME,
    ENABLE_CULLING,
    NOTEBOOK_CONTROLLER,
    CullDecline,
    find_hub_values,
    is_wrapped,
    tighten_hub,
    tighten_kubeflow,
)
from core.actions.targets.gpu_culler import install_gpu_culler
from core.model.base import HOUR
from core.model.cluster.inventory import Inventory, Workload
from core.model.cluster.kinds import WorkloadClass
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.waste.findings import Finding, FindingKind, ScanResult, Subject
from core.model.words import count, duration

KUBEFLOW = Subject(namespace=None, name=NOTEBOOK_CONTROLLER, object_kind="Kubeflow")
SHORTEST_TIMEOUT_HOURS = 4


class CullRisk(Wording):
    REACHES_EVERYONE = "The culler reaches everyone {where}: {who}. It stops snoozed and kept ones too."
    AND_LONGEST_RUN = "{reach} The longest GPU run was up to {hours:duration}."
    ONLY_KERNELS = "It sees only Jupyter kernels, so it also stops terminal jobs, VS Code and RStudio."
    ONLY_THE_WARNED = (
        "It stops only a server whose GPU is idle, {hours:duration} after its owner is warned in Slack. It spares CPU "
        "notebooks, snoozed and kept ones, and those with a busy kernel or CPU. With gpuwaste down, it stops nothing."
    )
    RESTARTS_THE_HUB = "Deploying it restarts the hub, and no running server. It needs JupyterHub 3 or later."
    NO_OWNER = "No owner is known for {notebooks:count notebook} here, and nobody is stopped unwarned."


class CullIdleNotebook(Action):
    purpose = "an idle notebook"
    needs_platform_approval = True
    is_standing_rule = True

    def applies_to(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is FindingKind.IDLE and workload is not None and workload.category is WorkloadClass.NOTEBOOK

    def target(self, finding: Finding, inventory: Inventory) -> Subject:
        return _culler_of(inventory.workloads[finding.key])

    def reach(self, target: Subject, inventory: Inventory) -> list[Workload]:
        """A timeout reaches every notebook. The GPU culler reaches none but its findings', which are never held."""
        return [] if _gets_the_gpu_culler(target, inventory) else _notebooks_under(target, inventory)

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        if _gets_the_gpu_culler(target, scan_result.inventory):
            return _gpu_culler_advice(target, findings, scan_result.inventory)
        notebooks = _notebooks_under(target, scan_result.inventory)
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

    def is_superseded(self, approved: Remedy, inventory: Inventory) -> bool:
        """Whether `culler_url` has been set or unset. Whom a change reaches is only known for today's sort."""
        is_the_gpu_culler = "timeout" not in approved.advice.sizes
        return is_the_gpu_culler != _gets_the_gpu_culler(approved.target, inventory)

    def frees(self, remedy: Remedy, inventory: Inventory) -> Freed:
        if "timeout" not in remedy.advice.sizes:
            return freed_by_stopping((finding for finding in remedy.findings if finding.user), inventory)
        timeout_hours = remedy.advice.sizes["timeout"] / HOUR
        overdue = [finding for finding in remedy.findings if (finding.evidence.hours or 0) >= timeout_hours]
        return freed_by_stopping(overdue, inventory)

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        sizes = remedy.advice.sizes
        if remedy.target == KUBEFLOW:
            if all(finding.object_kind == "Workspace" for finding in remedy.findings):
                raise DeclinedError(CullDecline.NOTEBOOKS_V2).advising(f"{ASK_THE_OWNERS} Or tighten those rules.")
            return tighten_kubeflow(finder, minutes=sizes["timeout"] // 60)

        notebook = _notebooks_under(remedy.target, inventory)[0]
        other_hubs = {_hub_namespace(one): one.origin for one in inventory.workloads.values() if one.hub}
        del other_hubs[_hub_namespace(notebook)]
        values = find_hub_values(notebook, other_hubs, finder)
        if "timeout" in sizes:
            quiet_hours = min(finding.evidence.hours or 0 for finding in remedy.findings)
            return tighten_hub(values, sizes["timeout"], quiet_hours)
        if url := inventory.notebooks.stop_list_url:
            return install_gpu_culler(values, url, is_wrapped(values))
        raise DeclinedError(CullDecline.NO_ADDRESS)


def _gets_the_gpu_culler(culler: Subject, inventory: Inventory) -> bool:
    return culler != KUBEFLOW and inventory.notebooks.culler_url is not None


def _gpu_culler_advice(hub: Subject, findings: Sequence[Finding], inventory: Inventory) -> Advice:
    risks = [Reason(CullRisk.ONLY_THE_WARNED, hours=inventory.notebooks.culler_notice_hours)]
    freed_gpus = None
    if ownerless := [finding for finding in findings if not finding.user]:
        risks.append(Reason(CullRisk.NO_OWNER, notebooks=len(ownerless)))
        freed_gpus = sum(finding.gpus for finding in findings if finding.user)
    gpus = count(sum(finding.gpus for finding in findings), "GPU")
    notice = duration(inventory.notebooks.culler_notice_hours)
    return Advice(
        title=f"Stop idle GPU notebooks on {hub.namespace}, after warning their owners",
        how=f"{ASK_THE_OWNERS} Once gpuwaste can edit the hub's Helm values, it offers a culler that does so.",
        risks=(*risks, Reason(CullRisk.RESTARTS_THE_HUB)),
        freed_gpus=freed_gpus,
        what=f"This adds a GPU culler to the hub in {hub.namespace}, because its notebooks hold {gpus} that they do "
        f"not use. From then on, a notebook whose GPU is idle is stopped {notice} after its owner is warned in Slack.",
    )


def _notebooks_under(culler: Subject, inventory: Inventory) -> list[Workload]:
    notebooks = [one for one in inventory.workloads.values() if one.category is WorkloadClass.NOTEBOOK]
    return [notebook for notebook in notebooks if _culler_of(notebook) == culler]


def _hub_namespace(notebook: Workload) -> str:
    return notebook.hub_namespace or notebook.namespace


def _culler_of(notebook: Workload) -> Subject:
    if notebook.hub:
        return Subject(namespace=_hub_namespace(notebook), name=notebook.hub, object_kind="JupyterHub")
    return KUBEFLOW


def _longest_run_hours(culler: Subject, notebooks: list[Workload], scan_result: ScanResult) -> float:
    """Returns the longest run that a culler reaches.

    A notebook that cannot be seen, or that works without its GPU, may have worked ever since it started.
    """
    inventory = scan_result.inventory
    namespaces = inventory.kubeflow_namespaces
    if culler.namespace:
        namespaces = inventory.notebooks.served_with([culler.namespace], inventory.namespaces)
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
