"""From what should be done about findings to the lines that do it."""

from core.model.base import Frozen, fingerprint
from core.model.cluster.scheduling import UnblockedJob
from core.model.reasons import Reason
from core.model.waste.findings import Finding, FindingKind, Subject
from core.model.words import duration, listing


class Advice(Frozen):
    """An action's wording and sizing for the findings that it covers."""

    title: str
    how: str
    """What a person would do by hand, with fields between backticks and no name from the cluster."""
    risks: tuple[Reason, ...] = ()
    sizes: dict[str, int] = {}


class Remedy(Frozen):
    """An action for some findings. It needs no repository."""

    action: str
    target: Subject
    teams: tuple[str, ...]
    """Every team that the change would reach, whether or not it has a finding."""
    node_pool: str | None
    channel: str | None = None
    findings: tuple[Finding, ...]
    advice: Advice
    weekly_cash_usd: float = 0
    starts: UnblockedJob | None = None

    @property
    def team(self) -> str | None:
        """Whose decision it is. None is the platform team."""
        return self.teams[0] if len(self.teams) == 1 else None

    @property
    def is_urgent(self) -> bool:
        """Someone is waiting for a stalled job's result, so its team is told at once."""
        return any(finding.kind is FindingKind.STALLED for finding in self.findings)

    @property
    def what_it_starts(self) -> str | None:
        if not self.starts:
            return None
        these = f"these {len(self.findings):,}" if self.findings[1:] else "this"
        job = f"a job that has waited {duration(self.starts.waited_hours)}"
        if self.starts.unless:
            return f"Freeing {these} makes room for {job}. Not checked: {listing(self.starts.unless)}."
        return f"Freeing {these} starts {job}."

    @property
    def decision_note(self) -> str | None:
        return next((finding.decision_note for finding in self.findings if finding.decision_note), None)

    @property
    def is_referred(self) -> bool:
        """Whether the model's answer left it to a person."""
        return any(finding.referred_about for finding in self.findings)

    @property
    def weekly_cost_usd(self) -> float:
        return sum(finding.weekly_cost_usd for finding in self.findings)

    @property
    def weekly_rate_usd(self) -> float:
        return sum(finding.weekly_rate_usd for finding in self.findings)

    @property
    def weekly_rate_hours(self) -> float:
        return sum(finding.weekly_rate_usd / finding.price.usd_per_gpu_hour for finding in self.findings)

    @property
    def usd_per_gpu_hour(self) -> float:
        return self.weekly_rate_usd / hours if (hours := self.weekly_rate_hours) else 0

    @property
    def card(self) -> str:
        """A team whose namespaces name two channels gets a card in each, since whoever sees a card may approve it."""
        return fingerprint(self.team, self.node_pool, self.channel)

    def id_in(self, cluster: str) -> str:
        return fingerprint(cluster, self.target.key, self.action)


class Edit(Frozen):
    """Changed lines of one file, as they are shown."""

    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def diff(self) -> list[str]:
        return [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)]


class Proposal(Remedy):
    """A remedy with its edits, or with the reason why there are none."""

    id: str
    edits: tuple[Edit, ...] = ()
    repo: str | None = None
    cautions: tuple[Reason, ...] = ()
    """What only the source shows, beside the advice's own risks."""
    no_edit_because: Reason | None = None
    snippet: str | None = None
    """What to paste, where the source could not be found."""
    pointer: str | None = None
    """How to tell gpuwaste where it is."""

    @property
    def risks(self) -> tuple[Reason, ...]:
        return (*self.advice.risks, *self.cautions)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(edit.path for edit in self.edits))

    @property
    def revision(self) -> str:
        """Changes with the lines or the workloads, but not with the figures, which move every hour."""
        lines = [(edit.path, edit.removed, edit.added) for edit in self.edits]
        return fingerprint(self.repo, lines, sorted(finding.key for finding in self.findings))


class FileChange(Frozen):
    path: str
    before: str | None
    """None for a new file."""
    after: str
