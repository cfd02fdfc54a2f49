"""Says why a proposal that was shown can no longer be opened, or should no longer be merged."""

from collections.abc import Mapping

from core.actions import ACTIONS
from core.decision.remedies import held_back_by
from core.model.cluster.inventory import Inventory
from core.model.reasons import Reason, Wording
from core.model.remedies.decisions import Hold
from core.model.remedies.kept import keeping
from core.model.remedies.proposals import Proposal
from core.model.waste.findings import ScanResult


class Objection(Wording):
    CANNOT_BE_CHECKED = "{label} cannot be checked just now: {reason}."
    UNLISTED = "{label} cannot be checked just now: the metrics name pods there that the Kubernetes API does not list."
    KEEP_UNREADABLE = "A gpu-waste/keep annotation would be invisible just now."
    ANNOTATED = "{label} now has a keep annotation."
    HELD = "{label} has been snoozed or kept."
    HELD_BY = "{label} has been {keeping}"
    JOBS_GONE = "The jobs that it was for are gone."
    LINES_CHANGED = "Someone has changed the approved lines since."
    UNSAFE = "It is no longer safe: {refusal}."
    IN_USE = "It is no longer safe: {label} is in use."
    NODE_IN_USE = "{label} is in use again."
    NODE_GONE = "{label} has gone."
    HOLDS_NO_GPU = "{label} holds no GPU any more."
    WORKING_AGAIN = "{label} is working again."
    OUTGROWN = "The GPUs have since been used more than this change allows for."
    OTHER_LINES = "The lines to change are no longer those that were approved. This is how it stands now."
    OTHER_WORKLOADS = (
        "The workloads that this covers are no longer those that were approved. This is how it stands now."
    )
    OTHER_KEEPS = "What is snoozed or kept within its reach has changed since it was approved."
    SUPERSEDED = "Under the present settings, another change is proposed in its place."
    NO_EDIT = "The edit no longer applies: {reason}."
    OTHER_FILES = "The edit now belongs in other files than those that were approved."
    REPOSITORY_REMOVED = "{repo} is no longer in the settings."
    TOO_MANY_OPEN = (
        "gpuwaste has {pulls:count pull request} open, which is all that max_open_pulls allows. "
        "Merge or close one, then approve again."
    )


class Awaited(Wording):
    """What an approval or a Restore waits for, in words that can follow "Waiting for"."""

    GITHUB = "GitHub, which is down or is limiting requests"
    CLUSTER = "the cluster's metrics or its API, which cannot be read"


def why_held(shown: Proposal, holds: Mapping[str, Hold], inventory: Inventory | None = None) -> Reason | None:
    """Says which Snooze or Keep rules out a whole proposal, if one does. With no inventory, only its findings count."""
    keys = [finding.key for finding in shown.findings if finding.key in holds]
    if len(keys) < len(shown.findings) and not ACTIONS[shown.action].needs_everyone:
        return None
    if inventory:
        keys += held_back_by(shown, inventory, holds)
    if not keys:
        return None
    hold = holds[keys[0]]
    return Reason(Objection.HELD_BY, label=hold.subject.label, keeping=keeping(hold))


def why_unseen(shown: Proposal, scan_result: ScanResult) -> Reason | None:
    """Says what a scan could not see that a proposal depends on, if anything. Missing data decides nothing."""
    inventory = scan_result.inventory
    covered = {finding.key for finding in shown.findings}
    reached = ACTIONS[shown.action].reach(shown.target, inventory)
    without_samples = {workload.key for workload in reached if not all(pod.devices for pod in workload.pods)}
    for subject in scan_result.unjudged:
        if subject.key in covered or subject.key in without_samples:
            return Reason(Objection.CANNOT_BE_CHECKED, label=subject.label, reason=subject.reason)
    for finding in shown.findings:
        if finding.namespace in inventory.unlisted_namespaces:
            return Reason(Objection.UNLISTED, label=finding.label)
    workloads = [inventory.workloads[key] for key in covered if key in inventory.workloads]
    if not inventory.keep_is_readable or any(workload.keep_unknown for workload in workloads):
        return Reason(Objection.KEEP_UNREADABLE)
    return None


def why_gone(shown: Proposal, scan_result: ScanResult) -> Reason:
    """Says why a scan that saw everything no longer makes a proposal, going by its first finding."""
    old = shown.findings[0]
    inventory = scan_result.inventory
    if any(kept.key == old.key for kept in scan_result.kept):
        return Reason(Objection.ANNOTATED, label=old.label)
    for finding in scan_result.findings:
        if finding.key == old.key and finding.kind is old.kind:
            if shown.action in finding.allowed_actions:
                return Reason(Objection.HELD, label=old.label)
            if shown.action in finding.refused_actions:
                return Reason(Objection.UNSAFE, refusal=finding.refused_actions[shown.action])
            return Reason(Objection.IN_USE, label=old.label)
    if old.namespace is None:
        return Reason(Objection.NODE_IN_USE if old.name in inventory.nodes else Objection.NODE_GONE, label=old.label)
    return Reason(
        Objection.WORKING_AGAIN if old.key in inventory.workloads else Objection.HOLDS_NO_GPU, label=old.label
    )
