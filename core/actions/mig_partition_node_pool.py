"""Cut a pool's cards into isolated MIG slices."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from core.actions.changes import AmbiguousError, Change, DeclinedError, Definition, NotFoundError, Set, Sources
from core.actions.gpu_operator import find_operator
from core.actions.pools import find_pool, label_pool, nodes_of, runs_gkes_plugin
from core.actions.sharing import SharePool
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import flag_at, text_at
from core.model.waste.findings import Finding, ScanResult, Subject

LABEL = "nvidia.com/mig.config"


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
MIXED = "the MIG strategy is mixed, so every pod would have to ask for a slice by name"


class MigPartitionNodePool(SharePool):
    def refusal(self, target: Subject, scan_result: ScanResult) -> str | None:
        if reason := super().refusal(target, scan_result):
            return reason
        if not _profiles(target, scan_result):
            return "the pool's cards have no MIG profile in common"
        if "mixed" in _strategies(target, scan_result):
            return MIXED
        return None if self._fitting(target, scan_result) else "no slice fits every workload's peak"

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        profile = self._fitting(target, scan_result)[0]
        how = f"Label the pool's nodes `{LABEL}={_config(profile.gigabytes)}`."
        if runs_gkes_plugin(target.name, scan_result.inventory):
            how = f"Replace the pool with one that has `gpuPartitionSize: 1g.{profile.gigabytes}gb`."
        return Advice(
            title=f"Partition {target.name} into {profile.per_card} MIG slices a card",
            how=how,
            risks=(
                f"Each pod gets {profile.gigabytes} GB and a part of the compute, which fit every measured peak.",
                "A node must be empty to be partitioned, and may reboot.",
            ),
            sizes={"gigabytes": profile.gigabytes},
        )

    def snippet(self, remedy: Remedy, scan_result: ScanResult) -> list[dict[str, Any]]:
        return [{"labels": {LABEL: _config(remedy.advice.sizes["gigabytes"])}}]

    def changes(self, remedy: Remedy, sources: Sources, scan_result: ScanResult) -> Iterator[Change]:
        pool = find_pool(remedy.target.name, sources, scan_result.inventory)
        try:
            operator = find_operator(sources)
        except NotFoundError as missing:
            # The nodes themselves can show that the operator needs no change.
            if isinstance(missing, AmbiguousError) or _strategies(remedy.target, scan_result) != {"single"}:
                raise
        else:
            if operator.is_plugin_alone:
                raise DeclinedError("the device plugin runs without the GPU operator, so nothing would cut the cards")
            yield from _for_operator(operator.settings)
        yield from label_pool(pool, LABEL, _config(remedy.advice.sizes["gigabytes"]))

    def _fitting(self, pool: Subject, scan_result: ScanResult) -> list[Profile]:
        usages = [scan_result.usage[workload.key] for workload in self.reach(pool, scan_result) if workload.pods]
        profiles = _profiles(pool, scan_result)
        compute = 1 / profiles[0].per_card
        return [
            profile
            for profile in profiles
            if all(
                u.peak <= compute and (u.memory_peak_mib or 0) <= profile.gigabytes * USABLE_MIB_PER_GB for u in usages
            )
        ]


def _for_operator(settings: Definition) -> Iterator[Change]:
    strategy = text_at(settings.content, "mig", "strategy")
    if strategy == "mixed":
        raise DeclinedError(f"in {settings.path}, {MIXED}")
    if flag_at(settings.content, "migManager", "enabled") is False:
        raise DeclinedError(f"{settings.path} switches the MIG manager off")
    if text_at(settings.content, "migManager", "config", "name") not in ("", "default-mig-parted-config"):
        raise DeclinedError(f"{settings.path} gives the MIG manager profiles of its own, which may lack this one")
    if strategy == "none":
        yield Set(settings, ("mig", "strategy"), "single")


def _config(gigabytes: int) -> str:
    return f"all-1g.{gigabytes}gb"


def _strategies(pool: Subject, scan_result: ScanResult) -> set[str | None]:
    return {node.mig_strategy for node in nodes_of(pool.name, scan_result.inventory)}


def _profiles(pool: Subject, scan_result: ScanResult) -> tuple[Profile, ...]:
    models = {node.model for node in nodes_of(pool.name, scan_result.inventory)}
    words = set(models.pop().split()) if len(models) == 1 else set()
    return next((profiles for name, profiles in PROFILES.items() if set(name.split()) <= words), ())


ACTION = MigPartitionNodePool()
