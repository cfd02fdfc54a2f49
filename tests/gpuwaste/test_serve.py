"""`gpuwaste serve` as a process: it refuses to start half working, and stops when asked."""

import os
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from sandbox import demo, servers
from sandbox.github import LocalGitHub
from sandbox.loopback import json_response, serving
from sandbox.slack import LocalSlack
from tests.support import eventually, gpuwaste, loaded, one_idle_one_busy, one_line_error
from tests.support.bot import PLATFORM, text_of
from tests.support.edits import deployment
from tests.support.gateway import gateway, self_signed

pytestmark = pytest.mark.slow

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def store():
    with loaded(one_idle_one_busy(hours=80)) as store:
        yield store


@pytest.fixture
def peers(redis_url):
    with LocalSlack([PLATFORM, "team-vision"]) as slack, LocalGitHub(files={"idle.yaml": deployment()}) as github:
        yield slack, github, demo.endpoints(slack, github, redis_url)


def serve(store):
    store.cluster.scrape(store.url)
    return ["serve", *store.flags[:2], "--repo=acme/gitops", f"--channel={PLATFORM}"]


@contextmanager
def serving_bot(store, environment, *flags):
    """Gives a way to ask its routes. It has to stop cleanly, with a log that has one line an event and no secret."""
    address, session = f"127.0.0.1:{servers.free_port()}", servers.local_session()
    command = [demo.GPUWASTE, *serve(store), *flags, f"--listen={address}"]
    with session, subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as bot:
        try:
            yield lambda path: session.get(f"http://{address}{path}", timeout=30)
        finally:
            bot.terminate()
        log = bot.communicate(timeout=60)[1]
    assert bot.returncode == 0
    assert all(line.startswith("timestamp=") for line in log.splitlines())
    assert not any(word in log for word in ("Traceback", "xoxb-", "xapp-", environment["GITHUB_TOKEN"], PASSWORD))


def test_from_metrics_to_a_pull_request_and_a_clean_stop(store, peers):
    slack, github, environment = peers
    with serving_bot(store, environment) as get:
        (card,) = eventually(lambda: slack.messages("team-vision"))
        slack.click(card, "Approve")
        eventually(lambda: "/pull/1" in text_of(slack.messages("team-vision")[0]))
        assert [get(path).status_code for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
        metrics = get("/metrics").text.splitlines()
    assert "+  replicas: 0" in github.diff(1)
    assert slack.rejections == []
    for line in ('proposals{state="opened"} 1.0', "fleet_gpus 2.0", "click_store_seconds_count 1.0", "redis_up 1.0"):
        assert f"gpuwaste_{line}" in metrics


def test_it_scans_as_of_the_stores_time(store, peers):
    def two_minutes_on(request, reply):
        if request.query.get("query") == "vector(time())":
            reply["data"]["result"][0]["value"][1] = str(time.time() + 120)
        return reply

    def scanned_at(get):
        return float(get("/metrics").text.partition("\ngpuwaste_last_scan_timestamp_seconds ")[2].split()[0])

    began = time.time()
    with (
        gateway(store.url, alter=two_minutes_on) as (url, _),
        serving_bot(store, peers[2], f"--prometheus={url}") as get,
    ):
        eventually(lambda: peers[0].messages("team-vision"))
        assert eventually(lambda: scanned_at(get)) > began + 119


def test_on_redis_with_tls_and_a_password_losing_it_is_unready_but_alive(store, peers, tmp_path):
    (slack, _, environment), port, own = peers, servers.free_port(), self_signed(tmp_path / "redis.pem")
    flags = f"--tls-port {port} --tls-cert-file {own} --tls-key-file {own} --tls-auth-clients no --requirepass"
    url = f"rediss://:{PASSWORD}@127.0.0.1:{port}/0?ssl_ca_certs={own}"
    with ExitStack() as redis:
        redis.enter_context(servers.redis(*flags.split(), PASSWORD))
        for wrong, said in ((url.replace(PASSWORD, "x"), "password"), (url.partition("?")[0], "certificate")):
            assert said in one_line_error(gpuwaste("decisions", REDIS_URL=wrong))
        with serving_bot(store, environment | {"REDIS_URL": url}) as get:
            eventually(lambda: slack.messages("team-vision"))
            redis.close()
            assert [get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            assert "gpuwaste_redis_up 0.0" in get("/metrics").text


def test_a_socket_that_stays_open_but_brings_nothing_is_unhealthy_until_it_does(store, peers):
    slack, _, environment = peers
    with serving_bot(store, environment) as get:
        eventually(lambda: slack.messages("team-vision"))
        slack.deafen()
        eventually(lambda: time.sleep(1) or "Slack has not been heard" in get("/healthz").text)
        slack.hear()
        eventually(lambda: time.sleep(1) or get("/healthz").ok)


@pytest.mark.parametrize(
    ("flags", "wrong", "said"),
    [
        ([], {"SLACK_BOT_TOKEN": ""}, "SLACK_BOT_TOKEN is not set"),
        ([], {"GITHUB_TOKEN": ""}, "GITHUB_TOKEN is not set"),
        ([], {"SLACK_BOT_TOKEN": "xoxb-revoked"}, "invalid_auth. Check SLACK_BOT_TOKEN"),
        ([], {"SLACK_APP_TOKEN": "xapp-revoked"}, "invalid_auth. Check SLACK_APP_TOKEN"),
        ([], {"GITHUB_TOKEN": "expired"}, "Check GITHUB_TOKEN"),
        ([], {"GITHUB_TOKEN": "“quoted”"}, "GITHUB_TOKEN"),
        ([], {"GITHUB_API_URL": "github.example.com"}, "GITHUB_API_URL is not valid"),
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


@pytest.mark.parametrize(("given", "said"), [("--channel=a", "Pass --repo"), ("--repo=a/b", "Pass --channel")])
def test_it_needs_a_repository_and_a_channel(store, peers, given, said):
    assert said in one_line_error(gpuwaste("serve", f"--prometheus={store.url}", given, **peers[2]))


@pytest.mark.parametrize("status", [200, 404])
def test_another_service_at_githubs_address_is_named(store, peers, status):
    with serving(lambda _: json_response({}, status)) as url:
        assert "GITHUB_API_URL" in one_line_error(gpuwaste(*serve(store), **peers[2] | {"GITHUB_API_URL": url}))
