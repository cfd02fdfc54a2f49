"""Direct messages to the owners of idle workloads."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from sandbox.cluster import Cluster, Node, quiet
from sandbox.slack.controls import buttons
from tests.support import loaded, replica
from tests.support.bot import PLATFORM, labels_of, running_bot, text_of

pytestmark = pytest.mark.slow

ONE = "one@example.com"


def test_an_idle_notebooks_owner_is_told_once_how_long_how_much_and_where_to_stop_it(bot):
    bot.restart(notebook_urls={"hub": "https://hub.example.com/hub/"})
    bot.scan(hours_ago=2)
    bot.scan(hours_ago=0)
    (message,) = bot.slack.messages(ONE)
    for part in ("one@example.com holds 1 GPU (A100 80GB) and has done no GPU work for 15 days", "*$672*"):
        assert part in text_of(message)
    assert labels_of(message) == ["Go and stop it", "Still need it", "Keep 90 days", "Why?"]
    assert next(buttons(message))["url"] == "https://hub.example.com/hub/home"
    bot.slack.click(message, "Go and stop it")  # Slack wants even a link acknowledged


@pytest.mark.parametrize(("label", "verb"), [("Still need it", "snoozed"), ("Keep", "kept")])
def test_the_owners_answer_takes_the_notebook_off_the_card_and_can_be_undone(bot, label, verb):
    bot.scan()
    bot.press(ONE, label)
    assert labels_of(bot.card(ONE)) == ["Undo"]
    assert "An idle timeout can still stop the notebook" in text_of(bot.card(ONE))
    (card,) = bot.saying(PLATFORM, f"<@{bot.slack.user_id(ONE)}> {verb} `{ONE}`")
    assert "Approve" not in labels_of(card)
    bot.press(ONE, "Undo")
    assert [labels_of(message)[0] for message in bot.slack.messages(ONE)] == ["Still need it"]


def test_a_user_name_is_never_guessed_and_the_card_names_who_could_not_be_told(bot):
    bot.scan()
    assert bot.slack.messages("two@example.com") == []
    assert len(bot.saying(PLATFORM, "Not reached in Slack, and so not told: two.")) == 1
    bot.restart(email_domain="example.com")
    bot.scan()
    assert "*$32*" in text_of(bot.card("two@example.com"))
    assert bot.saying(PLATFORM, "Not reached in Slack") == []


def test_each_quiet_spell_gets_its_own_message(bot):
    bot.restart(user_emails={"two": "two@example.com"})
    for hours_ago in (12, 11, 7, 1):
        bot.scan(hours_ago)
    assert len(bot.slack.messages("two@example.com")) == 2


def test_a_spell_that_outlasts_the_history_is_still_one_spell(bot):
    for hours_ago in (395, 200, 0):
        bot.scan(hours_ago)
    assert len(bot.slack.messages(ONE)) == 1


def test_more_clicks_neither_repeat_nor_shorten_a_keep(bot):
    bot.scan()
    message = bot.card(ONE)
    for label in ("Keep", "Keep", "Still need it"):
        bot.slack.click(message, label)
        bot.work()
    assert [deed.what for deed in bot.worker.ledger.transact(lambda tx: tx.audit.all()).values()] == ["kept"]
    assert "is kept already" in bot.slack.ephemerals[-1]["text"]


def test_an_owner_may_undo_anothers_keep_for_their_own_notebook_and_is_not_accused_anew(bot):
    bot.restart(email_domain="example.com")
    bot.scan(hours_ago=12)
    bot.slack.click(*bot.saying(PLATFORM, "timeout: 14400"), "Keep")
    bot.work()
    bot.scan(hours_ago=7)
    bot.press("two@example.com", "Undo")
    assert list(bot.worker.ledger.transact(lambda tx: tx.holds.all())) == ["hub/Pod/jupyter-one-example-com"]
    assert "had done no GPU work" in text_of(bot.card("two@example.com"))


def test_an_owner_whom_slack_will_not_deliver_to_is_named_on_the_card(bot):
    bot.slack.fail("conversations.open", "user_disabled")
    bot.scan()
    assert len(bot.saying(PLATFORM, f"not told: {ONE} and two.")) == 1


def test_a_message_waits_for_working_hours_in_the_owners_time_zone(bot):
    zone = bot.slack.time_zones[ONE] = "Asia/Tokyo"
    nine = next(n for n in range(24) if (bot.now - timedelta(hours=n)).astimezone(ZoneInfo(zone)).hour == 9)
    bot.restart(working_hours="09:00-17:00")
    bot.scan(hours_ago=nine + 1)
    assert bot.slack.messages(ONE) == []
    bot.scan(hours_ago=nine)
    assert len(bot.slack.messages(ONE)) == 1


def test_a_message_that_had_to_wait_is_not_sent_once_its_notebook_works_again(bot):
    bot.scan(hours_ago=12)
    bot.restart(email_domain="example.com")
    bot.scan(hours_ago=7)
    assert bot.slack.messages("two@example.com") == []


def test_an_annotation_names_the_owner_of_any_workload(redis_url):
    pod = replica("ml", "idle", [quiet()], "n", owner_annotations={"gpu-waste/owner": ONE})
    with (
        loaded(Cluster([Node("n", "a100")], [pod], hours=10, interval=240)) as store,
        running_bot(store, redis_url, {"a.yaml": ""}, [], [ONE]) as bot,
    ):
        bot.scan()
        assert "Your Deployment ml/idle holds 1 GPU" in text_of(bot.card(ONE))


def test_why_explains_the_notebook_to_its_owner(bot):
    bot.scan()
    bot.press(ONE, "Why?")
    (answer,) = bot.slack.ephemerals
    assert (answer["channel"], answer["user"]) == (bot.slack.channel_id(ONE), bot.slack.user_id(ONE))
    assert "Idle: no GPU work for 15 days" in text_of(answer)


def test_the_message_stays_in_the_present_tense_while_the_notebook_is_idle(bot):
    bot.scan(hours_ago=2)
    bot.press(ONE, "Still need it")
    bot.scan(hours_ago=0)
    bot.press(ONE, "Undo")
    assert "holds 1 GPU (A100 80GB) and has done no GPU work" in text_of(bot.card(ONE))


def test_when_still_need_it_runs_out_the_old_message_says_so_and_the_owner_is_asked_again(bot):
    bot.scan(hours_ago=170)
    bot.press(ONE, "Still need it")
    bot.scan(hours_ago=1)
    old, new = bot.slack.messages(ONE)
    assert (labels_of(old), labels_of(new)[0]) == ([], "Still need it")
    assert "has run out" in text_of(old)


def test_the_old_message_is_mended_though_the_notebook_has_worked_meanwhile(bot):
    bot.restart(email_domain="example.com")
    bot.scan(hours_ago=170)
    bot.press("two@example.com", "Still need it")
    bot.scan(hours_ago=1)
    bot.scan(hours_ago=0)
    assert [labels_of(message)[:1] for message in bot.slack.messages("two@example.com")] == [[], ["Still need it"]]
