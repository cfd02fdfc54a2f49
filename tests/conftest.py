"""Real servers for every test that asks, and an environment with nothing of the developer's in it."""

import gc
import os

import pytest
import redis

from sandbox import demo, servers
from tests.support import kube_apiserver, published


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory):
    """No setting, token or kubeconfig from outside, so that no client can reach anything real."""
    with pytest.MonkeyPatch.context() as patch:
        for name in (os.environ.keys() - demo.environment().keys()) | {"KUBECONFIG", "KUBERNETES_SERVICE_HOST"}:
            patch.delenv(name, raising=False)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        # The servers are in Go, and would spend much of their time collecting and handing memory back.
        for name, value in {"GOGC": "300", "GOMAXPROCS": "1", "GODEBUG": "madvdontneed=0"}.items():
            patch.setenv(name, value)
        patch.setenv("no_proxy", "127.0.0.1")  # or each request searches the environment for a proxy
        yield


@pytest.fixture(scope="session")
def _unpublished():
    with published.watching() as problems:
        yield problems


@pytest.fixture(autouse=True)
def _only_what_github_and_slack_publish(request, _unpublished):
    """Fails a test in which a request or a block broke their descriptions. The stand-ins' own tests do on purpose."""
    yield
    problems = sorted(set(_unpublished))
    _unpublished.clear()
    if request.path.parent.name != "sandbox":
        assert problems == []


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a loaded cluster stay in one process: a file's, or those that use their folder's `store`."""
    for item in items:
        folder = item.path.relative_to(config.rootpath / "tests").parts[0]
        shared = folder in ("bot", "gpuwaste") and not hasattr(item.module, "store")
        item.add_marker(pytest.mark.xdist_group(folder if shared else item.module.__name__))


def pytest_collection_finish():
    """The collector need not go through everything that was imported, again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def prometheus():
    with servers.prometheus() as url:
        yield url


@pytest.fixture
def api():
    with kube_apiserver() as server:
        yield server


@pytest.fixture(scope="session")
def _redis_server():
    with servers.redis("--hz", "500") as url:  # so that a short wait for a job is short
        yield url


@pytest.fixture
def redis_url(_redis_server):
    with redis.Redis.from_url(_redis_server) as client:
        client.flushall()
    return _redis_server
