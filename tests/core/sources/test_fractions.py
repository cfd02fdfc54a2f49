"""What pods on parts of GPUs are told when kube-state-metrics is all there is, with no labels or annotations."""

import pytest

from core.miner.skipped import Skipped
from core.sources.attribution import Blind
from core.sources.out_of_reach import Unreached
from tests.support import gpuwaste, loaded
from tests.support.reported import HAMI, NO_METRICS, VOLCANO, Reported, cluster_with, on_kai
from tests.support.situations import BUSY, QUIET, node, service

pytestmark = pytest.mark.slow


def shared(limits, *activities, cards=1, split=10, **more):
    resource = next(iter(limits))
    pods = [service(one, name=f"svc{n}", limits=limits) for n, one in enumerate(activities)]
    return Reported(pods, nodes=[node(cards, replicas=split, advertises={resource: cards * split}, **more)])


# Each case, with the reasons for which its pods and then its node are not judged.
CASES = {
    "hami-asked-plainly": (shared({"nvidia.com/gpu": 1}, QUIET), [Blind.GPUS_NOT_COUNTED]),
    "kai": (Reported(on_kai(QUIET), nodes=[node()]), [Unreached.HIDDEN_SHARERS]),
    "volcano-empty-at-an-odd-split": (shared(VOLCANO, split=20), [Unreached.SPLIT_UNKNOWN]),
}
for allocator, limits in {"hami": HAMI, "volcano": VOLCANO}.items():
    CASES |= {
        f"{allocator}-usual": (shared(limits, QUIET, cards=2), []),
        f"{allocator}-finer": (shared(limits, QUIET, split=20), [Blind.GPUS_NOT_COUNTED]),
        f"{allocator}-coarser": (shared(limits, QUIET, split=4), [Blind.GPUS_NOT_COUNTED]),
        f"{allocator}-one-works": (shared(limits, QUIET, BUSY, cards=2), [Skipped.GPUS_NOT_TOLD_APART] * 2),
        f"{allocator}-no-exporter": (
            shared(limits, QUIET, cards=2, split=4, **NO_METRICS),
            [Blind.NO_SAMPLES, Unreached.SPLIT_UNKNOWN],
        ),
    }


@pytest.fixture(scope="module")
def store():
    with loaded(cluster_with({name: case for name, (case, _) in CASES.items()}), False) as store:
        yield store


@pytest.fixture(scope="module")
def scan_result(store):
    return store.scan_result(keep_annotation_exported=True)


def about(name, subjects):
    return [one for one in subjects if name == one.namespace or one.name == f"{name}-0"]


@pytest.mark.parametrize("name", CASES)
def test_the_reason_is_the_true_one_and_no_gpu_is_made_up(scan_result, name):
    _, right = CASES[name]
    reasons = [one.reason.facts.get("why", one.reason).kind for one in about(name, scan_result.unjudged)]
    assert reasons == right
    assert [one.kind for one in about(name, scan_result.findings)] == ([] if right else ["idle"])


def test_doctor_asks_for_the_labels_that_count_the_gpus_and_blames_no_exporter(store):
    told = " ".join(gpuwaste("doctor", *store.flags).stdout.split())
    assert "Fewer GPUs report than are advertised on hami-asked-plainly-0, hami-coarser-0, hami-finer-0" in told
    assert "Not every GPU reports" not in told
