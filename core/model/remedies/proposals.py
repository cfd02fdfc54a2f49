"""The steps from findings to changed lines: a remedy says what to do, and a proposal adds the edits that do it."""

from core.model.base import HOURS_A_WEEK, Frozen, fingerprint
from core.model.cluster.scheduling import UnblockedJob
from core.model.reasons import Reason
from core.model.remedies.kept import KeptWorkload
from core.model.waste.findings import Finding, FindingKind, Subject
from core.model.words import duration, listing


class Advice(Frozen):
    """What an action says about the findings that it covers, and the sizes that it has worked out."""

    title: str
    how: str
    """What a person would do by hand, with fields between backticks and no name from the cluster."""
    risks: tuple[Reason, ...] = ()
    sizes: dict[str, int] = {}
    """The numbers that go into the edit, such as a timeout, by name."""
    what: str = ""
    """What changes, from what to what, and why, for a reviewer who has seen nothing else."""
    freed_gpus: float | None = None
    """How many GPUs these sizes would free, where that need not be all that the findings count as wasted."""


class Remedy(Frozen):
    """One action on one target, for the findings that it would fix. It can be made without a repository."""

    action: str
    target: Subject
    teams: tuple[str, ...]
    """Every team that the change would reach, whether or not it has a finding."""
    node_pool: str | None
    channel: str | None = None
    findings: tuple[Finding, ...]
    advice: Advice
    weekly_cash_usd: float = 0
    """The part of the weekly rate that would leave the bill, because whole nodes could go."""
    starts: UnblockedJob | None = None
    """The waiting job that the change would make room for."""
    enough_to_start: int | None = None
    """How many of its workloads would have to go for that."""
    kept: tuple[KeptWorkload, ...] = ()
    """The snoozed and kept workloads that the change would reach all the same."""
    is_gentler: bool = False
    """Whether it is its action's lesser form, such as one replica in place of none."""

    @property
    def counted(self) -> tuple[Finding, ...]:
        """The findings that its figures count: its own, and those of the kept workloads that it would stop too."""
        return (*self.findings, *(one.finding for one in self.kept if one.finding))

    @property
    def team(self) -> str | None:
        """The team that decides on it, or None for the platform team."""
        return self.teams[0] if len(self.teams) == 1 else None

    @property
    def is_urgent(self) -> bool:
        """Whether its team is told at once. Someone is waiting for a stalled job's result."""
        return any(finding.kind is FindingKind.STALLED for finding in self.findings)

    @property
    def what_it_starts(self) -> str | None:
        """A sentence on the waiting job that the change would make room for."""
        if not self.starts:
            return None
        these = f"these {len(self.counted):,}" if len(self.counted) > 1 else "this"
        if self.enough_to_start and self.enough_to_start < len(self.counted):
            these = f"{self.enough_to_start:,} of {these}"
        job = f"a job that has waited {duration(self.starts.waited_hours)}"
        if self.starts.unless:
            return f"Freeing {these} makes room for {job}. Not checked: {listing(self.starts.unless)}."
        return f"Freeing {these} starts {job}."

    @property
    def decision_note(self) -> str | None:
        """Claude's reason for its choice, or why its answer was not taken."""
        return next((finding.decision_note for finding in self.findings if finding.decision_note), None)

    @property
    def is_referred(self) -> bool:
        """Whether Claude's answer left the decision to a person."""
        return any(finding.referred_about for finding in self.findings)

    @property
    def weekly_cost_usd(self) -> float:
        return sum(finding.weekly_cost_usd for finding in self.counted)

    @property
    def weekly_rate_usd(self) -> float:
        return sum(finding.weekly_rate_usd for finding in self.counted)

    @property
    def weekly_rate_hours(self) -> float:
        """The GPU-hours that are wasted each week if nothing changes."""
        return sum(finding.weekly_rate_usd / finding.price.usd_per_gpu_hour for finding in self.counted)

    @property
    def weekly_saving_hours(self) -> float:
        """The GPU-hours that the change is estimated to free each week."""
        freed = self.advice.freed_gpus
        return self.weekly_rate_hours if freed is None else freed * HOURS_A_WEEK

    @property
    def weekly_saving_usd(self) -> float:
        return self.weekly_saving_hours * self.usd_per_gpu_hour

    @property
    def usd_per_gpu_hour(self) -> float:
        """The mean price of the wasted GPU-hours."""
        return self.weekly_rate_usd / self.weekly_rate_hours if self.weekly_rate_hours else 0

    @property
    def card(self) -> str:
        """The id of the Slack card that it belongs on.

        A team whose namespaces name two channels gets a card in each, since whoever sees a card may approve it.
        """
        return fingerprint(self.team, self.node_pool, self.channel)

    def id_in(self, cluster: str) -> str:
        """Returns the id of its proposal. It is stored and is part of a branch name, so it must never change."""
        return fingerprint(cluster, self.target.key, self.action)


class Edit(Frozen):
    """One run of changed lines in one file, for showing as a diff."""

    path: str
    line: int
    removed: tuple[str, ...]
    added: tuple[str, ...]
    parents: tuple[str, ...] = ()
    """The lines that open the blocks around it, the outermost first."""
    is_new_file: bool = False

    @property
    def diff(self) -> list[str]:
        return [*(f"-{line}" for line in self.removed), *(f"+{line}" for line in self.added)]


class Proposal(Remedy):
    """A remedy with its edits, or with the reason why there are none."""

    id: str
    edits: tuple[Edit, ...] = ()
    repo: str | None = None
    cautions: tuple[Reason, ...] = ()
    """Risks that only the repository shows, beside the advice's own."""
    proofs: tuple[Reason, ...] = ()
    """What shows that each edited file is the source, a sentence for each."""
    no_edit_because: Reason | None = None
    snippet: str | None = None
    """The YAML to paste by hand, where the source could not be found."""
    pointer: str | None = None
    """How to tell gpuwaste where the source is."""
    gentler: "Proposal | None" = None
    """The lesser change that may be approved in its place."""

    @property
    def lines(self) -> list[tuple[str, tuple[str, ...], tuple[str, ...]]]:
        """What each edit removes from its file and adds to it, wherever in the file that is."""
        return [(edit.path, edit.removed, edit.added) for edit in self.edits]

    @property
    def risks(self) -> tuple[Reason, ...]:
        return (*self.advice.risks, *self.cautions)

    @property
    def paths(self) -> list[str]:
        return list(dict.fromkeys(edit.path for edit in self.edits))

    @property
    def revision(self) -> str:
        """A hash of the changed lines and the workloads, so that a button approves just what was shown.

        The figures are left out, since they move every hour.
        """
        kept = sorted(one.subject.key for one in self.kept)
        return fingerprint(self.repo, self.lines, sorted(finding.key for finding in self.findings) + kept)


class FileChange(Frozen):
    """The whole text of one file before and after a change."""

    path: str
    before: str | None
    """The old text, or None for a new file."""
    after: str
