"""Who gets which card, what it shows, and when it is posted again."""

import pytest

from core.model.errors import GpuWasteError
from sandbox.cluster import Cluster, Node, between, busy, notebook, quiet
from tests.support import loaded
from tests.support.bot import FILES, PLATFORM, labels_of, running_bot, text_of


def test_a_card_shows_what_whose_the_cost_the_week_and_the_changed_line(bot):
    bot.scan()
    (card,) = bot.slack.messages("team-vision")
    for part in (
        "$1,344 wasted in serving",
        "Team vision",
        "*$1,344* · 336 GPU-hours",
        "*$1,344* a week",
        "vision/ranker · 2 GPUs · no GPU work for 15 days or more",
        "apps/ranker.yaml in acme/gitops",
        " spec:\n-  replicas: 2  # each takes a whole GPU\n+  replicas: 0  # each takes a whole GPU",
        "CPU-only traffic and local data go too",
        "from the gpu_price setting",
        "saves no cash while the nodes stay",
    ):
        assert part in text_of(card)
    (chart,) = (block["chart"] for block in card["blocks"] if block["type"] == "data_visualization")
    assert {s["name"]: {point["value"] for point in s["data"]} for s in chart["series"]} == {
        "Allocated": {2},
        "Active": {0},
    }
    assert labels_of(card) == ["Approve", "Scale to one", "Snooze 7 days", "Keep 90 days"]
    assert bot.github.pulls == []


def test_a_finding_with_no_edit_gets_advice_and_no_approve_button(bot):
    bot.scan()
    card = bot.card("team-search")
    assert "Set spec.replicas to 0 on the Deployment." in text_of(card)
    for part in ("the repository has no source of search/unlisted", "spec:\n  replicas: 0", "more_repos"):
        assert part in text_of(card)
    assert labels_of(card) == ["Snooze 7 days", "Keep 90 days"]


def test_a_stalled_jobs_team_is_told_before_the_waste_adds_up(bot):
    bot.scan()
    assert "$20 wasted in training" in text_of(bot.card("team-speech"))
    assert "gpuwaste never stops a job" in text_of(bot.card("team-speech"))


def test_the_platform_channel_gets_what_reaches_several_teams_or_has_no_channel(bot):
    bot.scan()
    hub, lost = sorted(map(text_of, bot.slack.messages(PLATFORM)), key=lambda text: "nowhere" in text)
    assert "affects speech and vision" in hub
    assert "+  timeout: 14400" in hub
    assert "gpuwaste is not in #team-nowhere" in lost


def test_a_setting_maps_a_team_to_another_channel(bot):
    bot.restart(team_channels={"nowhere": "#team-safety"})
    bot.scan()
    assert "nowhere/lost" in text_of(bot.card("team-safety"))


def test_what_is_under_the_threshold_gets_no_card_but_its_owner_is_still_told(bot):
    bot.restart(threshold=1000)
    bot.scan()
    assert [len(bot.slack.messages(name)) for name in ("team-vision", "team-search", PLATFORM)] == [1, 0, 0]
    assert len(bot.slack.messages("one@example.com")) == 1


def test_the_same_scan_again_says_nothing_even_after_a_restart(bot):
    bot.scan()
    calls = [call for call in bot.slack.calls if call.startswith("chat.")]
    bot.restart()
    bot.scan()
    assert [call for call in bot.slack.calls if call.startswith("chat.")] == calls


def test_a_card_closes_itself_when_the_workload_works_again(bot):
    bot.scan(hours_ago=22)
    bot.scan(hours_ago=10)
    (card,) = bot.slack.messages("team-speech")
    assert "~Scale wakes to zero~\nIt is no longer needed." in text_of(card)
    assert labels_of(card) == []


def test_missing_data_closes_no_card(bot):
    bot.scan(hours_ago=4)
    before = bot.card("team-safety")
    bot.scan(hours_ago=0)
    assert bot.slack.messages("team-safety") == [before]


@pytest.mark.slow
def test_a_workload_that_works_again_leaves_a_card_that_missing_data_keeps_open(redis_url):
    pods = [notebook("hub", "unseen", [quiet()], "a"), notebook("hub", "woken", [between(8, 0, busy())], "b")]
    cluster = Cluster([Node("a", "lab", blind=(9, 0)), Node("b", "lab")], pods, hours=100, interval=240)
    with loaded(cluster) as store, running_bot(store, redis_url, FILES, []) as bot:
        bot.scan(hours_ago=10)
        assert "woken" in text_of(bot.card(PLATFORM))
        bot.scan(hours_ago=4)
        assert ["woken" in text_of(card) for card in bot.saying(PLATFORM, "unseen")] == [False]


@pytest.mark.parametrize("fault", ["drop", "internal_error"])
def test_a_post_that_fails_or_goes_unanswered_arrives_once(bot, fault):
    bot.slack.fail("chat.postMessage", fault, times=6)
    bot.scan()
    places = ("team-vision", "team-speech", "team-search", PLATFORM, "one@example.com")
    assert [len(bot.slack.messages(place)) for place in places] == [1, 1, 1, 2, 1]


@pytest.mark.slow
def test_two_clusters_share_a_redis_and_nothing_else(bot):
    bot.scan()
    bot.press("team-vision", "Keep")
    bot.restart(cluster="second")
    bot.scan()
    assert [labels_of(card)[0] for card in bot.slack.messages("team-vision")] == ["Undo", "Approve"]


@pytest.mark.slow
def test_a_stall_gets_a_new_message_and_the_top_of_a_card_that_was_already_open(bot):
    bot.restart(pool_label="nvidia.com/gpu.present")
    bot.scan(hours_ago=22)
    bot.scan(hours_ago=0)
    old, new = bot.slack.messages("team-speech")
    assert labels_of(old) == []
    assert text_of(new).index("train looks stalled") < text_of(new).index("Scale wakes to zero")


@pytest.mark.slow
def test_advice_that_ripens_into_an_edit_replaces_it_without_a_word(bot):
    bot.scan(hours_ago=340)
    assert "ranker is idle" in text_of(bot.card("team-vision"))
    bot.scan(hours_ago=300)
    (card,) = bot.slack.messages("team-vision")
    assert labels_of(card)[0] == "Approve"
    assert "ranker is idle" not in text_of(card)


def test_waste_that_falls_under_the_threshold_is_not_called_gone(bot):
    bot.scan()
    bot.restart(threshold=10_000)
    bot.scan()
    assert "Outcome: now under the threshold" in text_of(bot.card("team-vision"))


def test_a_shorter_window_is_named_beside_its_cost(bot):
    bot.restart(window="2d")
    bot.scan()
    assert "Last 2 days: *$384*" in text_of(bot.card("team-vision"))


def test_with_github_down_offers_stay_and_what_needs_no_repository_is_still_sent(bot):
    bot.scan(hours_ago=10)
    before = bot.slack.messages("team-vision")
    bot.github.fail("GET", "/gitops", 401)
    with pytest.raises(GpuWasteError, match="GITHUB_TOKEN"):
        bot.scan(hours_ago=0)
    bot.work()
    assert bot.slack.messages("team-vision") == before
    assert "train looks stalled" in text_of(bot.card("team-speech"))


def test_a_team_whose_namespaces_name_two_channels_is_told_in_each(bot):
    bot.scan()
    assert "Team vision" in text_of(bot.card("team-search"))
    assert "vision/ranker" not in text_of(bot.card("team-search"))
    assert "search/unlisted" not in text_of(bot.card("team-vision"))


def test_only_a_spell_as_long_as_the_history_is_said_to_be_perhaps_longer(bot):
    bot.scan()
    (card,) = bot.saying(PLATFORM, "timeout: 14400")
    assert "one@example.com · vision · no GPU work for 15 days or more" in text_of(card)
    assert "two · speech · no GPU work for 8 h" in text_of(card)
    assert text_of(card).count("or more") == 1
    assert "15 days or more" in text_of(bot.card("one@example.com"))
    for command in ("report one@example.com", "explain one@example.com"):
        assert "15 days or more" in bot.ask(command)
    assert "Quiet now: 15 days or more (" in bot.ask("explain one@example.com")
    assert "Quiet now: 8 h (" in bot.ask("explain two")
