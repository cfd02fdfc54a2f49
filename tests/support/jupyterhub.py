"""A real JupyterHub with real Jupyter servers, configured from Helm values as the zero-to-jupyterhub chart would.

Two things stand in for Kubernetes: servers are local processes that have KubeSpawner's state, and the proxy only keeps
its table, so a browser goes to a server's own port.
"""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from sandbox import servers
from tests.support.waiting import eventually

ADMIN_TOKEN = "a" * 32
CONFIG = """
import os, sys
from datetime import timedelta
from jupyterhub.proxy import Proxy
from jupyterhub.spawner import SimpleLocalProcessSpawner

class Table(Proxy):
    should_start = False
    routes = {}
    async def add_route(self, routespec, target, data):
        self.routes[routespec] = {"routespec": routespec, "target": target, "data": data}
    async def delete_route(self, routespec):
        self.routes.pop(routespec, None)
    async def get_all_routes(self):
        return dict(self.routes)

class Pods(SimpleLocalProcessSpawner):
    def get_state(self):
        return super().get_state() | {"namespace": "hub", "pod_name": self.user_options.get("pod")}
    async def start(self):
        self.orm_spawner.started -= timedelta(hours=self.user_options["age"])
        return await super().start()

c.JupyterHub.proxy_class = Table
c.JupyterHub.spawner_class = Pods
c.JupyterHub.authenticator_class = "null"
c.JupyterHub.allow_named_servers = True
c.JupyterHub.api_page_default_limit = 2
c.JupyterHub.hub_bind_url = c.JupyterHub.bind_url = os.environ["HUB_URL"]
c.Pods.home_dir_template = os.getcwd() + "/home/{username}"
c.Spawner.cmd = [sys.executable, os.getcwd() + "/server.py"]
c.Spawner.args = ["--allow-root"]
c.Spawner.http_timeout = 180
c.JupyterHub.services = [{"name": "test", "api_token": os.environ["ADMIN_TOKEN"]}]
scopes = ["admin:users", "admin:servers", "access:servers", "proxy", "users:activity"]
c.JupyterHub.load_roles = [{"name": "test", "services": ["test"], "scopes": scopes}]
"""
# The kernels' clock can be set back, as the bot's is, so that a test can have them work before a warning.
SERVER = """
from datetime import UTC, datetime, timedelta
from pathlib import Path
from jupyter_server.services.kernels import kernelmanager
from jupyterhub.singleuser import main

HOURS_AGO = Path(__file__).with_name("hours_ago")
kernelmanager.utcnow = lambda: datetime.now(UTC) - timedelta(hours=float(HOURS_AGO.read_text() or 0))
main()
"""


class Hub:
    def __init__(self, url, log, session):
        self.url, self.log, self._session = url, log, session

    def call(self, method, url, body=None):
        url = url if url.startswith("http") else f"{self.url}/hub/api{url}"
        reply = self._session.request(method, url, json=body, timeout=180)
        reply.raise_for_status()
        return json.loads(reply.content or "null")

    def start(self, user, name="", age=100, pod=None):
        """Begins to start a server that has run for `age` hours."""
        if not name:
            self.call("POST", f"/users/{user}")
        path = f"/users/{user}/servers/{name}" if name else f"/users/{user}/server"
        self.call("POST", path, {"age": age, "pod": pod or f"jupyter-{user}"})

    def servers(self):
        """Returns the servers that are ready, each as USER or USER/NAME."""
        time.sleep(0.3)  # a test waits on this, and must leave the servers some CPU
        users = self.call("GET", "/users?limit=100")
        every = [(user["name"], server) for user in users for server in user["servers"].values()]
        return {f"{user}/{server['name']}".rstrip("/"): server for user, server in every if server["ready"]}

    def address_of(self, user):
        return self.call("GET", "/proxy?limit=100")[f"/user/{user}/"]["target"] + f"/user/{user}"

    def set_kernels_clock(self, hours_ago):
        self.log.with_name("hours_ago").write_text(str(hours_ago))

    def logged(self, words):
        return self.log.read_text().count(words)


@contextmanager
def running_hub(values, folder, token_for, seconds_between_turns):
    """`token_for` gives the token that a kubelet would project for an audience. Every mount goes under `folder`."""
    if not (importlib.util.find_spec("jupyterhub") or os.environ.get("CI")):
        pytest.skip("jupyterhub is not installed")
    hub = values["hub"]
    files = {one["mountPath"]: one["stringData"] for one in hub["extraFiles"].values()}
    volumes = {volume["name"]: volume for volume in hub["extraVolumes"]}
    for mount in hub["extraVolumeMounts"]:
        (source,) = volumes[mount["name"]]["projected"]["sources"]
        projected = source["serviceAccountToken"]
        files[f"{mount['mountPath']}/{projected['path']}"] = token_for(projected["audience"])
    extra = "\n".join(text for _, text in sorted(hub["extraConfig"].items()))
    for path, text in files.items():
        Path(f"{folder}{path}").parent.mkdir(parents=True)
        Path(f"{folder}{path}").write_text(text)
        extra = extra.replace(f'"{path}"', f'"{folder}{path}"')
    extra = extra.replace('"300"', f'"{seconds_between_turns}"')
    (folder / "jupyterhub_config.py").write_text(CONFIG + extra)
    (folder / "server.py").write_text(SERVER)
    (folder / "hours_ago").write_text("0")

    url, log = f"http://127.0.0.1:{servers.free_port()}", folder / "hub.log"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"HUB_URL": url, "ADMIN_TOKEN": ADMIN_TOKEN, "PATH": path}
    with log.open("w") as output, servers.local_session() as session:
        session.headers["Authorization"] = f"token {ADMIN_TOKEN}"
        command = [sys.executable, "-m", "jupyterhub"]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        try:
            eventually(lambda: process.poll() is not None or "JupyterHub is now running" in log.read_text())
            assert process.poll() is None, log.read_text()
            yield Hub(url, log, session)
        finally:
            process.send_signal(signal.SIGTERM)  # it stops its own servers and services
            with suppress(subprocess.TimeoutExpired):
                process.wait(90)
            process.kill()
