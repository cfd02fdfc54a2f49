"""The slash command and the App Home."""

import pytest

from core.ledger.jobs import Lane
from tests.support import eventually
from tests.support.bot import ME, PLATFORM, labels_of, text_of

ONE = "one@example.com"


def test_the_report_has_the_totals_and_the_largest_first(bot):
    assert "No scan has finished yet" in bot.ask("report")
    bot.scan()
    report = bot.ask(" Report ")
    assert report.startswith("7 GPUs idle, 0 jobs waiting, $3,412 a week")
    assert "The largest$1,344 · vision/ranker" in report
    assert "1 that could not be judged" in report


@pytest.mark.parametrize(
    ("text", "has", "lacks"),
    [
        ("report Vision", "Vision: $2,688 wasted", "nowhere/lost"),
        ("report lab", "lab: $704 wasted", "vision/ranker"),
        ("report visoin", "These have some: lab, nowhere", "$"),
        ("explain `vision/ranker`", "Idle: no GPU work for 15 days", "speech"),
        ("explain speech/wakes", "Also measured", "Idle:"),
        ("explain vision/rankr", "vision/ranker", "Idle:"),
        ("explain", "/gpuwaste explain NAMESPACE/NAME", "Looking"),
        ("help", "/gpuwaste undo", "$"),
        ("<!channel> please", "/gpuwaste report", "channel"),
    ],
)
def test_each_question_gets_its_own_answer(bot, text, has, lacks):
    bot.scan()
    answer = bot.ask(text)
    assert has in answer
    assert lacks not in answer
    assert "$" not in answer or "Priced at" in answer


def test_scan_scans_and_says_what_it_found(bot):
    assert bot.ask("scan") == "Scanned: 7 GPUs idle, 0 jobs waiting, $3,412 a week."
    assert len(bot.slack.messages("team-vision")) == 1


def test_decisions_lists_what_stands_and_undo_ends_ones_latest(bot):
    bot.scan(hours_ago=1)
    bot.press("team-search", "Snooze")
    bot.go_to(hours_ago=0)
    bot.press("team-vision", "Keep")
    assert "kept `vision/ranker`" in bot.ask("decisions")
    assert bot.ask("undo") == "vision/ranker can be proposed again."
    listed = bot.ask("decisions")
    assert "kept `vision/ranker`" not in listed
    assert "snoozed `search/unlisted`" in listed
    assert "me · undone · vision/ranker" in listed


def test_another_persons_decision_is_undone_only_from_its_cards_channel(bot):
    bot.scan()
    bot.press("team-vision", "Keep")
    assert "Only the person who decided" in bot.ask("undo vision/ranker", "team-speech", ONE)
    assert "can be proposed again" in bot.ask("undo vision/ranker", "team-vision", ONE)
    assert "no such Snooze or Keep" in bot.ask("undo vision/ranker")


def home_of(bot, user):
    bot.slack.open_home(user)
    eventually(lambda: bot.worker.ledger.transact(lambda tx: tx.backlog(Lane.QUICK)))
    bot.work()
    return bot.slack.home(user)


def test_the_home_has_a_persons_workloads_and_their_teams_items_and_no_others(bot):
    bot.slack.members.update({name: [ME] for name in (PLATFORM, "team-speech", "team-vision", "team-search")})
    bot.scan()
    bot.press("team-search", "Keep")
    bot.press("team-speech", "Snooze")
    home = home_of(bot, ONE)
    own, _, teams = text_of(home).partition("Open in your teams")
    assert "hub/jupyter-one-example-com" in own
    assert "jupyter-two" not in own
    assert "`Scale ranker to zero`\nAwaits a decision" in teams
    assert "SnoozedNothing.Kept" in teams
    assert "kept `search/unlisted`" in teams
    assert "lost" not in teams
    assert "waste of the last 7 days. Priced at $4.00 a GPU-hour" in teams
    assert labels_of(home) == []  # the Keep is another person's

    bot.slack.choose(home, "Snooze 30 days")
    bot.work()
    assert "snoozed `hub/jupyter-one-example-com`" in text_of(bot.slack.home(ONE))
    assert "snoozed `speech/train`" in text_of(home_of(bot, ME))
