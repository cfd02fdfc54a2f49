"""A model server's replay goes from its card into a pull request, and its queue is watched after the merge."""

import numpy as np
import pytest

from core.model.remedies.offers import MeasuredSaving
from sandbox.cluster import Cluster, Namespace, Node, StateMetrics
from tests.support import loaded
from tests.support.bot import running_bot, text_of
from tests.support.edits import deployment
from tests.support.serving import ADDRESS, DAILY, service

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store():
    """Two hours ago, two of four replicas went, and the others have had a queue ever since."""
    pods = service("chat", lambda ago: np.where(ago < 2, 40, DAILY(ago)))
    for pod in pods[2:]:
        pod.ended = 2
    namespaces = [Namespace("chat", "chat", "chat")]
    state = StateMetrics(allowlist=True)
    with loaded(
        Cluster([Node("chat", "h100", 4)], pods, namespaces, state=state, keda=True, interval=240), False
    ) as store:
        yield store


@pytest.fixture
def bot(store, redis_url):
    files = {"app.yaml": deployment("app", "chat", replicas=4)}
    with running_bot(store, redis_url, files, ["chat"], keda_prometheus=ADDRESS) as bot:
        bot.scan(hours_ago=3)
        yield bot


def test_from_the_replay_on_its_card_to_the_news_that_requests_wait(bot):
    card = bot.card("chat")
    (chart,) = (block["chart"] for block in card["blocks"] if block["type"] == "data_visualization")
    today, demand, proposed = ([point["value"] for point in series["data"]] for series in chart["series"])
    assert all(needed < planned <= held == 4 for held, needed, planned in zip(today, demand, proposed, strict=True))
    assert "never been short of capacity" in text_of(card)

    bot.press("chat", "Approve")
    (pull,) = bot.github.pulls
    assert "The policy is 1 to 4 replicas at 80% of capacity" in pull["body"].replace("\\", "")
    assert "kind: ScaledObject" in bot.github.files(pull["head"])["app-autoscaler.yaml"]

    bot.github.merge(1)
    for hours_ago in (2, 1, 0):
        bot.scan(hours_ago)
    (reply,) = (text_of(message) for message in bot.slack.messages("chat") if "thread_ts" in message)
    assert "Requests now wait" in reply
    assert "was merged" in text_of(bot.slack.messages("chat")[0]), "it is measured for a week"
    assert "adds app-autoscaler.yaml" in text_of(card)

    bot.slack.click(*bot.saying("chat", "Requests now wait"), "Restore")
    bot.work()
    bot.github.merge(2)
    assert bot.github.files() == {"app.yaml": deployment("app", "chat", replicas=4)}


@pytest.mark.parametrize(
    ("hours", "queued", "before", "told"),
    [(2, 0.25, 0, False), (2, 1, 0, True), (168, 1, 0, False), (168, 5, 4, False), (168, None, 0, False)],
)
def test_only_a_queue_that_is_notably_longer_than_before_is_news(hours, queued, before, told):
    figures = {"gpu_hours": 1, "estimated_gpu_hours": 1, "usd_per_gpu_hour": 1}
    measured = MeasuredSaving(
        title="", pull_url="", observed_hours=hours, queued_hours=queued, queued_hours_before=before, **figures
    )
    assert measured.requests_now_wait is told
