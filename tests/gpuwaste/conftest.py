"""The demo's cluster, with an API server, for the tests of the installed command."""

import pytest

from sandbox import research
from tests.support import loaded


@pytest.fixture(scope="session")
def store():
    cluster = research.cluster()
    cluster.interval = 240
    with loaded(cluster) as store:
        yield store
