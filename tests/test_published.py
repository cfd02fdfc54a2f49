"""The check that every test's requests pass, against GitHub's and Slack's own descriptions, can fail."""

import json
import os

import pytest
from slack_sdk import WebClient

from bot.blocks import kit
from sandbox import servers
from sandbox.github import LocalGitHub
from sandbox.slack import LocalSlack
from tests.support.published import IS_AT_HAND, github_problems, slack_problems

pytestmark = pytest.mark.skipif(
    not (IS_AT_HAND or os.environ.get("CI")),
    reason="no request is checked against GitHub's and Slack's descriptions: run python -m sandbox.published",
)
PULL = {"head": "a", "base": "main", "title": "A"}


@pytest.mark.parametrize(
    ("method", "path", "query", "body", "is_right"),
    [
        ("POST", "pulls", {}, PULL, True),
        ("POST", "pulls", {}, {"head": "a"}, False),
        ("POST", "pulls", {}, PULL | {"titel": "A"}, False),
        ("POST", "git/trees", {}, {"tree": [{"path": "a", "mode": "644"}]}, False),
        ("GET", "pulls", {"state": "all", "page": "2"}, None, True),
        ("GET", "pulls", {"state": "merged"}, None, False),
        ("GET", "pulls", {"branch": "a"}, None, False),
        ("PUT", "pulls", {}, None, False),
    ],
)
def test_github(method, path, query, body, is_right):
    assert (github_problems(method, f"/repos/a/b/{path}", query, body and json.dumps(body)) == []) == is_right


@pytest.mark.parametrize(
    ("block", "is_right"),
    [
        (kit.bar_chart("Use", ["Mon"], {"GPUs": [1]}), True),
        (kit.bar_chart("Use", ["Mon"], {"GPUs": [1]}) | {"chart": {"type": "radar"}}, False),
        ({"type": "header", "text": kit.mrkdwn("a")}, False),
        (kit.divider() | {"colour": "red"}, False),
        ({"type": "banner"}, False),
    ],
)
def test_slack(block, is_right):
    assert (slack_problems([block]) == []) == is_right


def test_what_the_stand_ins_are_sent_is_watched(_unpublished):  # noqa: PT019 (its value is used)
    with LocalGitHub() as github, LocalSlack(["a"]) as slack, servers.local_session() as session:
        session.get(f"{github.api_url}/repos/a/b/pulls?colour=red")
        client = WebClient(slack.bot_token, slack.api_url)
        client.chat_postMessage(channel="a", text="a", blocks=[kit.divider() | {"colour": "red"}])
    assert ["colour" in problem for problem in _unpublished] == [True, True]
    _unpublished.clear()
