"""Cut a pool's cards into isolated MIG slices."""

from collections.abc import Sequence
from typing import NamedTuple

from core.actions.sharing import SharePool
from core.model.findings import Finding, Subject, Survey
from core.model.proposals import Advice


class Profile(NamedTuple):
    gigabytes: int
    per_card: int


# By the words of the model, most specific first. Only one-slice profiles fit four or more to a card.
PROFILES = {
    "A30": (Profile(6, 4),),
    "A100 40GB": (Profile(5, 7), Profile(10, 4)),
    "A100 80GB": (Profile(10, 7), Profile(20, 4)),
    "H100 NVL": (Profile(12, 7), Profile(24, 4)),
    "H100": (Profile(10, 7), Profile(20, 4)),
    "H200": (Profile(18, 7), Profile(35, 4)),
    "B200": (Profile(23, 7), Profile(45, 4)),
}
# A slice has somewhat less memory than its name says.
USABLE_MIB_PER_GB = 900


class MigPartitionNodePool(SharePool):
    name = "mig_partition_node_pool"

    def refusal(self, target: Subject, survey: Survey) -> str | None:
        if reason := super().refusal(target, survey):
            return reason
        if not _profiles(target, survey):
            return "the pool's cards have no MIG profile in common"
        return None if self._fitting(target, survey) else "no slice fits every workload's peak"

    def advise(self, target: Subject, findings: Sequence[Finding], survey: Survey) -> Advice:
        profile = self._fitting(target, survey)[0]
        return Advice(
            title=f"Partition {target.name} into {profile.per_card} MIG slices a card",
            how=f"Label the pool's nodes `nvidia.com/mig.config=all-1g.{profile.gigabytes}gb`.",
            risks=("Each node must be emptied to be partitioned, and may reboot or be replaced.",),
            sizes=profile._asdict(),
        )

    def _fitting(self, pool: Subject, survey: Survey) -> list[Profile]:
        usages = [survey.usage[workload.key] for workload in self.reach(pool, survey) if workload.pods]
        profiles = _profiles(pool, survey)
        compute = 1 / profiles[0].per_card
        return [
            profile
            for profile in profiles
            if all(
                u.peak <= compute and (u.memory_peak_mib or 0) <= profile.gigabytes * USABLE_MIB_PER_GB for u in usages
            )
        ]


def _profiles(pool: Subject, survey: Survey) -> tuple[Profile, ...]:
    models = {node.model for node in survey.inventory.nodes.values() if node.pool == pool.name}
    words = set(models.pop().split()) if len(models) == 1 else set()
    return next((profiles for name, profiles in PROFILES.items() if set(name.split()) <= words), ())
