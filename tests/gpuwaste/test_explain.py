"""`gpuwaste explain` gives the scan's own verdict, with its reasons."""

import re
from datetime import UTC, datetime

import pytest

from core.miner.explanation import Verdict
from core.miner.skipped import Skipped
from core.model.errors import GpuWasteError
from core.service.scan.explain import explain_workload
from core.service.scan.scanner import no_progress
from core.sources.attribution import Blind
from gpuwaste.output.waste.explanation import print_explanation
from gpuwaste.wiring import App
from sandbox.cluster import StateMetrics, every
from tests.support import gpuwaste, loaded, one_line_error
from tests.support.situations import BUSY, QUIET, SITUATIONS, Situation, cluster_of, node, owned, service

pytestmark = pytest.mark.slow

CHOSEN = {
    name: SITUATIONS[name]
    for name in (
        *("service-quiet-for-a-day", "every-night", "training", "kept-owner", "exporter-down", "garbage-hides-no-work"),
        *("small-on-a100", "small-beside-training", "job-waiting", "notebook-abandoned", "exporter-just-back"),
    )
} | {
    "long-rhythm": Situation([service(every(24, 12, 8))]),
    "twins": Situation([service(QUIET), owned(BUSY, by=["Job"], name="app-b4n8q")], nodes=[node(2)]),
}


@pytest.fixture(scope="module")
def situations():
    with loaded(cluster_of(CHOSEN, state=StateMetrics(allowlist=True)), with_api=False) as store:
        yield store


def explained(store, name):
    scanner = App(store.settings()).scanner
    return explain_workload(scanner, name, datetime.fromtimestamp(store.end, UTC), no_progress)


def test_every_finding_is_explained_exactly_as_it_was_found(situations):
    findings = [finding for finding in situations.scan().findings if finding.namespace]
    assert len(findings) > 10
    for finding in findings:
        assert explained(situations, finding.key).findings == (finding,)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("training/app", Verdict.PLAINLY_BUSY),
        ("long-rhythm/app", Verdict.IN_RHYTHM),
        ("garbage-hides-no-work/app", Verdict.WORKED_LATELY),
        ("kept-owner/app", Verdict.KEPT),
        ("exporter-down/app", Blind.NO_SAMPLES),
        ("exporter-just-back/app", Skipped.QUIET_BUT_UNSEEN),
    ],
)
def test_a_workload_with_no_finding_gets_the_reason(situations, name, verdict):
    found = explained(situations, name).verdict
    assert (found.facts["reason"] if found.kind is Verdict.UNJUDGED else found).kind is verdict


def test_a_pods_name_will_do_and_a_shared_name_asks_for_the_kind(situations):
    assert explained(situations, "twins/app-b4n8q").workload.kind == "Job"
    with pytest.raises(GpuWasteError, match="one of twins/Deployment/app and twins/Job/app"):
        explained(situations, "twins/app")
    assert "Did you mean training/app?" in one_line_error(gpuwaste("explain", "trainig/app", *situations.flags))


def test_it_prints_the_week_the_numbers_each_refusal_and_promql_that_runs(situations):
    output = gpuwaste("explain", "service-quiet-for-a-day/app", *situations.flags).stdout
    assert "Idle: no GPU work for 24 h." in output
    week = "".join(re.findall(r"^  \w{3} \d\d  (\S+)", output, re.MULTILINE))
    assert re.fullmatch("·*█+[▂-█]{0,2}_{46,50}", week)
    assert re.search(r"Quiet now +24 h +● +idle from 4 h", output)
    assert re.search("scale_to_zero +refused: it has been seen quiet for 24 h of the 3 days that make it safe", output)
    queries = re.findall(r"^  (max by .*)$", output, re.MULTILINE)
    assert [[float(row["value"][1]) for row in situations.query(query)] for query in queries] == [*[[0]] * 5, [14000]]


@pytest.mark.parametrize(
    ("name", "said", "unsaid"),
    [
        ("training/app", "Not flagged: it has been at least 50% busy", ["wasted in the last", "Actions"]),
        ("job-waiting/app", "no GPU yet", ["wasted in the last", "Hour by hour", "thresholds", "PromQL"]),
    ],
)
def test_what_wastes_nothing_is_shown_no_cost_and_no_empty_part(situations, capsys, name, said, unsaid):
    print_explanation(explained(situations, name))
    output = capsys.readouterr().out
    assert said in output
    assert [words for words in unsaid if words in output] == []


def test_a_node_gets_its_own_findings_and_no_others(store):
    for node_name, its_own in {"a100-serving-1": ["caption-demo"], "a100-serving-2": []}.items():
        done = gpuwaste("explain", node_name, *store.flags)
        assert done.returncode == 0
        assert re.findall(r"^  \w+/(\S+)", done.stdout, re.MULTILINE) == its_own
    assert re.search(
        r"^  a100-experiments-1 .*\$", gpuwaste("explain", "a100-experiments-1", *store.flags).stdout, re.M
    )
