"""Judges one workload as a scan would, reading only what bears on it, and gives the reasons."""

import difflib
from datetime import datetime

from core.decision.guardrails import action_outcomes
from core.miner.explanation import explain
from core.miner.history_needed import history_needed_for
from core.model.base import replace
from core.model.cluster.inventory import Workload
from core.model.errors import GpuWasteError
from core.model.waste.explanation import Explanation
from core.model.words import listing
from core.service.scan.scanner import Scanner, no_progress
from core.sources.source import Progress


def explain_workload(scanner: Scanner, name: str, at: datetime, progress: Progress = no_progress) -> Explanation:
    reader = scanner.source.open(int(at.timestamp()))
    workload = _workload_named(name, list(reader.inventory.workloads.values()))
    snapshot = reader.snapshot(history_needed_for(workload, reader.inventory, scanner.miner), scanner.cache(), progress)
    explanation = explain(workload, snapshot, scanner.judge(snapshot), scanner.miner)
    return replace(explanation, actions=action_outcomes(explanation.findings), queries=reader.queries(workload))


def _workload_named(name: str, workloads: list[Workload]) -> Workload:
    """Finds a workload by NAMESPACE/NAME, by NAMESPACE/KIND/NAME where two kinds share a name, or
    by one of its pods.
    """
    found = [workload for workload in workloads if name in (workload.label, workload.key)]
    if not found:
        found = [one for one in workloads if any(name == f"{one.namespace}/{pod.name}" for pod in one.pods)]
    if len(found) == 1:
        return found[0]
    if found:
        keys = [workload.key for workload in found]
        raise GpuWasteError(f"Several workloads have that name. Give one of {listing(keys, 5)}.")

    nearest = [workload.label for workload in workloads if workload.name == name]
    nearest = nearest or difflib.get_close_matches(name, [workload.label for workload in workloads], 1)
    hint = f"Did you mean {nearest[0]}?" if nearest else "Give NAMESPACE/NAME, as gpuwaste scan shows it."
    raise GpuWasteError(f"No workload or pod named {name[:200]} holds or awaits a GPU. {hint}")
