"""The pull request's configuration in a real JupyterHub, with tokens from a real API server."""

import json
import uuid
from datetime import UTC, datetime

import pytest
import yaml
from websockets.sync.client import connect

from core.model.errors import GpuWasteError
from core.sources.objects.api_server import ApiServer
from core.sources.objects.callers import Callers, UnknownCallerError
from gpuwaste.http.server import serving
from gpuwaste.http.stop_list import stop_list_route
from sandbox import servers
from sandbox.cluster import Cluster, Node, busy, notebook, quiet
from tests.support import eventually, loaded
from tests.support.bot import FILES, PLATFORM, running_bot, text_of
from tests.support.jupyterhub import ADMIN_TOKEN, running_hub

pytestmark = pytest.mark.slow

IDLE = ("idle", "kept", "computing", "typing", "restarted")
RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def store():
    pods = [notebook("hub", user, [quiet()], "lab", age=100) for user in IDLE]
    pods.append(notebook("hub", "training", [busy()], "lab", age=100))
    with loaded(Cluster([Node("lab", "lab", 6)], pods, hours=100, interval=240)) as store:
        store.api.create(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "hub", "namespace": "hub"}}
        )
        # Every service account has this role, but the tests' reader is a user.
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "system:service-account-issuer-discovery"}
        binding = {"roleRef": role, "subjects": [{"apiGroup": RBAC, "kind": "User", "name": "reader"}]}
        store.api.create(
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "k"}} | binding
        )
        yield store


def test_an_account_with_no_role_knows_a_hub_by_a_token_that_is_of_no_other_use(store):
    usual, for_gpuwaste = (store.api.token_of("hub", "hub", *audience) for audience in ((), ("gpuwaste",)))
    callers = Callers(ApiServer(store.api.kubeconfig_for(usual)).signing_keys)
    assert callers.namespace_of(for_gpuwaste) == "hub"
    with pytest.raises(UnknownCallerError):
        callers.namespace_of(usual)
    with pytest.raises(GpuWasteError, match="refused the credentials"):
        ApiServer(store.api.kubeconfig_for(for_gpuwaste)).preferred_versions()


def start_a_kernel(hub, user, code):
    """Runs a cell in a new kernel, closes the tab, and returns the kernel's address."""
    kernels = f"{hub.address_of(user)}/api/kernels"
    kernel = f"{kernels}/{hub.call('POST', kernels, {})['id']}"
    run_cell(kernel, code)
    return kernel


def open_a_tab(kernel):
    headers = {"Authorization": f"token {ADMIN_TOKEN}"}
    return connect(f"ws{kernel[4:]}/channels", additional_headers=headers, open_timeout=120, proxy=None)


def run_cell(kernel, code):
    """Returns once the cell has printed something."""
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
    content = {"code": code, "silent": False}
    request = {"header": header, "parent_header": {}, "metadata": {}, "content": content, "channel": "shell"}
    with open_a_tab(kernel) as tab:
        tab.send(json.dumps(request))
        while json.loads(tab.recv(timeout=120))["msg_type"] != "stream":
            pass


def test_only_the_warned_idle_gpu_server_is_stopped_and_none_while_gpuwaste_is_down(store, redis_url, tmp_path):
    address = ("127.0.0.1", servers.free_port())
    settings = {"culler_url": f"http://127.0.0.1:{address[1]}", "email_domain": "example.com"}
    people = [f"{user}@example.com" for user in (*IDLE, "training", "cpu")]
    with running_bot(store, redis_url, FILES, [], people, **settings) as bot:
        bot.scan(hours_ago=5)
        bot.slack.click(*bot.saying(PLATFORM, "after warning their owners"), "Approve")
        bot.work()
        (pull,) = bot.github.pulls
        values = yaml.safe_load(bot.github.files(pull["head"])["hubs/hub/values.yaml"])
        routes = [stop_list_route(bot.app.callers, bot.app.stop_list)]

        def asked_at():
            culler = bot.worker.ledger.transact(lambda tx: tx.cullers.get("hub"))
            return culler and culler.asked_at

        with running_hub(values, tmp_path, lambda audience: store.api.token_of("hub", "hub", audience), 0.5) as hub:
            for user in ("idle", "kept", "computing", "typing", "training", "cpu"):
                hub.start(user)
            hub.start("idle", "on-cpu", pod="jupyter-idle--on-cpu")
            hub.start("restarted", age=0)  # the metrics have not shown its new pod yet
            everyone = {*IDLE, "training", "cpu", "idle/on-cpu"}
            eventually(lambda: hub.servers().keys() == everyone)
            hub.set_kernels_clock(hours_ago=7)
            idle, typing = (start_a_kernel(hub, user, "print(1)") for user in ("idle", "typing"))
            start_a_kernel(hub, "computing", "import time; print(1, flush=True); time.sleep(900)")
            eventually(lambda: {hub.call("GET", kernel)["execution_state"] for kernel in (idle, typing)} == {"idle"})

            hub.set_kernels_clock(hours_ago=2)  # which is after the warning, and before its time
            run_cell(typing, "print(2)")
            with open_a_tab(idle):
                with serving(address, routes):
                    eventually(lambda: asked_at() == bot.now)
                    bot.work()
                    warned = [one.partition("@")[0] for one in people if bot.saying(one, "It will be stopped on")]
                    assert warned == list(IDLE)
                    bot.press("kept@example.com", "Keep")
                    for minutes_ago in range(288, 62, -15):  # the culler must not fall silent meanwhile
                        bot.go_to(hours_ago=minutes_ago / 60)
                        eventually(lambda: asked_at() == bot.now)

                bot.go_to(hours_ago=0.95)
                failures = hub.logged("gives up")
                eventually(lambda: hub.logged("gives up") >= failures + 3)
                assert hub.servers().keys() == everyone

                just_now = {"last_activity": datetime.now(UTC).isoformat()}  # what a live tab has its server report
                hub.call("POST", "/users/idle/activity", {"servers": {"": just_now}})
                with serving(address, routes):
                    eventually(lambda: "idle" not in hub.servers())
                    turns = hub.logged("GET /hub/api/users/restarted ")
                    eventually(lambda: hub.logged("GET /hub/api/users/restarted ") >= turns + 2)
                    assert hub.servers().keys() == everyone - {"idle"}
                    assert hub.logged("GET /hub/api/users/typing ") >= 2
                    assert hub.logged("cannot see the kernels") == 0

                    store.api.delete_pod("hub", "jupyter-idle")  # as KubeSpawner would have
                    eventually(lambda: bot.work() or bot.saying("idle@example.com", "has been stopped"))
        assert "files in your home folder are kept" in text_of(bot.card("idle@example.com"))
