"""Turn a scan into proposals against the repository's latest commit."""

from collections.abc import Collection
from dataclasses import dataclass, field

from core.artifacts.index import Index
from core.artifacts.render import Rendered, render
from core.decision.remedies import group
from core.model.findings import Survey
from core.pricing.cash import weekly_cash
from core.pricing.rates import PricingSettings
from core.repos.github_repo import Checkout, GitHubRepo


@dataclass
class Drafter:
    repo: GitHubRepo
    cluster: str
    pricing: PricingSettings
    _latest: tuple[Checkout, Index] | None = field(default=None, init=False)

    def base(self) -> tuple[Checkout, Index]:
        """Read and indexed once per commit."""
        commit, latest = self.repo.head(), self._latest
        if not latest or latest[0].commit != commit:
            checkout = self.repo.checkout(commit)
            latest = self._latest = checkout, Index.of(checkout.files)
        return latest

    def draft(self, survey: Survey, held: Collection[str], index: Index) -> dict[str, Rendered]:
        """By proposal id, leaving out the workloads that are snoozed or kept."""
        drafts = {}
        for remedy in group((finding for finding in survey.findings if finding.key not in held), survey):
            cash = round(weekly_cash(remedy.findings, survey.inventory.nodes, self.pricing), 2)
            rendered = render(remedy.model_copy(update={"weekly_cash_usd": cash}), self.cluster, index, survey)
            drafts[rendered.proposal.id] = rendered
        return drafts
