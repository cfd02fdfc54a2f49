"""From a card to freed GPUs and back, with real controllers and a real scheduler acting on the merged files."""

import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from sandbox.apiserver import kube_controllers, kube_scheduler
from sandbox.cluster import Namespace, Node, busy, quiet
from sandbox.cluster.live import LiveCluster, unschedulable
from sandbox.research_files import deployment_manifest, job_manifest
from tests.support import PRICE, Loaded, eventually, fresh_apiserver, past_the_hour, program
from tests.support.bot import running_bot, text_of

pytestmark = pytest.mark.slow

TEAM = "team-vision"
FILES = {
    "apps/idle.yaml": deployment_manifest("vision", "idle", "Serves nobody.", 2, "a100", {}),
    "apps/busy.yaml": deployment_manifest("vision", "busy", "Serves.", 1, "l4", {}),
}
JOB = job_manifest("speech", "train", 1, "a100")
# Where a pod is that the scheduler has tried to place, and could not.
WAITS = "unschedulable"


@pytest.fixture
def cluster(prometheus):
    program("kube-controller-manager")
    program("kube-scheduler")
    nodes = [Node("a100-1", "a100", 2), Node("l4-1", "l4", model="L4")]
    namespaces = [Namespace(name, name, f"team-{name}") for name in ("vision", "speech")]
    activities = {"idle": quiet(), "busy": busy(), "train": busy()}
    start = datetime.fromtimestamp(past_the_hour(2240), UTC) - timedelta(days=10)
    with fresh_apiserver() as api, kube_controllers(api), kube_scheduler(api):
        cluster = LiveCluster(api, prometheus, nodes, namespaces, activities, start)
        cluster.register()
        yield cluster


@pytest.fixture
def bot(cluster, redis_url):
    store = Loaded(None, cluster.prometheus_url, cluster.api, cluster.now.timestamp())
    with running_bot(store, redis_url, FILES, [TEAM, "team-speech"]) as bot:
        yield bot


def apply(cluster, manifests):
    """Does what a deployer does with the files of the main branch."""
    command = [program("kubectl"), f"--kubeconfig={cluster.api.admin_kubeconfig}", "apply", "--server-side", "-f", "-"]
    subprocess.run(command, input="---\n".join(manifests), text=True, check=True)


def pods_of(cluster, workload):
    return [pod for pod in cluster.pods() if pod["metadata"]["name"].startswith(f"{workload}-")]


def place_of(pod):
    if pod["status"]["phase"] == "Running":
        return pod["spec"]["nodeName"]
    return WAITS if unschedulable(pod) else "undecided"


def settles(cluster, **places):
    """Runs the kubelets until the controllers have brought each workload's pods to these places."""
    seen = {}

    def has_settled():
        cluster.run_kubelets()
        seen.update({workload: sorted(map(place_of, pods_of(cluster, workload))) for workload in places})
        return seen == places

    with suppress(AssertionError):  # the one below shows what differs
        eventually(has_settled)
    assert seen == places


def scan_after(hours, cluster, bot):
    cluster.pass_hours(hours)
    bot.now = cluster.now
    bot.scan()


def offer(bot):
    (one,) = (one for one in bot.app.ledger.transact(lambda tx: tx.offers.all()).values() if one.proposal.edits)
    return one


def test_a_merge_gives_idle_gpus_to_the_waiting_job_and_restore_brings_the_pods_back(cluster, bot):
    # A service holds a node for a week and does nothing, and then a job waits for one of its GPUs.
    apply(cluster, bot.github.files().values())
    settles(cluster, idle=["a100-1", "a100-1"], busy=["l4-1"])
    (bystander,) = pods_of(cluster, "busy")
    cluster.pass_hours(170)
    apply(cluster, [JOB])
    settles(cluster, train=[WAITS])
    scan_after(6, cluster, bot)
    proposal = offer(bot).proposal
    assert (proposal.action, proposal.target.label) == ("scale_to_zero", "vision/idle")
    assert (proposal.starts.job, proposal.starts.waited_hours) == ("speech/train", 6)

    # The merge frees nothing until it is applied.
    assert bot.press(TEAM, "Approve") == []
    bot.github.merge(1)
    scan_after(2, cluster, bot)
    assert (offer(bot).state, offer(bot).saving.held_before, offer(bot).saving.freed_then) == ("merged", 2, 0)

    apply(cluster, bot.github.files().values())
    settles(cluster, idle=[], train=["a100-1"])

    # Of the day that is measured, the first two hours began with the GPUs still held.
    for _ in range(12):
        scan_after(2, cluster, bot)
    saving = offer(bot).saving
    assert (saving.observed_hours, saving.gpu_hours) == (24, 2 * 22)
    (report,) = (message for message in bot.slack.messages(TEAM) if "thread_ts" in message)
    assert f"${2 * 22 * PRICE:.0f}" in text_of(report)

    # Restore takes nothing from the job: the second replica waits until that has finished.
    bot.slack.click(bot.slack.messages(TEAM)[0], "Restore")
    assert bot.work() == []
    bot.github.merge(2)
    apply(cluster, bot.github.files().values())
    settles(cluster, idle=["a100-1", WAITS], train=["a100-1"])
    cluster.finish(*pods_of(cluster, "train"))
    settles(cluster, idle=["a100-1", "a100-1"], train=[])

    bot.follow()
    scan_after(2, cluster, bot)
    assert offer(bot).restore.state == "merged"
    assert bot.github.files() == FILES
    assert [pod["metadata"]["uid"] for pod in pods_of(cluster, "busy")] == [bystander["metadata"]["uid"]]
