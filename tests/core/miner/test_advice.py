"""Waste that is not idleness comes with the numbers to act on."""

import pytest

from core.miner.rules.pending import Pending
from core.miner.rules.quiet import Quiet
from core.miner.rules.underutilized import Underutilized
from core.model.reasons import Reason
from sandbox.cluster import Cluster, Node, Pod, StateMetrics, busy, every, notebook, quiet, until
from tests.support import by_label, kinds, loaded, replica

SUFFIXES = ("x7k2p", "b4n8q", "c5m9r", "d6p2s")


@pytest.fixture(scope="module")
def findings():
    pods = [
        *(replica("ml", "chat", [busy(0.1, 40000)], "chat", suffix) for suffix in SUFFIXES),
        notebook("ml", "user-1", [every(24, 1, 3)], "lab"),
        replica("ml", "greedy", [busy(0.05, 74000)], "greedy"),
        replica("ml", "left", [until(200, busy())], "left", age=400),
        *(replica("ml", f"idle{n}", [quiet()], f"spread{n}") for n in range(2)),
        Pod("ml", "wide", [busy()] * 2, None, [("Job", "wide")], age=3, pool="spread"),
        Pod("ml", "narrow", [busy()], None, [("Job", "narrow")], age=3, pool="spread"),
    ]
    nodes = [Node("chat", "chat", 4), *(Node(name, name) for name in ("lab", "greedy", "left"))]
    nodes += [Node(f"spread{n}", "spread") for n in range(2)]
    with loaded(Cluster(nodes, pods, state=StateMetrics(allowlist=True), hours=370, interval=120), False) as store:
        for pod in pods[:4]:
            labels = {"namespace": "ml", "pod": pod.name, "engine": "0"}
            store.add_series("vllm:generation_tokens_total", labels, lambda ago: (200 - ago) * 3600 * 50)
        yield by_label(store.scan().findings)


def test_replicas_whose_combined_peak_fits_fewer_say_how_many(findings):
    chat = findings["ml/chat"]
    replicas, throughput = chat.evidence.notes
    assert replicas.facts == {"replicas": 4, "peak": pytest.approx(0.48, abs=0.01), "needed": 1}
    tokens = throughput.facts["peak"]
    assert (tokens.server, round(tokens.together), round(tokens.one_replica)) == ("vLLM", 200, 50)
    assert chat.wasted_gpu_hours == pytest.approx(3 * 168, abs=1)


def test_a_notebook_that_works_an_hour_a_day_is_told_so(findings):
    assert findings["ml/jupyter-user-1"].kind == "underutilized"
    note = findings["ml/jupyter-user-1"].evidence.notes[0]
    assert (note.kind, round(note.facts["hours"])) == (Underutilized.SHORT_SESSIONS, 1)


def test_a_server_whose_memory_alone_prevents_sharing_is_told_what_to_set(findings):
    (note,) = findings["ml/greedy"].evidence.notes
    assert (note.kind, note.facts["share"]) == (Underutilized.ONLY_MEMORY, pytest.approx(0.9, abs=0.01))


def test_a_weekly_rhythm_is_ruled_out_only_with_two_weeks_of_history(findings):
    assert Quiet.MAY_BE_WEEKLY not in kinds(findings["ml/left"].evidence.notes)
    assert Quiet.MAY_BE_WEEKLY in kinds(findings["ml/idle0"].evidence.notes)


def test_a_waiting_pod_fits_only_idle_gpus_that_are_on_one_node_and_only_may_where_its_affinity_is_unseen(findings):
    assert findings["ml/narrow"].evidence.summary.facts["fit"] == Reason(Pending.FITS, would="may", idle=2)
    assert findings["ml/wide"].evidence.summary.facts["fit"] == Reason(Pending.TOO_FEW, idle=2)
