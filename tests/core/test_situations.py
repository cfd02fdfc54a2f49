"""Every situation gets its right answer in every kind of installation, with no setting."""

import pytest

from core.miner.rules.quiet import Quiet
from sandbox import servers
from sandbox.cluster import Exporter, StateMetrics
from tests.support import PRICE, Loaded, kube_apiserver, past_the_hour
from tests.support.situations import SITUATIONS, cluster_of

MANAGED_DROPS = ("kube_pod_container_resource_requests", "kube_pod_owner", "kube_pod_info", "kube_replicaset_owner")
INSTALLATIONS = {
    "operator": {},
    "managed": {
        "exporter": Exporter(("util", "engine", "sm", "used", "free"), holder="pod"),
        "state": StateMetrics(drop=MANAGED_DROPS),
    },
    "doubled-and-upgraded": {"exporter": Exporter(("util", "engine", "enc", "used"), copies=2, renamed_since=50)},
    "legacy-without-profiling": {"exporter": Exporter(("util", "used", "free"), holder="pod_name")},
}
QUICK = "operator"
# Each installation is scanned at another point of its last bucket.
SECONDS_PAST_THE_HOUR = (2240, 0, 1, 3599, 200)
# Without the API, kube-state-metrics cannot show what is annotated on an add-on's objects.
NEEDS_THE_API = {"notebook-under-kubeflow", "ray-cluster"}


def possible_in(installation):
    has = {*installation.get("exporter", Exporter()).signals}
    has |= set() if installation.get("state", StateMetrics()).drop else {"owners"}
    return [name for name, situation in SITUATIONS.items() if has.issuperset(situation.needs)]


@pytest.fixture(scope="module")
def scan_of():
    results = {}

    def scan(name):
        if name not in results:
            results[name] = _scan(name)
        return results[name]

    return scan


def _scan(name):
    end = past_the_hour(SECONDS_PAST_THE_HOUR[[*INSTALLATIONS, "no-api"].index(name)])
    with servers.prometheus() as url:
        if name == "no-api":
            return Loaded.into(cluster_of(SITUATIONS, state=StateMetrics(allowlist=True)), url, end=end).scan_result()
        with kube_apiserver() as api:
            return Loaded.into(cluster_of(SITUATIONS, **INSTALLATIONS[name]), url, api, end).scan_result()


CASES = [(where, name) for where, installation in INSTALLATIONS.items() for name in possible_in(installation)]
CASES += [("no-api", name) for name in SITUATIONS if name not in NEEDS_THE_API]


@pytest.mark.parametrize(
    ("installation", "name"), [pytest.param(*case, marks=[pytest.mark.slow] * (case[0] != QUICK)) for case in CASES]
)
def test_the_answer_is_right(scan_of, installation, name):
    result, right = scan_of(installation), SITUATIONS[name]
    findings = [finding for finding in result.findings if finding.node_pool == name]

    assert {(f.kind, f.action) for f in findings} == ({(right.kind, right.action)} if right.kind else set())
    hours = sum(finding.wasted_gpu_hours for finding in findings)
    assert hours == pytest.approx(right.hours or 0, abs=0.4, rel=0.005)
    assert sum(finding.weekly_cost_usd for finding in findings) == pytest.approx(hours * PRICE, abs=0.2)
    assert all(finding.team == (finding.namespace and f"team-{name}") for finding in findings)
    unjudged = [subject for subject in result.unjudged if subject.namespace == name]
    assert bool(unjudged) == right.unjudged, unjudged
    # A workload that was never seen would have no finding either.
    has_live_pods = any(pod.ended is None for pod in right.pods)
    assert any(workload.namespace == name for workload in result.inventory.workloads.values()) == has_live_pods


def test_kept_workloads_are_listed_apart_with_where_the_annotation_is(scan_of):
    kept = {subject.namespace: subject.reason.facts["where"] for subject in scan_of("operator").kept}
    assert kept == {"kept-pod": "the pod", "kept-owner": "its Deployment"}


def test_a_gap_in_a_quiet_spell_is_named(scan_of):
    (finding,) = (f for f in scan_of("operator").findings if f.namespace == "gap-is-not-counted")
    (note,) = (note for note in finding.evidence.notes if note.kind is Quiet.PARTLY_UNSEEN)
    assert note.facts["hours"] == pytest.approx(50, abs=1)


def test_a_short_spell_is_never_scaled_up_to_a_week(scan_of):
    (finding,) = (f for f in scan_of("operator").findings if f.namespace == "notebook-left-at-lunch")
    assert finding.weekly_cost_usd == pytest.approx(6 * PRICE, abs=1)
    assert finding.weekly_rate_usd == 168 * PRICE
