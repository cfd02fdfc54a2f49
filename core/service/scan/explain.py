"""Judge one workload as a scan would, reading only what bears on it, and give the reasons."""

import difflib
from datetime import datetime

from core.decision.guardrails import outcomes
from core.miner import reasons
from core.miner.needs import needs_about
from core.model.base import replace
from core.model.cluster.inventory import Inventory, Workload
from core.model.errors import GpuWasteError
from core.model.waste.explanation import Explanation
from core.model.words import listing
from core.service.scan.scanner import Scanner
from core.sources.source import Progress


def explain(scanner: Scanner, name: str, at: datetime, progress: Progress) -> Explanation:
    look = scanner.source.look(int(at.timestamp()))
    workload = _named(name, look.inventory)
    snapshot = look.snapshot(needs_about(workload, look.inventory, scanner.miner), scanner.cache(), progress)
    explanation = reasons.explain(workload, snapshot, scanner.judge(snapshot), scanner.miner)
    return replace(explanation, actions=outcomes(explanation.findings), queries=look.queries(workload))


def _named(name: str, inventory: Inventory) -> Workload:
    """By NAMESPACE/NAME, by NAMESPACE/KIND/NAME where two kinds share a name, or by one of its pods."""
    workloads = inventory.workloads.values()
    found = [w for w in workloads if name in (w.label, w.key)] or [
        w for w in workloads if any(name == f"{w.namespace}/{pod.name}" for pod in w.pods)
    ]
    if len(found) > 1:
        raise GpuWasteError(f"Several workloads have that name. Give one of {listing([w.key for w in found], 5)}.")
    if not found:
        labels = [w.label for w in workloads]
        nearest = [w.label for w in workloads if w.name == name] or difflib.get_close_matches(name, labels, 1)
        hint = f"Did you mean {nearest[0]}?" if nearest else "Give NAMESPACE/NAME, as gpuwaste scan shows it."
        raise GpuWasteError(f"No workload or pod named {name[:200]} holds or awaits a GPU. {hint}")
    return found[0]
