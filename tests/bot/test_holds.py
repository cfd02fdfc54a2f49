"""Snooze and Keep: stored with who and when, outliving restarts, and undone in one click."""

from datetime import timedelta

import pytest

from core.service.proposals.planner import ProposalPlanner
from sandbox.cluster import Cluster, Namespace, Node, quiet
from tests.support import eventually, loaded, replica
from tests.support.bot import FILES, ME, PLATFORM, labels_of, running_bot, text_of

pytestmark = pytest.mark.slow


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


@pytest.mark.parametrize(("label", "days"), [("Snooze 1 day", 1), ("Snooze 30 days", 30), ("Keep a year", 365)])
def test_the_menu_has_other_lengths(bot, label, days):
    bot.scan()
    bot.slack.choose(bot.card("team-vision"), label)
    bot.work()
    assert [hold.until for hold in holds(bot).values()] == [bot.now + timedelta(days)]


def test_the_form_holds_the_chosen_workloads_with_a_reason_and_the_rest_stay_on_offer(bot):
    bot.scan()
    bot.slack.choose(*bot.saying(PLATFORM, "timeout: 14400"), "Choose workloads")
    eventually(bot.slack.modal)
    bot.slack.submit({"For how long": "Keep 90", "Which workloads": "two", "Why": "<!here> `thesis`"})
    bot.work()
    assert {key: hold.reason for key, hold in holds(bot).items()} == {"hub/Pod/jupyter-two": "<!here> `thesis`"}
    (card,) = bot.saying(PLATFORM, "kept `two`")
    assert "Reason: `&lt;!here&gt; 'thesis'`" in text_of(card)
    assert "one@example.com" in text_of(card)
    assert labels_of(card) == ["Approve", "Snooze 7 days", "Keep 90 days", "Undo"]


def test_a_hold_ends_early_only_once_the_gpus_have_doubled_and_says_so(redis_url):
    ages = {"a": 300, "b": 300, "c": 200, "d": 100}
    pods = [replica("vision", "ranker", [quiet()], "n", f"x7k2{name}", age=age) for name, age in ages.items()]
    cluster = Cluster([Node("n", "serving", 4)], pods, [Namespace("vision", "vision", "team-vision")], interval=240)
    cluster.hours, cluster.state.allowlist = 300, True
    with loaded(cluster, False) as store, running_bot(store, redis_url, FILES, ["team-vision"]) as bot:
        bot.scan(hours_ago=210)
        bot.press("team-vision", "Keep")
        bot.scan(hours_ago=110)
        assert len(holds(bot)) == 1
        bot.scan(hours_ago=1)
        bot.scan(hours_ago=0)
        assert holds(bot) == {}
        _, new = bot.slack.messages("team-vision")
        assert "was kept with 2 GPUs, and is back early because it now holds 4 GPUs" in text_of(new)


def test_a_keep_that_arrives_while_edits_are_planned_is_respected(bot, monkeypatch):
    bot.scan()
    plan_edits = ProposalPlanner.plan_edits
    clicks = ["Keep 90 days"]

    def plan_while_someone_clicks(planner, *arguments):
        if clicks:
            bot.slack.click(bot.card("team-vision"), clicks.pop())
            bot.worker.work_once(bot.worker.streams[0])
        return plan_edits(planner, *arguments)

    monkeypatch.setattr(ProposalPlanner, "plan_edits", plan_while_someone_clicks)
    bot.scan()

    held = bot.app.ledger.standing_holds()
    offers = bot.app.ledger.transact(lambda tx: tx.offers.all()).values()
    offered = {finding.key for offer in offers if offer.state == "offered" for finding in offer.proposal.findings}
    assert held
    assert offered.isdisjoint(held)
