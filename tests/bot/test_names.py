"""Whatever name the bot shows works in every command, and never gets the answer for a name that only resembles it."""

import pytest

from core.ledger.store import Table
from core.service.clicks.holds import NOT_KNOWN
from sandbox.cluster import Cluster, Exporter, Namespace, Node, Pod, StateMetrics, busy, faulty, notebook, quiet
from sandbox.research_files import deployment_manifest
from tests.support import loaded, replica
from tests.support.bot import running_bot, text_of
from tests.support.memo import asking_once

pytestmark = pytest.mark.slow

TEAM = "team-vision"
IDLER = "idler@example.com"


@pytest.fixture(scope="module")
def store():
    pods = [
        replica("vision", "ranker", [quiet()], "gpu-1"),
        replica("vision", "ranker", [quiet()], "gpu-2", "b4n8q"),
        replica("vision", "ranker-2", [busy()], "gpu-3"),
        replica("vision", "unseen", [quiet()], "dark-1"),
        Pod("models", "train-worker-0", [busy()], "gpu-3", [("PyTorchJob", "train")]),
        notebook("models", "hot@example.com", [faulty(busy(0.7), "temp", 90)], "lab-1"),
        notebook("models", IDLER, [quiet()], "lab-1"),
    ]
    nodes = [
        Node("gpu-1", "gpu"),
        Node("gpu-2", "gpu"),
        Node("gpu-3", "gpu", 2),
        Node("lab-1", "lab", 2),
        Node("spare-1", "spare", model="L4"),
        Node("dark-1", "dark", blind=(3, 0)),
    ]
    teams = [Namespace("vision", "vision", TEAM), Namespace("models", "speech")]
    exporter = Exporter((*Exporter.signals, "temp"))
    cluster = Cluster(nodes, pods, teams, exporter, StateMetrics(allowlist=True), hours=190, interval=240)
    with loaded(cluster, False) as store, asking_once(store.url):
        yield store


@pytest.fixture
def bot(store, redis_url):
    files = {"apps/ranker.yaml": deployment_manifest("vision", "ranker", "Ranks.", 2, "gpu", {})}
    with running_bot(store, redis_url, files, [TEAM], [IDLER]) as bot:
        bot.scan()
        yield bot


def test_a_node_gets_its_own_findings_and_never_its_pools(bot):
    assert bot.ask("report gpu").startswith("gpu: $1,344 wasted")
    assert bot.ask("report GPU-3") == "The latest scan has no finding for gpu-3."
    assert "That includes the GPUs of vision/ranker on other nodes." in bot.ask("report gpu-1")
    assert "other nodes" not in bot.ask("report lab-1")
    assert bot.ask("explain gpu-3").endswith("Give one of models/train and vision/ranker-2.")
    assert bot.ask("showback gpu-3").startswith("gpu, which gpu-3 is billed under: $2,688 for 672 GPU-hours")


def test_a_name_that_only_resembles_a_pools_a_teams_or_a_deployments_is_a_miss(bot):
    for command in ("report", "explain", "showback", "decisions"):
        for name in ("gpu-9", "vision-2", "ranker-7"):
            answer = bot.ask(f"{command} {name}")
            assert f"named {name}" in answer
            assert "Did you mean" in answer


def test_a_workload_with_no_finding_is_known_by_each_of_its_names(bot):
    teams = {"ranker-2": "vision", "models/train": "speech", "train-worker-0": "speech", "hot@example.com": "speech"}
    for name, team in teams.items():
        assert bot.ask(f"report {name}") == f"The latest scan has no finding for {name.removesuffix('-worker-0')}."
        assert bot.ask(f"showback {name}").startswith(f"{team}, which {name} is billed under: $2,")
        assert "Also measured" in bot.ask(f"explain {name}")


def test_what_could_not_be_judged_is_not_passed_off_as_having_no_finding(bot):
    for name in ("unseen", "dark-1", "dark", "vision"):
        assert "Could not be judgedvision/unseen · dcgm-exporter has given no samples" in bot.ask(f"report {name}")


def test_a_name_that_is_also_one_of_showbacks_own_words_is_still_a_name(bot):
    assert bot.ask("showback gpu").startswith("gpu: $2,688 for")
    assert bot.ask("showback models").startswith("models: $2,016 for")
    assert bot.ask("showback speech's gpu bill").startswith("speech: $2,016 for")
    assert bot.ask("showback costs for gpu").startswith("gpu: $2,688 for")
    for words in ("by models", "the gpu bill", "gpu costs by team"):
        assert bot.ask(f"showback {words}").startswith("$")
    assert "any model, in gpu." in bot.ask("fit 1 in gpu")
    assert "any model, any pool." in bot.ask("fit 1 gpu")


def test_the_model_and_the_unallocated_row_of_a_bill_can_be_asked_about(bot):
    assert bot.ask("report a100").startswith("A100: $2,016 wasted")
    assert bot.ask("report unallocated").startswith("unallocated: $672 wasted")
    assert bot.ask("showback unallocated").startswith("platform: $672 for 168 GPU-hours")


def test_a_model_is_a_name_in_every_command(bot):
    explained = bot.ask("explain a100")
    assert explained.startswith("A100: $2,016 wasted")
    assert "A100 is no single workload." in explained
    assert bot.ask("explain l4").endswith("L4 has no GPU workload of its own.")
    assert bot.ask("explain unallocated").startswith("unallocated: $672 wasted")

    bot.check(0)
    assert "too hot" in bot.ask("alerts A100")
    assert bot.ask("alerts L4") == "No open alert that is listed here names L4."

    bot.press(IDLER, "Keep")
    assert f"kept `{IDLER}`" in bot.ask("decisions A100")
    assert IDLER not in bot.ask("decisions L4")
    assert bot.ask("undo L4") == "There is no such Snooze or Keep as L4."
    assert bot.ask("undo a100") == f"{IDLER} can be proposed again."


def test_undo_and_decisions_tell_a_workload_from_its_namesake_and_a_node_from_its_pool(bot):
    bot.press(TEAM, "Keep")
    for name in ("ranker-2", "gpu-3"):
        assert "vision/ranker" not in bot.ask(f"decisions {name}")
        assert bot.ask(f"undo {name}") == f"There is no such Snooze or Keep as {name}."
    assert "kept `vision/ranker`" in bot.ask("decisions gpu-2")
    assert bot.ask("undo gpu-2") == "vision/ranker can be proposed again."


def test_restore_tells_a_workload_from_its_namesake(bot):
    bot.press(TEAM, "Approve")
    bot.github.merge(1)
    bot.follow()
    assert bot.ask("restore ranker-2", TEAM).startswith("Nothing was restored.")
    assert len(bot.github.pulls) == 1
    bot.ask("restore ranker-5d9c7b6f4-b4n8q", TEAM)
    assert len(bot.github.pulls) == 2


def test_alerts_take_an_owner_and_tell_a_node_from_its_pool(bot):
    bot.check(0)
    for name in ("hot@example.com", "lab-1", "lab"):
        assert "too hot" in bot.ask(f"alerts {name}")
    assert bot.ask("alerts lab-2") == "No open alert that is listed here names lab-2. Did you mean lab-1?"
    assert bot.ask("alerts gpu-1") == "No open alert that is listed here names gpu-1."


def test_a_keep_opens_neither_the_report_nor_the_findings_of_other_workloads(bot, monkeypatch):
    opened = []
    open_record = Table._open

    def noting(table, data):
        opened.append(table._key.rpartition(":")[2])
        return open_record(table, data)

    notice = bot.card(IDLER)
    monkeypatch.setattr(Table, "_open", noting)
    bot.slack.press(notice, {"type": "button", "action_id": "keep", "block_id": "b", "value": "workload:gone"})
    bot.work()
    assert text_of(bot.slack.ephemerals[-1]) == NOT_KNOWN
    assert not {"reports", "findings"}.intersection(opened)

    opened.clear()
    bot.slack.click(notice, "Keep")
    bot.worker.work_once(bot.worker.streams[0])
    assert "reports" not in opened
    assert opened.count("findings") == 1
    assert opened.count("offers") == len(bot.worker.ledger.transact(lambda tx: tx.offers.names()))
    assert [hold.owner for hold in bot.worker.ledger.standing_holds().values()] == [IDLER]


def test_a_keep_and_a_name_work_before_the_first_scan_after_an_upgrade(bot):
    connection = bot.worker.ledger.connection
    connection.client.delete(connection.key("findings"), connection.key("directories"))
    assert bot.ask("report ranker-5d9c7b6f4-b4n8q").startswith("ranker: $1,344 wasted")
    bot.press(IDLER, "Keep")
    assert [hold.owner for hold in bot.worker.ledger.standing_holds().values()] == [IDLER]
