"""What a later scan may show against a proposal."""

import pytest

from core.actions import ACTIONS
from core.actions.sharing import SharingRefusal
from core.model.base import replace
from core.model.reasons import verbatim
from core.service.pulls.objections import Objection, why_gone, why_unseen
from tests.support.edits import RELEASE, SLICE, ZERO


def with_inventory(scan_result, **fields):
    return replace(scan_result, inventory=replace(scan_result.inventory, **fields))


def test_a_workloads_proposal_says_why_it_went(bench, scan_result):
    shown = bench(ZERO, "ml/idle", {}).proposal
    (finding,), unfound = shown.findings, replace(scan_result, findings=())
    refused = replace(finding, allowed_actions=(), refused_actions={ZERO: verbatim("a budget protects it")})

    assert why_gone(shown, scan_result).kind is Objection.HELD
    assert why_gone(shown, replace(scan_result, findings=(refused,))).kind is Objection.UNSAFE
    assert why_gone(shown, replace(unfound, kept=(finding,))).kind is Objection.ANNOTATED
    assert why_gone(shown, unfound).kind is Objection.WORKING_AGAIN
    assert why_gone(shown, with_inventory(unfound, workloads={})).kind is Objection.HOLDS_NO_GPU


def test_a_nodes_proposal_says_why_it_went(bench, scan_result):
    shown, unfound = bench(RELEASE, "spare", {}).proposal, replace(scan_result, findings=())
    assert why_gone(shown, unfound).kind is Objection.NODE_IN_USE
    assert why_gone(shown, with_inventory(unfound, nodes={})).kind is Objection.NODE_GONE


def test_nothing_is_concluded_while_an_opt_out_could_not_be_seen(bench, scan_result):
    shown = bench(ZERO, "ml/idle", {}).proposal
    assert why_unseen(shown, scan_result) is None
    assert why_unseen(shown, with_inventory(scan_result, keep_is_readable=False)).kind is Objection.KEEP_UNREADABLE


@pytest.mark.parametrize(
    ("pod", "usage", "reason"),
    [
        ({"units": 2}, {}, SharingRefusal.SEVERAL_GPUS),
        ({"shared": True}, {}, SharingRefusal.SHARES_ALREADY),
        ({}, {"memory_peak_share": None}, SharingRefusal.UNMEASURED),
        ({}, {"mean": 0.2}, SharingRefusal.TOO_BUSY),
        ({}, {"memory_peak_share": 0.25}, SharingRefusal.TOO_LARGE),
    ],
)
def test_one_workload_that_is_not_small_keeps_a_pool_from_being_shared(bench, scan_result, pod, usage, reason):
    pool, action = bench.remedy(SLICE, "small").target, ACTIONS[SLICE]
    assert action.refusal(pool, scan_result) is None

    one = action.reach(pool, scan_result.inventory)[0]
    workloads = scan_result.inventory.workloads | {one.key: replace(one, pods=(replace(one.pods[0], **pod),))}
    later = replace(scan_result, usage=scan_result.usage | {one.key: replace(scan_result.usage[one.key], **usage)})
    assert action.refusal(pool, with_inventory(later, workloads=workloads)).kind is reason
