"""Tighten a hub's culler. It is hub-wide and blind to the GPU, so it must outlast every GPU run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from core.actions.action import Action, DeclinedError, FieldChanges
from core.model.base import HOUR
from core.model.cluster import Category, Workload
from core.model.findings import Finding, Kind, Subject, Survey
from core.model.proposals import Advice, Remedy
from core.model.words import count, duration

HUB = "JupyterHub"
KUBEFLOW = Subject(namespace=None, name="notebook-controller", object_kind="Kubeflow")
SHORTEST_TIMEOUT_HOURS = 4
CHART_DEFAULT_SECONDS = 3600
# `timeout: 0` drops the flag, which leaves the culler's own default.
CULLER_DEFAULT_SECONDS = 600
YAML_FALSE = ("false", "no", "off", "n")


class CullIdleNotebook(Action):
    name = "cull_idle_notebook"
    purpose = "an idle notebook"
    edits_files = True

    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is Kind.IDLE and workload is not None and workload.category is Category.NOTEBOOK

    def target(self, finding: Finding, survey: Survey) -> Subject:
        return _culler(survey.inventory.workloads[finding.key])

    def reach(self, target: Subject, survey: Survey) -> list[Workload]:
        notebooks = (w for w in survey.inventory.workloads.values() if w.category is Category.NOTEBOOK)
        return [notebook for notebook in notebooks if _culler(notebook) == target]

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        if target == KUBEFLOW:
            return Advice(
                title=f"Stop {count(len(findings), 'idle notebook')}",
                how="Their owners can stop them in Kubeflow, or `ENABLE_CULLING=true` on the notebook controller will.",
                risks=("Kubeflow's culler cannot see terminal jobs, VS Code or RStudio, and would stop those too.",),
            )
        longest = self._longest_run_hours(target, survey)
        hours = max(SHORTEST_TIMEOUT_HOURS, math.floor(longest) + 1)
        outlasts = f" Its longest GPU run was up to {duration(longest)}." if longest else ""
        return Advice(
            title=f"Stop notebooks on {target.namespace} after {duration(hours)} unattended",
            how=f"Ask the owners to stop them, or set `cull.timeout: {hours * HOUR}` in the hub's Helm values.",
            risks=(
                f"The culler reaches everyone on the hub, kept and CPU notebooks too.{outlasts}",
                "An open browser tab keeps a notebook alive.",
            ),
            sizes={"timeout": hours * HOUR},
        )

    def changes(self, remedy: Remedy, source: Mapping[str, Any], survey: Survey) -> FieldChanges:
        cull, wanted = source.get("cull"), remedy.advice.sizes["timeout"]
        if not isinstance(cull, dict):
            raise DeclinedError(
                "it has no cull block. Unless another file sets one, the hub already culls after 1 h, "
                "and open browser tabs are what keeps these alive"
            )
        timeout = str(cull.get("timeout", CHART_DEFAULT_SECONDS))
        if not timeout.isdecimal():
            raise DeclinedError("its cull.timeout is not a plain number")
        if str(cull.get("enabled")).lower() in YAML_FALSE:
            if str(cull.get("users")).lower() == "true" or str(cull.get("maxAge", "0")) != "0":
                raise DeclinedError("switching its culler on would also act on cull.users or cull.maxAge")
            return {("cull", "enabled"): "true", ("cull", "timeout"): str(wanted)}
        if (current := int(timeout) or CULLER_DEFAULT_SECONDS) <= wanted:
            raise DeclinedError(
                f"the hub already culls after {duration(current / HOUR)}, and no shorter time is safe. "
                "If these have been quiet for longer, open browser tabs are what keeps them alive"
            )
        return {("cull", "timeout"): str(wanted)}

    def _longest_run_hours(self, hub: Subject, survey: Survey) -> float:
        """A notebook that cannot be seen may have been working ever since it started."""
        unseen = [pod for w in self.reach(hub, survey) if w.key not in survey.usage for pod in w.pods]
        ages = [(survey.inventory.at - pod.started) / HOUR for pod in unseen]
        return max([survey.longest_notebook_run_hours.get(hub.namespace or "", 0), *ages])


def _culler(notebook: Workload) -> Subject:
    return Subject(namespace=notebook.namespace, name=notebook.hub, object_kind=HUB) if notebook.hub else KUBEFLOW
