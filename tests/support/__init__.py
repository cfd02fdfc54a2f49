"""Ways into the product that many tests share: through the real wiring, or as the installed command."""

import os
import time
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from gpuwaste.settings import Secrets, Settings
from gpuwaste.wiring import App
from sandbox import apiserver, servers, tools
from sandbox.cluster import Cluster, Namespace, Node, Pod, busy, quiet, remote_write
from sandbox.cluster.series import Series, Timeline
from tests.support.api_servers import fresh_apiserver as fresh_apiserver
from tests.support.api_servers import kube_apiserver as kube_apiserver
from tests.support.command import gpuwaste as gpuwaste
from tests.support.command import installed as installed
from tests.support.command import one_line_error as one_line_error
from tests.support.waiting import eventually as eventually

PRICE = 4.0
ROOT = Path(__file__).parents[2]


def past_the_hour(seconds):
    """The latest such time. History is read in clock hours, so a test must not depend on when it runs."""
    now = int(time.time())
    return now - (now - seconds) % 3600


def slow_after(count, cases):
    """For a test that is repeated over many cases: `make test` runs the first few."""
    return [pytest.param(case, marks=[pytest.mark.slow] * (n >= count)) for n, case in enumerate(cases)]


def program(name):
    if not (tools.find(name) or os.environ.get("CI")):
        pytest.skip(f"{name} is not installed")
    return tools.find(name)


def shared_data(path):
    """Other people's data is read where it lies, and is not part of the repository."""
    if not (root := os.environ.get("SHARED_DATA")):
        pytest.skip("SHARED_DATA does not name a folder with the public data")
    return Path(root, path)


@dataclass
class Loaded:
    """A simulated cluster in real servers."""

    cluster: Cluster
    url: str
    api: apiserver.ApiServer | None
    end: int

    @classmethod
    def into(cls, cluster, url, api=None, end=None):
        return cls(cluster, url, api, cluster.load(url, api, end or past_the_hour(2240)))

    @property
    def kubeconfig(self):
        return self.api.kubeconfig if self.api else "none"

    @property
    def flags(self):
        return [f"--prometheus={self.url}", f"--kubeconfig={self.kubeconfig}", f"--at={self.end}"]

    def settings(self, **more):
        return Settings(**{"prometheus": self.url, "kubeconfig": self.kubeconfig, "gpu_price": PRICE} | more)

    def add_series(self, metric, labels, values, hours=176):
        """`values` is a number, or a function of the hours before the end."""
        timeline = Timeline(self.end - np.arange(hours * 30, -1, -1) * 120, self.end)
        values = values(timeline.hours_ago) if callable(values) else values
        remote_write.write(self.url, [Series(metric, labels, timeline.lifetime(hours), values)], timeline, set())

    def query(self, promql):
        with servers.local_session() as session:
            return session.get(f"{self.url}/api/v1/query", params={"query": promql, "time": self.end}).json()["data"][
                "result"
            ]

    def scan_result(self, **settings):
        return App(self.settings(**settings)).scanner.scan(datetime.fromtimestamp(self.end, UTC))

    def scan(self, hours_ago=0, redis_url=None, **settings):
        scanner = App(self.settings(**settings), Secrets(redis_url=redis_url)).scanner
        return scanner.report(scanner.scan(datetime.fromtimestamp(self.end - hours_ago * 3600, UTC)))


@contextmanager
def loaded(cluster, with_api=True, *prometheus_flags):
    with servers.prometheus(*prometheus_flags) as url:
        if with_api:
            with kube_apiserver() as api:
                yield Loaded.into(cluster, url, api)
        else:
            yield Loaded.into(cluster, url)


def replica(namespace, name, gpus, node, suffix="x7k2p", rollout="5d9c7b6f4", **more):
    """A Deployment's pod, named as Kubernetes would name it."""
    owners = [("ReplicaSet", f"{name}-{rollout}"), ("Deployment", name)]
    return Pod(namespace, f"{name}-{rollout}-{suffix}", gpus, node, owners, **more)


def one_idle_one_busy(**more):
    """The smallest cluster with something to find. ml/idle has wasted 168 GPU-hours, and ml/busy none."""
    pods = [replica("ml", "idle", [quiet()], "gpu-1"), replica("ml", "busy", [busy()], "gpu-1")]
    return Cluster([Node("gpu-1", "a100", 2)], pods, [Namespace("ml", "vision", "team-vision")], interval=120, **more)


def by_label(subjects):
    return {subject.label: subject for subject in subjects}


def kinds(reasons):
    return [reason.kind for reason in reasons]
