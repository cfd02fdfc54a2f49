"""A merged change has a way back: one pull request that undoes just its lines."""

from datetime import timedelta

import pytest

from core.model.base import replace
from core.model.remedies.offers import OfferEvent
from core.service.proposals.reconcile import offers_after_scan
from core.service.pulls.offers import apply_event
from tests.support.bot import FILES, PLATFORM, labels_of, text_of

pytestmark = pytest.mark.slow

RANKER = "apps/ranker.yaml"
TEAM = "team-vision"


@pytest.fixture
def bot(bot):
    bot.scan()
    bot.press(TEAM, "Approve")
    bot.github.push({"notes.txt": "A reviewer's own commit."}, bot.github.pulls[0]["head"])
    bot.github.merge(1)
    bot.follow()
    return bot


def offers(bot):
    return bot.app.ledger.transact(lambda tx: tx.offers.all())


def test_restore_opens_one_pull_request_on_todays_base_and_counts_as_a_keep(bot):
    today = "# A new first line.\n" + bot.github.files()[RANKER].replace("1.4.2", "1.5.0")
    bot.github.push({RANKER: today})
    bot.github.fail("POST", "/pulls", 502, is_performed=True)
    card = bot.card(TEAM)
    for _ in range(3):
        bot.slack.click(card, "Restore")
    bot.work()

    _, pull = bot.github.pulls
    assert bot.github.files(pull["head"]) == bot.github.files() | {RANKER: today.replace("replicas: 0", "replicas: 2")}
    assert (pull["title"], pull["reviewers"]) == ('Undo "Scale ranker to zero"', ["acme/platform", "acme/vision"])
    (hold,) = bot.app.ledger.standing_holds().values()
    assert (hold.subject.name, hold.kind, hold.until) == ("ranker", "keep", bot.now + timedelta(days=90))
    assert "Restore" not in labels_of(bot.card(TEAM))

    bot.github.merge(2)
    bot.follow()
    assert "Pull request #2>* has undone it" in text_of(bot.card(TEAM))
    assert {"asked to restore", "restored"} < {
        event.what for event in bot.app.ledger.transact(lambda tx: tx.audit.all()).values()
    }


def test_lines_that_have_changed_since_are_not_guessed_at(bot):
    bot.github.push({RANKER: FILES[RANKER].replace("replicas: 2", "replicas: 5")})
    bot.press(TEAM, "Restore")
    assert len(bot.github.pulls) == 1
    assert "Not restored. What it changed in apps/ranker.yaml has been changed" in text_of(bot.card(TEAM))
    assert "Restore" in labels_of(bot.card(TEAM))


def test_after_its_pull_request_is_closed_it_can_be_asked_for_again(bot):
    bot.press(TEAM, "Restore")
    bot.github.close(2)
    bot.follow()
    bot.now += timedelta(minutes=1)
    bot.press(TEAM, "Restore")
    assert [pull["state"] for pull in bot.github.pulls] == ["closed", "closed", "open"]


def test_the_command_is_for_those_who_could_have_approved(bot):
    assert "#1 (Scale ranker to zero)" in bot.ask("restore", TEAM)
    assert "from the channel that has its card" in bot.ask("restore ranker", PLATFORM)
    bot.restart(approvers={"vision": ["leads"]})
    assert "Only members of leads may restore this" in bot.ask("restore ranker", TEAM)
    assert (len(bot.github.pulls), bot.app.ledger.standing_holds()) == (1, {})

    bot.restart()
    bot.ask("restore #1", TEAM)
    assert len(bot.github.pulls) == 2


def test_it_outlasts_the_measuring_and_a_new_proposal_for_the_same_workload_by_90_days(bot):
    old_card = bot.card(TEAM)
    (merged,) = (offer for offer in offers(bot).values() if offer.was_merged)
    apply_event(bot.app.ledger, merged, OfferEvent.MEASURE)
    bot.scan()
    bot.scan()
    assert not offers(bot)[merged.proposal.id].was_merged

    scan_result = bot.app.scanner.scan(bot.now)
    for days, is_there in ((89, True), (90, False)):
        later = replace(scan_result.inventory, at=(bot.now + timedelta(days)).timestamp())
        left = offers_after_scan(offers(bot), [], {}, {}, replace(scan_result, inventory=later))
        assert any(offer.can_be_restored for offer in left.values()) is is_there

    bot.slack.click(old_card, "Restore")
    bot.work()
    assert bot.github.files(bot.github.pulls[1]["head"])[RANKER] == FILES[RANKER]
