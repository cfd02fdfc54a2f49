"""Let a pool give back the nodes on which nothing has asked for a GPU."""

from collections.abc import Sequence

from core.actions.action import Action
from core.actions.sharing import pool_of
from core.model.cluster import Workload
from core.model.findings import Finding, Kind, Subject, Survey
from core.model.proposals import Advice
from core.model.words import count


class ReleaseEmptyNodes(Action):
    name = "release_empty_nodes"
    purpose = "an empty node"

    def answers(self, finding: Finding, workload: Workload | None) -> bool:
        return finding.kind is Kind.UNALLOCATED and finding.evidence.empty_node is True

    def target(self, finding: Finding, survey: Survey) -> Subject:
        return pool_of(finding)

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        return Advice(
            title=f"Release {count(len(findings), 'empty node')} from {target.name}",
            how="Lower the pool's minimum size. Under Karpenter, look for `consolidateAfter: Never` or a budget of 0.",
            risks=("The next GPU pod will wait for a node to start.",),
        )
