"""Tells whoever snoozed or kept a workload that a pull request reaches it anyway, at its opening and its merge."""

from collections import defaultdict
from dataclasses import dataclass

import structlog

from bot.blocks.keeper import keeper_notice
from bot.delivery.posting import Poster
from bot.delivery.workspace import SlackRefusedError
from core.ledger.leases import exclusive
from core.ledger.records import KEEPER
from core.model.base import fingerprint, replace
from core.model.remedies.kept import KeptWorkload
from core.model.remedies.offers import Offer, OfferState
from core.service.pulls.offers import change_offer

log = structlog.get_logger()


@dataclass(frozen=True)
class KeeperDelivery:
    poster: Poster

    def tell_all(self) -> None:
        """Sends each message that is due. It runs every minute, and so makes up for an outage of Slack."""
        ledger = self.poster.ledger
        with exclusive(ledger.connection, "keepers"):
            for offer in ledger.transact(lambda tx: tx.offers.all()).values():
                if offer.state in (OfferState.OPENED, OfferState.MERGED):
                    for keeper, kept in _untold(offer).items():
                        self._tell(offer, keeper, kept)

    def _tell(self, offer: Offer, keeper: str, kept: list[KeptWorkload]) -> None:
        poster = self.poster
        news = tuple(_news_of(offer, one) for one in kept)
        key = KEEPER + fingerprint(offer.pull_url, news)
        is_shadow = poster.settings.shadow
        try:
            if not poster.posted(key):
                channel = poster.platform_channel() if is_shadow else poster.workspace.direct_channel(keeper)
                poster.post(key, channel, keeper_notice(offer, kept, is_shadow))
        except SlackRefusedError as error:  # they may have left, and the pull request names them
            log.warning("a keeper could not be told", user=keeper, cause=str(error))
        change_offer(
            poster.ledger, offer.proposal.id, lambda stored: replace(stored, keepers_told=stored.keepers_told + news)
        )


def _untold(offer: Offer) -> dict[str, list[KeptWorkload]]:
    """Returns, by keeper, the workloads of which they have not heard since the offer entered its state."""
    by_keeper = defaultdict(list)
    for kept in offer.proposal.kept:
        if kept.keeper and _news_of(offer, kept) not in offer.keepers_told:
            by_keeper[kept.keeper].append(kept)
    return by_keeper


def _news_of(offer: Offer, kept: KeptWorkload) -> str:
    return fingerprint(offer.state, kept.keeper, kept.subject.key)
