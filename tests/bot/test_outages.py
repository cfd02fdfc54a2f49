"""Redis that is down or has lost everything, scans that fail, and clusters that share one Redis."""

import pytest
import redis

from core.ledger.jobs import Lane, Scan
from sandbox import servers
from sandbox.slack.controls import InputError
from tests.support import eventually
from tests.support.bot import FILES, PLATFORM, labels_of, running_bot, text_of

pytestmark = pytest.mark.slow


def test_while_redis_is_down_people_are_told_to_try_again_and_a_restart_loses_no_click(store, tmp_path):
    port, durable = servers.free_port(), ("--appendonly", "yes")
    with running_bot(store, None, FILES, ["team-vision"]) as bot:
        with servers.redis_in(tmp_path, port, *durable) as url:
            bot.connect(url)
            bot.scan()
            bot.slack.choose(card := bot.card("team-vision"), "Give a reason")
            eventually(bot.slack.modal)
            bot.slack.click(card, "Approve")
        bot.slack.click(card, "Keep")
        bot.slack.command("report", PLATFORM)
        assert [message["text"][-17:] for message in bot.slack.ephemerals] == ["Please try again."] * 2
        with pytest.raises(InputError, match="try again"):
            bot.slack.submit({"Why": "typed with care"})
        with servers.redis_in(tmp_path, port, *durable):
            bot.work()
        assert len(bot.github.pulls) == 1


def test_a_click_needs_nothing_of_slacks_web_api_to_be_stored(bot):
    bot.scan()
    bot.slack.fail("auth.test", "internal_error", times=10)
    bot.press("team-vision", "Approve")
    assert len(bot.github.pulls) == 1


def test_after_redis_loses_everything_an_undecided_card_is_found_again_and_its_click_counts(bot, redis_url):
    bot.scan()
    redis.from_url(redis_url).flushall()
    bot.slack.click(bot.card("team-vision"), "Approve")
    bot.tick(hours_ago=0, may_scan=True)
    (card,) = bot.slack.messages("team-vision")
    assert "/pull/1" in text_of(card)


def test_after_redis_loses_everything_an_open_pull_request_is_followed_and_not_doubled(bot, redis_url):
    bot.scan(hours_ago=22)
    stale = bot.card("team-speech")
    bot.press("team-speech", "Approve")
    redis.from_url(redis_url).flushall()
    bot.scan(hours_ago=21)
    bot.slack.click(stale, "Approve")
    bot.work()
    assert (len(bot.slack.messages("team-speech")), [pull["state"] for pull in bot.github.pulls]) == (1, ["open"])
    bot.scan(hours_ago=10)
    assert [pull["title"].endswith("(withdrawn)") for pull in bot.github.pulls] == [True]
    assert "withdrawn" in text_of(bot.slack.messages("team-speech")[0])


def test_after_redis_loses_everything_a_closed_pull_request_still_means_no(bot, redis_url):
    bot.scan()
    bot.press("team-vision", "Approve")
    bot.github.close(1)
    redis.from_url(redis_url).flushall()
    bot.scan()
    assert [labels_of(card) for card in bot.slack.messages("team-vision")] == [[]]
    assert "was closed" in text_of(bot.card("team-vision"))


def test_a_forgotten_pull_request_whose_workload_has_woken_gets_a_warning_and_another_clusters_none(bot, redis_url):
    bot.scan(hours_ago=22)
    bot.press("team-speech", "Approve")
    redis.from_url(redis_url).flushall()
    for cluster, warnings in (("second", 0), ("default", 1)):
        bot.restart(cluster=cluster)
        bot.scan(hours_ago=10)
        assert str(bot.github.pulls[0]["comments"]).count("do not merge") == warnings


def test_a_newer_versions_job_stops_no_scan_and_is_dropped_in_the_end(bot, monkeypatch):
    monkeypatch.setattr("bot.worker.LONG_ATTEMPTS", 3)
    connection = bot.worker.ledger.connection
    connection.client.xadd(connection.key(Lane.SCANS), {"job": '{"version": 2, "job": "scan"}'})
    bot.tick(hours_ago=0, may_scan=True)
    assert (len(bot.slack.messages("team-vision")), connection.client.xlen(connection.key(Lane.SCANS))) == (1, 0)


def test_failed_scans_close_nothing_and_the_platform_hears_once(bot):
    bot.scan(hours_ago=22)
    bot.press("team-speech", "Approve")
    before = bot.slack.messages("team-speech"), bot.slack.messages("team-vision"), bot.github.pulls
    bot.restart(prometheus=f"http://127.0.0.1:{servers.free_port()}")
    told = []
    for _ in range(5):
        bot.worker.ledger.enqueue(Scan())
        bot.work()
        told.append(len(bot.saying(PLATFORM, "scans failed, so cards may be out of date. Cannot reach Prometheus")))
    assert told == [0, 0, 1, 1, 1]
    assert (bot.slack.messages("team-speech"), bot.slack.messages("team-vision"), bot.github.pulls) == before
    bot.restart()
    bot.scan()
    assert (len(bot.saying(PLATFORM, "work again")), bot.saying(PLATFORM, "scans failed")) == (1, [])


def test_a_click_or_command_reaches_its_cluster_whichever_clusters_bot_slack_hands_it_to(bot):
    bot.scan()
    bot.restart(cluster="second")  # the socket is still the first's
    bot.scan()
    bot.press("team-vision", "Keep")
    assert [labels_of(card)[0] for card in bot.slack.messages("team-vision")] == ["Approve", "Undo"]
    assert "Cluster second" in text_of(bot.card("team-vision"))
    assert bot.ask("report").count("7 GPUs idle") == 2
    assert "There are default and second" in bot.ask("undo")
    assert "can be proposed again" in bot.ask("second undo")


def test_repeating_the_same_week_leaves_no_more_in_redis(bot, redis_url):
    client, sizes = redis.from_url(redis_url), []
    for _ in range(3):
        for hours_ago in (22, 10, 0):
            bot.scan(hours_ago)
        lasting = [key for key in client.scan_iter() if client.ttl(key) < 0]
        measure = {b"hash": client.hlen, b"stream": client.xlen, b"zset": client.zcard}
        sizes.append({key: measure[client.type(key)](key) for key in lasting})
    assert sizes[1] == sizes[2]
    assert not any(size for key, size in sizes[2].items() if b":jobs" in key)
