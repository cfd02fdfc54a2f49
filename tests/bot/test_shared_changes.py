"""Changes for several workloads at once, a pool's sharing and a namespace's queue, as those are kept or go."""

import pytest

from core.model.remedies.offers import OfferState
from sandbox.cluster import Cluster, Namespace, Node, Pod, StateMetrics, busy
from sandbox.research_files import OPERATOR, job_manifest, pool_manifest
from tests.support import eventually, loaded, replica
from tests.support.bot import labels_of, running_bot, text_of
from tests.support.memo import asking_once

pytestmark = pytest.mark.slow

JOBS = ("first", "second")


@pytest.fixture(scope="module")
def store():
    """Seven small services on a GPU each, and two jobs that waited until five hours ago."""
    pods = [replica("search", f"embed{n}", [busy(0.04, memory=1536)], f"l4-{n}") for n in range(7)]
    pods.append(Pod("ml", "big-x7k2p", [busy()], "h100", [("Job", "big")]))
    labels = {"workload-type": "training"}
    for name in JOBS:
        pods.append(
            Pod("ml", f"{name}-x7k2p", [busy()], None, [("Job", name)], age=60, ended=5, pool="h100", labels=labels)
        )
    nodes = [Node("h100", "h100", 1), *(Node(f"l4-{n}", "l4", 1, "L4") for n in range(7))]
    namespaces = [Namespace(name, name, name) for name in ("search", "ml")]
    cluster = Cluster(nodes, pods, namespaces, state=StateMetrics(allowlist=True), kueue=True, interval=240)
    with loaded(cluster, False) as store, asking_once(store.url):
        yield store


@pytest.fixture
def bot(store, redis_url):
    files = {"operator.yaml": OPERATOR, "pool.yaml": pool_manifest("l4")}
    files |= {f"jobs/{name}.yaml": job_manifest("ml", name, 1, "h100") for name in JOBS}
    with running_bot(store, redis_url, files, ["search", "ml"]) as bot:
        bot.scan(hours_ago=8)
        yield bot


def open_the_form(bot, channel):
    bot.slack.choose(bot.card(channel), "Choose workloads")
    eventually(bot.slack.modal)


def snooze(bot, name):
    bot.slack.submit({"For how long": "Snooze 7", "Which workloads": name})
    bot.work()


def test_a_snooze_of_one_service_holds_back_the_pool_and_the_card_says_so(bot):
    open_the_form(bot, "search")
    snooze(bot, "search/embed3")
    bot.scan()
    card = bot.card("search")
    assert "Time-slice l4" in text_of(card)
    assert "held back, since it would reach search/embed3" in text_of(card)
    bot.press("search", "Undo")
    assert labels_of(bot.card("search"))[0] == "Approve"


def test_time_slicing_is_estimated_for_the_pods_in_its_title_and_withdrawn_for_any_keep(bot):
    open_the_form(bot, "search")
    bot.press("search", "Approve")
    (pull,) = bot.github.pulls
    assert pull["title"] == "Time-slice l4, 7 pods to a GPU"
    assert pull["body"].startswith("This takes each GPU in the pool l4 from one pod to 7")
    assert "This would free 6 GPUs, worth **$4,032 a week**" in pull["body"]
    snooze(bot, "search/embed3")
    assert bot.github.pulls[0]["state"] == "closed"
    assert "search/embed3 has been snoozed by me" in bot.github.pulls[0]["body"]


def test_a_queue_leaves_out_a_job_that_is_snoozed_later_and_is_withdrawn_once_its_jobs_are_gone(bot):
    open_the_form(bot, "ml")
    bot.press("ml", "Approve")
    assert "Kueue" in bot.github.pulls[0]["body"].partition("\n")[0]
    assert "jobs/second.yaml" in bot.github.diff(1)

    snooze(bot, "ml/second")
    (pull,) = bot.github.pulls
    assert (pull["state"], len(pull["comments"])) == ("open", 1)
    assert ["jobs/first.yaml" in bot.github.diff(1), "jobs/second.yaml" in bot.github.diff(1)] == [True, False]

    bot.scan(hours_ago=1)
    assert "The jobs that it was for are gone" in bot.github.pulls[0]["body"]
    offers = bot.app.ledger.transact(lambda tx: tx.offers.all()).values()
    assert [offer.state for offer in offers if offer.pull_url] == [OfferState.GONE]
