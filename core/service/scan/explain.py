"""Judges one workload as a scan would, reading only what bears on it, and gives the reasons."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from core.decision.guardrails import action_outcomes
from core.fleet.fit import name_in_slack
from core.miner.explanation import explain
from core.miner.history_needed import history_needed_for
from core.model.base import replace
from core.model.cluster.inventory import Inventory, Workload
from core.model.directory import Directory
from core.model.errors import QuestionError
from core.model.names import NOBODYS, PLATFORM, all_names, known_as, suggestion
from core.model.waste.explanation import Explanation
from core.model.waste.findings import Finding
from core.model.words import listing
from core.service.scan.scanner import Scanner, no_progress
from core.sources.source import Progress


class SeveralWorkloadsError(QuestionError):
    """A name stands for a team, a pool, a model, a node or several workloads, and only a workload can be explained."""

    def __init__(self, name: str, workloads: Sequence[Workload]) -> None:
        super().__init__(_how_to_choose(name, workloads))
        self.name = name
        self._keys = {workload.key for workload in workloads}

    def among(self, findings: Iterable[Finding]) -> list[Finding]:
        """Returns the findings that the name stands for."""
        return [one for one in findings if one.key in self._keys or self.name in all_names(one, self.name)]


def explain_workload(scanner: Scanner, name: str, at: datetime, progress: Progress = no_progress) -> Explanation:
    reader = scanner.open(at)
    workload = _workload_named(name, reader.inventory)
    snapshot = reader.snapshot(history_needed_for(workload, reader.inventory, scanner.miner), scanner.cache(), progress)
    explanation = explain(workload, snapshot, scanner.judge(snapshot), scanner.miner)
    return replace(explanation, actions=action_outcomes(explanation.findings), queries=reader.queries(workload))


def _workload_named(typed: str, inventory: Inventory) -> Workload:
    """Finds a workload by any name that gpuwaste shows for it: its own, its owner's, or one of its pods'."""
    directory = Directory.of(inventory)
    own = defaultdict(list)
    hardware = directory.hardware_names(directory.pool_of_node, typed)
    groups: dict[str, list[Workload]] = {name: [] for name in (PLATFORM, NOBODYS, *directory.names, *hardware)}
    for listed in directory.workloads:
        workload = inventory.workloads[listed.key]
        for name in listed.own_names:
            own[name].append(workload)
        for name in listed.group_names | directory.hardware_names(listed.nodes, typed):
            groups[name].append(workload)

    names = groups | own
    name_meant = known_as(typed, names, directory.workloads)
    if not name_meant:
        raise QuestionError(f"No workload or pod named {typed[:200]} holds or awaits a GPU. {suggestion(typed, names)}")
    found = names[name_meant]
    if len(found) == 1 and name_meant in own:
        return found[0]
    raise SeveralWorkloadsError(name_meant, found)


def _how_to_choose(name: str, workloads: Sequence[Workload]) -> str:
    if not workloads:
        return f"{name} has no GPU workload of its own."
    names = [name_in_slack(workload) for workload in workloads]
    if len(names) == 1:
        return f"{name} has one GPU workload. Ask about {names[0]} for its reasons."
    choices = names if len(set(names)) == len(names) else [workload.key for workload in workloads]
    return f"{name} is no single workload. Give one of {listing(choices, 10)}."
