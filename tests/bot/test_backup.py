"""`gpuwaste state export` and `import`."""

import json

import pytest
import redis

from tests.support import gpuwaste, one_line_error
from tests.support.bot import PLATFORM, text_of

pytestmark = pytest.mark.slow


def tables(bot):
    return bot.worker.ledger.transact(
        lambda tx: {name: table.dump() for name, table in tx.tables.items() if name != "scans"}
    )


@pytest.fixture
def backup(bot, redis_url, tmp_path):
    bot.scan()
    bot.press("team-search", "Keep")
    bot.slack.click(bot.card("team-vision"), "Approve")  # acknowledged, and no more
    (path := tmp_path / "backup.json").write_text(gpuwaste("state", "export", REDIS_URL=redis_url).stdout)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_backup_brings_back_every_record_and_waiting_click(bot, redis_url, backup, encoding):
    before, posted = tables(bot), len(bot.slack.messages(PLATFORM))
    redis.from_url(redis_url).flushall()
    backup.write_text(backup.read_text(), encoding)
    assert gpuwaste("state", "import", backup, REDIS_URL=redis_url).returncode == 0
    assert tables(bot) == before
    bot.work()
    assert "/pull/1" in text_of(bot.card("team-vision"))
    assert [len(bot.slack.messages(place)) for place in (PLATFORM, "one@example.com")] == [posted, 1]


def test_an_import_revives_nothing_that_was_undone_and_repeats_no_click(bot, redis_url, backup):
    bot.press("team-search", "Undo")
    cards = bot.slack.messages("team-search")
    assert gpuwaste("state", "import", backup, REDIS_URL=redis_url).returncode == 0
    bot.work()
    assert (tables(bot)["holds"], len(bot.github.pulls), bot.slack.ephemerals) == ({}, 1, [])
    assert bot.slack.messages("team-search") == cards


def test_a_pull_request_that_is_newer_than_the_backup_is_followed(bot, redis_url, tmp_path):
    bot.scan()
    (backup := tmp_path / "backup.json").write_text(gpuwaste("state", "export", REDIS_URL=redis_url).stdout)
    bot.press("team-vision", "Approve")
    redis.from_url(redis_url).flushall()
    gpuwaste("state", "import", backup, REDIS_URL=redis_url)
    bot.work()
    assert "/pull/1" in text_of(bot.card("team-vision"))


def test_a_bad_backup_is_refused_whole(bot, redis_url, backup):
    good = json.loads(text := backup.read_text())
    redis.from_url(redis_url).flushall()
    for bad, said in [
        (text[:-200], "is not a whole backup"),
        ("[]", "is not a whole backup"),
        (json.dumps(good | {"version": 2}), "a newer one's"),
        (json.dumps(good | {"cluster": "prod"}), "a backup of the cluster prod"),
        (json.dumps(good | {"tables": good["tables"] | {"notices": {"a": {"version": 2}}}}), "notices is damaged"),
        (json.dumps(good | {"tables": good["tables"] | {"later": {}}}), "from a newer gpuwaste"),
    ]:
        backup.write_text(bad)
        assert said in one_line_error(gpuwaste("state", "import", backup, REDIS_URL=redis_url))
    assert redis.from_url(redis_url).keys() == []
