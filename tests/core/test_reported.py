"""Every witness at hand must agree before a GPU is taken, and what is not understood is no permission."""

from contextlib import contextmanager

import pytest

from core.actions.autoscale_service import AutoscaleRefusal
from core.miner.skipped import Skipped
from core.miner.vetoes import WitnessNote
from sandbox.cluster import StateMetrics
from tests.support import PRICE, gpuwaste, kinds, loaded
from tests.support.reported import REPORTED, cluster_with


@contextmanager
def store_with(with_api):
    with loaded(cluster_with(REPORTED, state=StateMetrics(allowlist=not with_api)), with_api) as store:
        for name, case in REPORTED.items():
            for add in case.series:
                add(store, name)
        yield store


@pytest.fixture(scope="module")
def store():
    with store_with(with_api=True) as store:
        yield store


@pytest.fixture(scope="module")
def with_api(store):
    return store.scan_result()


@pytest.fixture(scope="module")
def without_api():
    with store_with(with_api=False) as store:
        return store.scan_result(keep_annotation_exported=True)


def about(name, subjects):
    return [one for one in subjects if name == one.namespace or one.name == f"{name}-0"]


def cause(reason):
    return reason.facts["why"].kind if reason.kind is Skipped.AT_A_COST else reason.kind


CASES = [("with_api", name) for name in REPORTED]
CASES += [
    pytest.param("without_api", name, marks=pytest.mark.slow) for name in REPORTED if not REPORTED[name].needs_the_api
]


@pytest.mark.parametrize(("installation", "name"), CASES)
def test_the_answer_and_its_reason_are_right(request, installation, name):
    result = request.getfixturevalue(installation)
    right = REPORTED[name]
    findings = about(name, result.findings)

    assert {(one.kind, one.action) for one in findings} == ({(right.kind, right.action)} if right.kind else set())
    assert sum(one.wasted_gpu_hours for one in findings) == pytest.approx(right.hours, abs=1.5, rel=0.02)
    unjudged = [cause(one.reason) for one in about(name, result.unjudged)]
    assert unjudged == ([right.because] if right.because and not right.kind else [])
    if right.because and right.kind:
        refusals = {reason.kind for one in findings for reason in one.refused_actions.values()}
        assert refusals - {AutoscaleRefusal.NOT_REPLAYED} == {right.because}  # none of these has a week to replay
    if not findings and not unjudged:
        assert any(workload.namespace == name for workload in result.inventory.workloads.values())


def test_a_finding_names_the_witnesses_that_could_not_be_seen(with_api):
    def unseen(name):
        (finding,) = about(name, with_api.findings)
        return [note.facts["witnesses"] for note in finding.evidence.notes if note.kind is WitnessNote.UNSEEN]

    assert unseen("energy-rises") == ["requests and CPU"]
    assert unseen("requests-ended-with-the-work") == ["energy"]
    assert unseen("notebook-works-its-cpu") == ["energy"]


def test_a_server_that_works_beside_its_gpu_is_told_that_this_is_the_waste(with_api):
    for name in ("serves-triton", "works-its-cpu"):
        assert WitnessNote.RUNS_WITHOUT_ITS_GPU in kinds(about(name, with_api.findings)[0].evidence.notes)


def test_a_hung_jobs_gpus_are_never_offered_to_others(with_api):
    (finding,) = about("hung", with_api.findings)
    assert (finding.idle_gpus_by_node, finding.allowed_actions) == ({}, ("leave_alone",))


def test_what_is_out_of_reach_has_its_cost_where_that_is_known(with_api):
    (known,) = about("no-device-plugin", with_api.unjudged)
    assert (known.reason.facts["gpus"], known.reason.facts["weekly_usd"]) == (8, 8 * 168 * PRICE)
    (unknown,) = about("tpu", with_api.unjudged)
    assert unknown.reason.facts == {"resources": ["google.com/tpu"]}


@pytest.mark.slow
def test_a_cached_scan_hears_the_same_witnesses(store, with_api, redis_url):
    store.scan(hours_ago=3, redis_url=redis_url)
    cached = store.scan(redis_url=redis_url)
    assert (cached.findings, cached.unjudged) == (with_api.findings, with_api.unjudged)


@pytest.mark.slow
def test_doctor_lists_what_is_out_of_reach_and_the_other_commands_take_it_all(store):
    listed = gpuwaste("doctor", *store.flags).stdout
    for name in ("tpu", "passed-through", "no-device-plugin", "one-withdrawn", "unknown-sharing"):
        assert f"On {name}-0:" in listed
    assert "hami-all-quiet" not in listed
    for command in ("showback", "fit", "alerts", "queue"):
        assert gpuwaste(command, *store.flags).returncode == 0, command
    assert "energy counter" in gpuwaste("explain", "energy-stands-still/app", *store.flags).stdout
