"""Says who has snoozed or kept a workload, wherever it is shown or a change would reach it all the same."""

from collections.abc import Iterable, Mapping

from core.model.base import Frozen, replace
from core.model.cluster.inventory import Workload
from core.model.names import shown_name
from core.model.reasons import Reason, Wording
from core.model.remedies.decisions import PAST_TENSE, Hold
from core.model.waste.findings import Finding, Subject
from core.model.words import upper_first


class Keeping(Wording):
    """Words that can follow a workload's name."""

    BY_A_PERSON = "{held} by {who} until {until:%Y-%m-%d}"
    WITH_A_REASON = "{keeping}, because: {why}"
    BY_ANNOTATION = "kept by an annotation on {where}"


class KeepNote(Wording):
    MARK = "{keeping}. It gets no proposal of its own."


class KeptWorkload(Frozen):
    """A workload that is snoozed or kept, and that a change reaches all the same, as a hub's timeout does."""

    subject: Subject
    name: str
    keeping: Reason
    """Who kept it, until when and why."""
    keeper: str | None = None
    """The Slack id of who did, or None for an annotation."""
    finding: Finding | None = None
    """Its waste, if the change would end that too."""

    @classmethod
    def of(cls, workload: Workload, hold: Hold | None, finding: Finding | None) -> "KeptWorkload":
        subject = Subject(namespace=workload.namespace, name=workload.name, object_kind=workload.kind)
        return cls(
            subject=subject,
            name=shown_name(subject, workload.user),
            keeping=keeping(hold) if hold else Reason(Keeping.BY_ANNOTATION, where=workload.kept_by),
            keeper=hold.by if hold else None,
            finding=finding,
        )


def keeping(hold: Hold) -> Reason:
    who = Reason(Keeping.BY_A_PERSON, held=PAST_TENSE[hold.kind], who=hold.by_name or hold.by, until=hold.until)
    return Reason(Keeping.WITH_A_REASON, keeping=who, why=hold.reason) if hold.reason else who


def marked(findings: Iterable[Finding], holds: Mapping[str, Hold]) -> tuple[Finding, ...]:
    """Returns the findings, with a first note on each that is snoozed or kept."""
    result = []
    for finding in findings:
        notes = finding.evidence.notes
        if hold := holds.get(finding.key):
            notes = (Reason(KeepNote.MARK, keeping=upper_first(str(keeping(hold))).rstrip(".")), *notes)
        result.append(replace(finding, evidence=replace(finding.evidence, notes=notes)))
    return tuple(result)
