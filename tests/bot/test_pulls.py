"""A pull request from its opening to its end: kept true while it is open, and followed on the card."""

from datetime import timedelta

import pytest
from pydantic import SecretStr

from core.model.base import replace
from core.model.errors import GpuWasteError
from sandbox.github.app import App
from tests.support.bot import FILES, labels_of, text_of

pytestmark = pytest.mark.slow

RANKER = "apps/ranker.yaml"
UNLISTED = FILES[RANKER].replace("vision", "search").replace("ranker", "unlisted")


def opened(bot, channel="team-vision", hours_ago=None):
    bot.scan(hours_ago)
    bot.press(channel, "Approve")
    return bot.github.pulls[-1]


def card_with_the_pull(bot, channel):
    return next(text_of(card) for card in reversed(bot.slack.messages(channel)) if "/pull/" in text_of(card))


def test_it_is_no_draft_says_all_that_a_reviewer_needs_and_asks_both_teams(bot):
    pull = opened(bot)
    assert (pull["draft"], pull["reviewers"]) == (False, ["acme/platform", "acme/vision"])
    for part in ("no GPU work", "$1,344 a week** (336 GPU-hours)", "Approved in Slack by", "local data", "revert"):
        assert part.lower() in pull["body"].lower()


def test_a_reviewer_that_github_does_not_know_costs_no_other(bot):
    bot.github.repository.strangers.add("left")
    bot.restart(platform_reviewers=["left", "@acme/sre"], team_reviewers={"vision": ["lead"]})
    assert opened(bot)["reviewers"] == ["acme/sre", "lead"]


def test_when_the_base_moves_the_edit_is_made_again_on_it(bot):
    branch = opened(bot)["head"]
    newer = FILES[RANKER].replace("1.4.2", "1.5.0")
    bot.github.push({RANKER: newer})
    bot.scan()
    assert bot.github.files(branch)[RANKER] == newer.replace("replicas: 2", "replicas: 0")
    assert "1.5.0" not in bot.github.diff(1)
    assert [pull["state"] for pull in bot.github.pulls] == ["open"]


def test_a_change_to_the_approved_lines_withdraws_it_and_the_card_keeps_the_trace(bot):
    branch = opened(bot)["head"]
    bot.github.push({RANKER: FILES[RANKER].replace("replicas: 2", "replicas: 8")}, message="Scale up for launch")
    bot.scan()
    assert (bot.github.pulls[0]["state"], len(bot.github.commits(branch))) == ("closed", 2)

    bot.scan()
    assert "Someone has changed the approved lines" in card_with_the_pull(bot, "team-vision")
    bot.press("team-vision", "Approve")
    assert "-  replicas: 8" in bot.github.diff(2)


def test_when_the_base_no_longer_needs_it_it_is_withdrawn(bot):
    opened(bot)
    bot.github.push({RANKER: None})
    bot.scan()
    assert "The edit no longer applies" in bot.github.pulls[0]["body"]
    assert bot.github.pulls[0]["state"] == "closed"


def test_a_workload_that_wakes_has_its_pull_request_closed_and_marked(bot):
    opened(bot, "team-speech", hours_ago=21)
    bot.scan(hours_ago=19)
    (pull,) = bot.github.pulls
    assert (pull["state"], pull["title"]) == ("closed", "Scale wakes to zero (withdrawn)")
    assert "withdrawn. speech/wakes is working again" in card_with_the_pull(bot, "team-speech")


def test_a_branch_that_a_person_has_touched_is_only_commented_on_and_once(bot):
    branch = opened(bot, "team-speech", hours_ago=21)["head"]
    bot.github.push({"notes.txt": "mine"}, branch)
    bot.github.push({"other.txt": "the base moves"})
    commits = bot.github.commits(branch)
    bot.scan(hours_ago=19)
    bot.scan(hours_ago=18)
    (pull,) = bot.github.pulls
    assert (pull["state"], len(pull["comments"]), bot.github.commits(branch)) == ("open", 1, commits)
    assert "Do not merge it. speech/wakes is working again." in card_with_the_pull(bot, "team-speech")


def test_a_gap_in_the_metrics_closes_nothing(bot):
    bot.github.push({"flaky.yaml": FILES[RANKER].replace("vision", "safety").replace("ranker", "flaky")})
    opened(bot, "team-safety", hours_ago=4)
    bot.scan(hours_ago=0)
    assert bot.github.pulls[0]["state"] == "open"


def test_a_persons_closing_is_no_for_90_days(bot):
    opened(bot)
    bot.github.close(1)
    bot.follow()
    bot.scan()
    assert "was closed, so this will not be proposed again before" in text_of(bot.card("team-vision"))
    assert labels_of(bot.card("team-vision")) == []

    scan_result = bot.worker.jobs.proposer.scanner.scan(bot.now)
    for days, offered in ((89, False), (90, True)):
        bot.worker.pull_requests.after_scan(scan_result, None, bot.now + timedelta(days=days))
        bot.scan()
        assert ("Approve" in labels_of(bot.card("team-vision"))) == offered


def test_one_that_is_reopened_and_merged_is_followed(bot):
    opened(bot)
    bot.github.close(1)
    bot.follow()
    bot.github.reopen(1)
    bot.scan()
    assert "is ready for review" in text_of(bot.card("team-vision"))
    bot.github.merge(1)
    bot.follow()
    assert "was merged on" in text_of(bot.card("team-vision"))
    assert not any("merge" in request for request in bot.github.requests)


def test_no_more_are_opened_than_the_cap_allows(bot):
    bot.github.push({"unlisted.yaml": UNLISTED})
    bot.restart(max_open_pulls=1)
    opened(bot)
    bot.press("team-search", "Approve")
    assert "all that max_open_pulls allows" in text_of(bot.card("team-search"))
    bot.github.merge(1)
    bot.follow()
    bot.press("team-search", "Approve")
    assert len(bot.github.pulls) == 2


def test_a_teams_own_repository_is_written_to_only_if_the_settings_list_it(bot):
    theirs = bot.github.add("acme/search", {"unlisted.yaml": UNLISTED})
    bot.restart(sources={"search/*": "acme/search:."})
    bot.scan()
    assert ("Approve" in labels_of(bot.card("team-search")), theirs.requests) == (False, [])

    bot.restart(more_repos=["acme/search"])
    bot.scan()
    bot.press("team-search", "Approve")
    assert (len(theirs.pulls), bot.github.pulls) == (1, [])


def test_a_repository_that_cannot_be_read_holds_back_only_what_it_could_define(bot):
    bot.restart(more_repos=["acme/missing"], sources={"vision/*": "acme/gitops:."})
    with pytest.raises(GpuWasteError, match="acme/missing"):
        bot.scan()
    bot.work()
    bot.press("team-vision", "Approve")
    assert len(bot.github.pulls) == 1
    assert "Source: the sources setting vouches for apps/ranker.yaml." in str(bot.card("team-vision"))


def test_a_commit_is_read_once(bot):
    opened(bot)
    bot.scan()
    assert sum("/archives/" in request for request in bot.github.requests) == 1


def test_a_github_app_needs_no_token(bot):
    bot.github.app = App()
    app = {"github_token": None, "github_app_id": App.id, "github_app_private_key": SecretStr(App().private_key)}
    bot.secrets = bot.secrets.model_copy(update=app)
    bot.restart()
    with pytest.raises(GpuWasteError, match="Check the App ID and its key"):
        bot.scan()

    bot.secrets = replace(bot.secrets, github_app_private_key=SecretStr(bot.github.app.private_key))
    bot.restart()
    assert opened(bot)["state"] == "open"
