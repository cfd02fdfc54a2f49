"""What outlives a release: backups, keys in Redis, and branches and markers on GitHub.

backup-1.json is simulated data as the first release exports it. UPDATE_GOLDEN leaves it alone, as it must always open.
"""

import json
import re
from pathlib import Path

import pytest
import redis

from core.actions import ACTIONS
from core.ledger.records import OfferRecord
from core.model.remedies.offers import Offer
from tests.support import gpuwaste
from tests.support.bot import FILES, running_bot
from tests.support.golden import assert_golden, assert_golden_json

GOLDEN = Path(__file__).with_name("golden")
BACKUP = Path(__file__).with_name("backup-1.json")


def exported(redis_url):
    done = gpuwaste("state", "export", REDIS_URL=redis_url)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def without_additions(now, before):
    if isinstance(now, dict) and isinstance(before, dict):
        return {key: without_additions(now[key], before[key]) for key in before if key in now}
    if isinstance(now, list) and isinstance(before, list) and len(now) == len(before):
        return list(map(without_additions, now, before))
    return now


@pytest.fixture
def client(redis_url):
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        yield client


def test_an_old_backup_is_stored_under_the_same_keys_and_exported_unchanged(redis_url, client):
    done = gpuwaste("state", "import", BACKUP, REDIS_URL=redis_url)
    assert done.returncode == 0, done.stderr
    before, now = json.loads(BACKUP.read_text()), exported(redis_url)
    assert without_additions(now, before) == before
    assert all(before["tables"].values())
    assert_golden(GOLDEN / "tables.txt", "".join(f"{key}\n" for key in sorted(client.scan_iter(_type="hash"))))


def test_every_action_keeps_its_name():
    assert_golden(GOLDEN / "actions.txt", "".join(f"{name}\n" for name in sorted(ACTIONS)))


def test_the_same_cluster_gets_the_same_ids_keys_and_branch(store, redis_url, client):
    with running_bot(store, redis_url, FILES, ["team-vision", "team-speech"], ["one@example.com"]) as bot:
        bot.scan()
        (card,) = bot.saying("team-vision", "ranker")
        buttons = [one for block in card["blocks"] for one in block.get("elements", ()) if one["type"] == "button"]
        bot.slack.click(card, "Approve")
        bot.work()
        (pull,) = bot.github.pulls
    offers = exported(redis_url)["tables"]["offers"]
    names = {
        "proposals": {
            id_: {"action": one["proposal"]["action"], "target": one["proposal"]["target"], "card": one["card"]}
            for id_, one in offers.items()
        },
        "buttons": {one["action_id"]: one.get("value") for one in buttons},  # a proposal's id and revision
        "branch": pull["head"],
        "markers": re.findall(r"<!-- gpuwaste .*?-->", pull["body"]),
        "keys": {key: client.type(key) for key in client.scan_iter() if not re.search(":(cache|lock|due):", key)},
        "groups": {
            key: [group["name"] for group in client.xinfo_groups(key)] for key in client.scan_iter(_type="stream")
        },
    }
    assert_golden_json(GOLDEN / "names.json", names)


def test_what_the_first_release_kept_only_as_words_is_read_as_values():
    stored = next(iter(json.loads(BACKUP.read_text())["tables"]["offers"].values()))
    stored |= {"state": "gone", "ending": "may be proposed again", "closed_at": "2025-01-01T00:00:00Z"}
    weekly = "With under 15 days of history, a weekly rhythm cannot be ruled out."
    stored["proposal"]["findings"][0]["evidence"]["notes"] = ["Another note.", weekly]

    offer = Offer.model_validate(OfferRecord.model_validate(stored))

    assert not offer.was_merged
    assert str(offer.proposal.findings[0].evidence.foremost_note) == weekly
