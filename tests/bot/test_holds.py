"""Snooze and Keep: stored with who and when, outliving restarts, and undone in one click."""

from datetime import timedelta

import pytest

from tests.support.bot import ME, PLATFORM, labels_of, text_of


def holds(bot):
    return bot.worker.ledger.transact(lambda tx: tx.holds.all())


@pytest.mark.parametrize(("label", "verb", "days"), [("Snooze", "snoozed", 7), ("Keep", "kept", 90)])
def test_a_hold_is_stored_with_who_and_when_and_can_be_undone(bot, label, verb, days):
    bot.scan()
    bot.press("team-vision", label)
    ((key, hold),) = holds(bot).items()
    me = bot.slack.user_id(ME)
    assert (key, hold.by, hold.at, hold.until) == ("vision/Deployment/ranker", me, bot.now, bot.now + timedelta(days))
    assert f"<@{me}> {verb} `vision/ranker`" in text_of(bot.card("team-vision"))

    bot.restart()
    bot.scan()
    bot.press("team-vision", "Undo")
    assert holds(bot) == {}
    (card,) = bot.slack.messages("team-vision")
    assert labels_of(card)[0] == "Approve"


def test_an_approve_from_a_stale_screen_opens_nothing_after_keep(bot):
    bot.scan()
    stale = bot.card("team-vision")
    bot.press("team-vision", "Keep")
    bot.slack.click(stale, "Approve")
    bot.work()
    assert bot.github.pulls == []
    assert "Undo that first" in bot.slack.ephemerals[-1]["text"]


def test_a_snooze_that_runs_out_brings_a_new_card(bot):
    bot.scan(hours_ago=200)
    bot.press("team-vision", "Snooze")
    bot.scan(hours_ago=33)
    assert [labels_of(card) for card in bot.slack.messages("team-vision")] == [["Undo"]]
    bot.scan(hours_ago=31)
    old, new = bot.slack.messages("team-vision")
    assert (labels_of(old), labels_of(new)[0]) == ([], "Approve")


def test_a_hold_follows_each_workload_into_another_grouping(bot):
    bot.scan()
    (card,) = (card for card in bot.slack.messages(PLATFORM) if "Approve" in labels_of(card))
    bot.slack.click(card, "Keep")
    bot.work()
    assert len(holds(bot)) == 2
    bot.restart(user_teams={"one@example.com": "search", "two": "search"})
    bot.scan()
    assert not any("notebooks" in text_of(card) for card in bot.slack.messages("team-search"))
