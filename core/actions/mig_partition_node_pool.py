"""Cuts a pool's GPUs into MIG slices, each of which has memory and compute of its own."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from core.actions.changes import (
    AmbiguousError,
    Caution,
    Change,
    DeclinedError,
    DefinitionFinder,
    NotFoundError,
    SetField,
)
from core.actions.sharing import SharePool, freed_by_sharing, what_sharing_changes
from core.actions.targets.gpu_operator import GpuOperator, find_operator
from core.actions.targets.new_pools import require_mig_in_place
from core.actions.targets.pools import find_pool, label_pool, runs_gkes_plugin
from core.model.cluster.inventory import Inventory, Node
from core.model.cluster.selectors import metric_label_name
from core.model.reasons import Reason, Wording
from core.model.remedies.proposals import Advice, Remedy
from core.model.trees import flag_at, text_at
from core.model.waste.findings import Finding, ScanResult, Subject

CONFIG_LABEL = "nvidia.com/mig.config"
STRATEGY_LABEL = metric_label_name("nvidia.com/mig.strategy")


class MigProfile(NamedTuple):
    gigabytes: int
    slices_per_gpu: int


# The profiles by the words of the model, the most specific first. Only one-slice profiles fit four or more to a GPU.
PROFILES = {
    "A30": (MigProfile(6, 4),),
    "A100 40GB": (MigProfile(5, 7), MigProfile(10, 4)),
    "A100 80GB": (MigProfile(10, 7), MigProfile(20, 4)),
    "H100 NVL": (MigProfile(12, 7), MigProfile(24, 4)),
    "H100": (MigProfile(10, 7), MigProfile(20, 4)),
    "H200": (MigProfile(18, 7), MigProfile(35, 4)),
    "B200": (MigProfile(23, 7), MigProfile(45, 4)),
}
# A slice has somewhat less memory than its name says.
USABLE_MIB_PER_GB = 900


class MigRefusal(Wording):
    NO_PROFILE = "the pool's GPUs have no MIG profile in common"
    MIXED = "the MIG strategy is mixed, so every pod would have to ask for a slice by name"
    NO_SLICE_FITS = "no slice fits every workload's peak"


class MigRisk(Wording):
    SLICE_SIZE = "Each pod gets {gigabytes} GB and a part of the compute, which fit every measured peak."
    MAY_REBOOT = "A node must be empty to be partitioned, and may reboot."
    NEEDS_REBOOT = "A cloud node may not take the change unless the MIG manager's environment has WITH_REBOOT=true."


class MigDecline(Wording):
    NO_OPERATOR = "the device plugin runs without the GPU operator, so nothing would cut the GPUs"
    MIXED = "in {path}, the MIG strategy is mixed, so every pod would have to ask for a slice by name"
    MANAGER_OFF = "{path} switches the MIG manager off"
    OWN_PROFILES = "{path} gives the MIG manager profiles of its own, which may lack this one"


class MigPartitionNodePool(SharePool):
    def refusal(self, target: Subject, scan_result: ScanResult) -> Reason | None:
        if reason := super().refusal(target, scan_result):
            return reason
        nodes = scan_result.inventory.nodes_in(target.name)
        if not _profiles_of(nodes):
            return Reason(MigRefusal.NO_PROFILE)
        if "mixed" in _strategies_of(nodes):
            return Reason(MigRefusal.MIXED)
        if not self._smallest_profile_that_fits(target, scan_result):
            return Reason(MigRefusal.NO_SLICE_FITS)
        return None

    def advise(self, target: Subject, findings: Sequence[Finding], scan_result: ScanResult) -> Advice:
        profile = self._smallest_profile_that_fits(target, scan_result)
        assert profile, "the guardrail refuses a pool that no profile fits"
        how = f"Label the pool's nodes `{CONFIG_LABEL}={_config_name(profile.gigabytes)}`."
        if runs_gkes_plugin(scan_result.inventory.nodes_in(target.name)):
            how = f"Replace the pool with one that has `gpuPartitionSize: 1g.{profile.gigabytes}gb`."
        return Advice(
            title=f"Partition {target.name} into {profile.slices_per_gpu} MIG slices a GPU",
            how=how,
            risks=(Reason(MigRisk.SLICE_SIZE, gigabytes=profile.gigabytes), Reason(MigRisk.MAY_REBOOT)),
            sizes={"gigabytes": profile.gigabytes},
            what=what_sharing_changes(target, findings, profile.slices_per_gpu, "partitioning it with MIG"),
            freed_gpus=freed_by_sharing(findings, profile.slices_per_gpu),
        )

    def snippet(self, remedy: Remedy, inventory: Inventory) -> list[dict[str, Any]]:
        return [{"labels": {CONFIG_LABEL: _config_name(remedy.advice.sizes["gigabytes"])}}]

    def changes(self, remedy: Remedy, finder: DefinitionFinder, inventory: Inventory) -> Iterator[Change]:
        nodes = inventory.nodes_in(remedy.target.name)
        require_mig_in_place(nodes, remedy.advice.sizes["gigabytes"])
        pool = find_pool(nodes, finder, inventory)
        try:
            operator = find_operator(finder)
        except NotFoundError as missing:
            # The nodes themselves can show that the operator needs no change.
            is_ready = _strategies_of(nodes) == {"single"}
            if isinstance(missing, AmbiguousError) or not is_ready:
                raise
        else:
            yield from _prepare_operator(operator)
        if any(node.cloud for node in nodes):
            yield Caution(MigRisk.NEEDS_REBOOT)
        yield from label_pool(pool, CONFIG_LABEL, _config_name(remedy.advice.sizes["gigabytes"]))

    def _smallest_profile_that_fits(self, pool: Subject, scan_result: ScanResult) -> MigProfile | None:
        """Returns the first profile whose slice holds the peak memory and activity of every workload in a pool."""
        usages = self.usages_in(pool, scan_result)
        peak = max((usage.peak for usage in usages), default=0)
        memory_mib = max((usage.memory_peak_mib or 0 for usage in usages), default=0)
        profiles = _profiles_of(scan_result.inventory.nodes_in(pool.name))
        # A profile with more memory has no more compute.
        if peak > 1 / profiles[0].slices_per_gpu:
            return None
        return next((profile for profile in profiles if memory_mib <= profile.gigabytes * USABLE_MIB_PER_GB), None)


def _prepare_operator(operator: GpuOperator) -> Iterator[Change]:
    """Yields what the GPU operator needs to act on the pool's label, or declines if it would not."""
    if operator.is_plugin_alone:
        raise DeclinedError(MigDecline.NO_OPERATOR)
    settings = operator.settings
    strategy = text_at(settings.content, "mig", "strategy")
    if strategy == "mixed":
        raise DeclinedError(MigDecline.MIXED, path=settings.path)
    if flag_at(settings.content, "migManager", "enabled") is False:
        raise DeclinedError(MigDecline.MANAGER_OFF, path=settings.path)
    if text_at(settings.content, "migManager", "config", "name") not in ("", "default-mig-parted-config"):
        raise DeclinedError(MigDecline.OWN_PROFILES, path=settings.path)
    if strategy == "none":
        yield SetField(settings, ("mig", "strategy"), "single")


def _config_name(gigabytes: int) -> str:
    """Returns the MIG manager's name for cutting every GPU into slices of one size."""
    return f"all-1g.{gigabytes}gb"


def _strategies_of(nodes: list[Node]) -> set[str | None]:
    return {node.resources.labels.get(STRATEGY_LABEL) for node in nodes}


def _profiles_of(nodes: list[Node]) -> tuple[MigProfile, ...]:
    """Returns the profiles that some nodes' GPUs offer, or none if they are of several models."""
    models = {node.model for node in nodes}
    if len(models) != 1:
        return ()
    words = set(models.pop().split())
    return next((profiles for name, profiles in PROFILES.items() if set(name.split()) <= words), ())


ACTION = MigPartitionNodePool()
