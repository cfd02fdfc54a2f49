"""Even with an administrator's rights, nothing writes to the cluster or reads a Secret."""

from contextlib import contextmanager

import pytest
import yaml

from sandbox import servers
from sandbox.loopback import Response, serving
from sandbox.research_files import deployment_manifest
from tests.support import gpuwaste, loaded, one_idle_one_busy
from tests.support.bot import running_bot

FILES = {"idle.yaml": deployment_manifest("ml", "idle", "Idles.", 1, "a100", {})}


@pytest.fixture(scope="module")
def store():
    with loaded(one_idle_one_busy()) as store:
        yield store


@contextmanager
def only_reading(api, kubeconfig):
    """Writes a kubeconfig that leads through a recorder, and checks afterwards what passed."""
    config, asked = yaml.safe_load(api.admin_kubeconfig.read_text()), []
    authority = config["clusters"][0]["cluster"]["certificate-authority"]

    def pass_on(request):
        asked.append(request)
        with servers.local_session() as session:
            reply = session.request(
                request.method,
                api.url + request.target,
                headers=dict(request.headers),
                data=request.body,
                verify=authority,
            )
        return Response(reply.content, reply.status_code, "application/json")

    with serving(pass_on) as url:
        config["clusters"][0]["cluster"] = {"server": url}
        kubeconfig.write_text(yaml.safe_dump(config))
        yield kubeconfig
    assert {request.method for request in asked} == {"GET"}
    assert [request.path for request in asked if "secrets" in request.path] == []


@pytest.mark.parametrize("command", ["scan", "doctor", "explain ml/idle", "showback", "fit", "alerts", "queue"])
def test_a_command_only_reads(store, tmp_path, command):
    with only_reading(store.api, tmp_path / "admin") as kubeconfig:
        done = gpuwaste(*command.split(), *store.flags, f"--kubeconfig={kubeconfig}")
        assert done.stdout, done.stderr


def test_the_bot_only_reads_and_writes_no_branch_until_someone_approves(store, redis_url, tmp_path):
    with (
        only_reading(store.api, tmp_path / "admin") as kubeconfig,
        running_bot(store, redis_url, FILES, ["team-vision"], kubeconfig=kubeconfig) as bot,
    ):
        bot.scan(hours_ago=100)
        bot.tick(hours_ago=0, may_scan=True)
        assert bot.github.branches == ["main"]

        (card,) = bot.saying("team-vision", "Approve")
        bot.slack.click(card, "Approve")
        bot.work()
        assert len(bot.github.pulls) == 1
        assert bot.github.files() == FILES
