"""After a merge, the thread is told what was really freed."""

import pytest

from sandbox.cluster import Cluster, Namespace, Node, StateMetrics, quiet
from tests.support import loaded, replica
from tests.support.bot import running_bot, text_of
from tests.support.edits import deployment

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    """One service goes six hours after its merge, and the other never does."""
    pods = [replica("goes", "app", [quiet()] * 2, "gpu", ended=20), replica("stays", "app", [quiet()], "gpu")]
    namespaces = [Namespace(name, name, name) for name in ("goes", "stays")]
    cluster = Cluster([Node("gpu", "a100", 3)], pods, namespaces, state=StateMetrics(allowlist=True), interval=240)
    with loaded(cluster, False) as store:
        yield store


def test_each_merge_is_reported_once_beside_its_estimate(store, redis_url):
    files = {f"{name}.yaml": deployment("app", name) for name in ("goes", "stays")}
    with running_bot(store, redis_url, files, ["goes", "stays"]) as bot:
        bot.scan(hours_ago=27)
        for number, channel in enumerate(("goes", "stays"), start=1):
            bot.press(channel, "Approve")
            bot.github.merge(number)
        for hours_ago in range(25, 1, -2):
            bot.scan(hours_ago)
        bot.slack.fail("chat.postMessage", "drop")
        bot.scan(hours_ago=1)
        bot.scan(hours_ago=0)

        def reply(channel):
            (one,) = (message for message in bot.slack.messages(channel) if "thread_ts" in message)
            assert one["thread_ts"] == bot.slack.messages(channel)[0]["ts"]
            return text_of(one)

        assert "Measured: *$144* · 36 GPU-hours\nEstimated: *$192* · 48 GPU-hours" in reply("goes")
        assert "Priced at $4.00" in reply("goes")
        assert "freed nothing in 24 h" in reply("stays")
