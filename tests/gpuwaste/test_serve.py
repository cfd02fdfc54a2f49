"""`gpuwaste serve` as a process: it refuses to start half working, and stops when asked."""

import os
import subprocess
import time

import pytest

from sandbox import demo, research, servers
from sandbox.github import LocalGitHub
from sandbox.loopback import json_response, serving
from sandbox.slack import LocalSlack
from tests.support import gpuwaste, one_line_error
from tests.support.bot import PLATFORM, endpoints, text_of


@pytest.fixture
def peers(redis_url):
    with LocalSlack(research.CHANNELS) as slack, LocalGitHub(files=research.FILES) as github:
        yield slack, github, endpoints(slack, github, redis_url)


def serve(store):
    store.cluster.scrape(store.url)
    return ["serve", *store.flags[:2], "--repo=acme/gitops", f"--channel={PLATFORM}"]


def eventually(holds):
    deadline = time.monotonic() + 90
    while not (result := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def test_from_metrics_to_a_pull_request_and_a_clean_stop(store, peers):
    (slack, github, environment), address = peers, f"127.0.0.1:{servers.free_port()}"
    command = [demo.GPUWASTE, *serve(store), f"--listen={address}"]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as bot:
        try:
            (card,) = eventually(lambda: slack.messages("team-vision"))
            assert servers.answers(f"http://{address}/healthz")
            slack.click(card, "Approve")
            eventually(lambda: "/pull/1" in text_of(slack.messages("team-vision")[0]))
        finally:
            bot.terminate()
        log = bot.communicate(timeout=60)[1]
    assert "+  replicas: 0" in github.diff(1)
    assert (bot.returncode, slack.rejections) == (0, [])
    assert "Traceback" not in log
    assert not any(token in log for token in (slack.bot_token, slack.app_token, github.token))


@pytest.mark.parametrize(
    ("flags", "wrong", "said"),
    [
        ([], {"SLACK_BOT_TOKEN": ""}, "SLACK_BOT_TOKEN is not set"),
        ([], {"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        ([], {"SLACK_BOT_TOKEN": "xoxb-revoked"}, "invalid_auth. Check SLACK_BOT_TOKEN"),
        ([], {"SLACK_APP_TOKEN": "xapp-revoked"}, "invalid_auth. Check SLACK_APP_TOKEN"),
        ([], {"GITHUB_TOKEN": "expired"}, "Check GITHUB_TOKEN"),
        ([], {"REDIS_URL": "localhost:6379"}, "REDIS_URL is not valid"),
        ([], {"REDIS_URL": "redis://127.0.0.1:{port}"}, "Redis cannot be used (Connection refused)"),
        ([], {"REDIS_URL": "redis://127.0.0.1:{port}?ssl=true"}, "rediss:// for TLS"),
        ([], {"SLACK_API_URL": "http://127.0.0.1:{port}/api/"}, "Cannot reach Slack"),
        (["--channel=gpu-platfrom"], {}, "in no Slack channel named gpu-platfrom"),
        (["--repo=acme/gitosp"], {}, "Check --repo"),
    ],
)
def test_a_mistake_stops_it_with_one_line(store, peers, flags, wrong, said):
    wrong = {name: value.format(port=servers.free_port()) for name, value in wrong.items()}
    assert said in one_line_error(gpuwaste(*serve(store), *flags, **peers[2] | wrong))


@pytest.mark.parametrize("status", [200, 404])
def test_another_service_at_githubs_address_is_named(store, peers, status):
    with serving(lambda _: json_response({}, status)) as url:
        assert "GITHUB_API_URL" in one_line_error(gpuwaste(*serve(store), **peers[2] | {"GITHUB_API_URL": url}))
