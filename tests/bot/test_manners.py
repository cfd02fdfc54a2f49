"""When the bot speaks, where, and how often."""

from zoneinfo import ZoneInfo

import pytest

from sandbox.cluster import Cluster, Node, busy, until
from tests.support import loaded, replica
from tests.support.bot import FILES, PLATFORM, labels_of, running_bot, text_of

pytestmark = pytest.mark.slow

PLACES = ("team-vision", "team-speech", "team-search", PLATFORM, "one@example.com")


def counts(bot):
    return [len(bot.slack.messages(place)) for place in PLACES]


def daily(bot, hours_ago, zone="UTC"):
    """The cron for that moment's time of day."""
    bot.go_to(hours_ago)
    local = bot.now.astimezone(ZoneInfo(zone))
    return f"{local.minute} {local.hour} * * *"


def test_new_cards_wait_for_the_schedule_in_its_time_zone_but_a_stall_does_not(bot):
    bot.restart(schedule=daily(bot, -2, "Asia/Kolkata"), timezone="Asia/Kolkata")
    bot.scan(hours_ago=0)
    bot.tick(hours_ago=-1.9)
    assert counts(bot) == [0, 1, 0, 0, 1]
    bot.tick(hours_ago=-2)
    assert counts(bot) == [1, 1, 1, 2, 1]


def test_a_card_is_edited_at_once_whatever_the_schedule(bot):
    bot.restart(schedule=daily(bot, 21))
    bot.scan(hours_ago=22)
    bot.tick(hours_ago=21)
    bot.scan(hours_ago=10)
    assert "no longer needed" in text_of(bot.card("team-speech"))


def test_a_channel_gets_its_costliest_cards_up_to_the_cap_and_the_rest_a_day_later(bot):
    bot.restart(cards_per_channel=1, team_channels={"vision": "team-safety", "nowhere": "team-safety"})
    bot.scan(hours_ago=0)
    bot.tick(hours_ago=-23)
    assert ["vision/ranker" in text_of(card) for card in bot.slack.messages("team-safety")] == [True]
    bot.tick(hours_ago=-25)
    assert "nowhere/lost" in text_of(bot.card("team-safety"))


def test_a_pilot_reaches_its_teams_alone(bot):
    bot.restart(pilot_teams=["Speech"], email_domain="example.com")
    bot.scan()
    assert counts(bot) == [0, 1, 0, 0, 0]
    assert len(bot.slack.messages("two@example.com")) == 1


def test_in_shadow_mode_only_the_platform_channel_hears_and_leaving_it_tells_the_teams(bot):
    bot.restart(shadow=True)
    bot.scan()
    assert counts(bot) == [0, 0, 0, 6, 0]
    said = "".join(map(text_of, bot.slack.messages(PLATFORM)))
    assert "this would go to #team-vision." in said
    assert "this would go to one@example.com." in said

    bot.restart()
    bot.scan()
    assert counts(bot) == [1, 1, 1, 6, 1]
    assert "vision/ranker" not in "".join(map(text_of, bot.slack.messages(PLATFORM)))


def test_an_ignored_card_gets_one_reminder_in_its_thread_and_a_decided_one_none(bot):
    bot.scan(hours_ago=300)
    bot.press("team-search", "Keep")
    bot.scan(hours_ago=230)
    assert len(bot.slack.messages("team-vision")) == 1
    for hours_ago in (227, 226, 100, 0):
        bot.scan(hours_ago)
    card, reminder = bot.slack.messages("team-vision")
    assert (reminder["thread_ts"], len(bot.slack.messages("team-search"))) == (card["ts"], 1)
    assert "costs $1,344 a week" in reminder["text"]


def test_shadow_mode_reminds_nobody_under_a_card_from_before(bot):
    bot.scan(hours_ago=100)
    bot.restart(shadow=True, cards_per_channel=1)
    bot.scan(hours_ago=0)
    assert counts(bot)[:3] == [1, 1, 1]


def test_a_card_that_cannot_be_edited_is_posted_again_only_after_a_week(bot):
    bot.restart(remind_after_days=0)
    bot.slack.fail("chat.update", "edit_window_closed", times=100)
    posted = []
    for hours_ago in (300, 299, 298, 100):
        bot.scan(hours_ago)
        posted.append(len(bot.slack.messages("team-vision")))
    assert posted == [1, 1, 1, 2]


def test_other_waste_on_a_card_that_has_scrolled_away_gets_a_new_message(redis_url):
    pods = [replica("ml", name, [until(hours, busy())], "n", age=300) for name, hours in (("a", 250), ("b", 60))]
    cluster = Cluster([Node("n", "n", 2)], pods, hours=300, interval=240)
    with loaded(cluster) as store, running_bot(store, redis_url, FILES, [], remind_after_days=0) as bot:
        for hours_ago in (200, 100, 20, 0):
            bot.scan(hours_ago)
        old, new = bot.saying(PLATFORM, "card about n") + bot.saying(PLATFORM, "ml/b")
        assert (labels_of(old), new["ts"] > old["ts"]) == ([], True)


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("is_archived", "name another in team_channels"),
        ("not_in_channel", "Invite it there"),
        ("channel_not_found", "name another in team_channels"),
        ("restricted_action", "may not post in #team-vision. Allow it"),
    ],
)
def test_a_closed_channels_card_goes_to_the_platform_once_with_the_fix(bot, error, fix):
    bot.slack.shut("team-vision", error)
    bot.scan()
    bot.scan()
    (card,) = bot.saying(PLATFORM, "vision/ranker")
    assert fix in text_of(card)
    assert labels_of(card)[0] == "Approve"


def test_a_card_moves_home_once_the_bot_is_invited_and_away_if_its_channel_is_archived(bot):
    bot.slack.shut("team-vision", "not_in_channel")
    bot.scan()
    bot.slack.reopen("team-vision")
    bot.restart()
    bot.scan()
    assert (len(bot.slack.messages("team-vision")), bot.saying(PLATFORM, "vision/ranker")) == (1, [])
    bot.slack.shut("team-vision", "is_archived")
    bot.restart()
    bot.scan()
    assert len(bot.saying(PLATFORM, "vision/ranker")) == 1


def test_the_digest_comes_once_a_week_with_shares_trend_decisions_and_savings(bot):
    bot.go_to(hours_ago=0)
    bot.restart(digest_schedule=f"{bot.now:%M %H * * %a}", remind_after_days=0)
    bot.scan(hours_ago=167.9)
    bot.press("team-search", "Keep")
    bot.scan(hours_ago=1)
    assert bot.saying(PLATFORM, "The week in GPUs") == []

    bot.scan(hours_ago=0)
    bot.tick(hours_ago=-100)
    (digest,) = bot.saying(PLATFORM, "The week in GPUs")
    for part in (
        "$3,412 wasted",
        "Down $1,964 from $5,376 the week before",
        "By team$2,688 · vision$672 · nowhere$52 · speech",
        "By pool$2,688 · serving$704 · lab$20 · training",
        "No job is waiting.",
        "Decisions1 kept.",
        "No merge was measured",
        "$1,344 is cash saved",
    ):
        assert part in text_of(digest)
    bot.tick(hours_ago=-168)
    assert len(bot.saying(PLATFORM, "The week in GPUs")) == 2
