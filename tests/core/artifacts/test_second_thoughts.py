"""What a later survey may show against a proposal, and how that is said."""

import pytest

from core.actions import ACTIONS
from core.service.pulls.objections import why_gone, why_unseen
from tests.support.edits import RELEASE, SLICE, ZERO


def changed(one, **fields):
    return one.model_copy(update=fields)


def with_inventory(scan_result, **fields):
    return changed(scan_result, inventory=changed(scan_result.inventory, **fields))


def test_a_workloads_proposal_says_why_it_went(bench, scan_result):
    shown = bench(ZERO, "ml/idle", {}).proposal
    (finding,), unfound = shown.findings, changed(scan_result, findings=())
    refused = changed(finding, allowed_actions=(), refused_actions={ZERO: "a budget protects it"})

    assert why_gone(shown, scan_result) == "ml/idle has been snoozed or kept."
    assert why_gone(shown, changed(scan_result, findings=(refused,))) == "It is no longer safe: a budget protects it."
    assert why_gone(shown, changed(unfound, kept=(finding,))) == "ml/idle now has a keep annotation."
    assert why_gone(shown, unfound) == "ml/idle is working again."
    assert why_gone(shown, with_inventory(unfound, workloads={})) == "ml/idle holds no GPU any more."


def test_a_nodes_proposal_says_why_it_went(bench, scan_result):
    shown, unfound = bench(RELEASE, "spare", {}).proposal, changed(scan_result, findings=())
    assert why_gone(shown, unfound) == "spare is in use again."
    assert why_gone(shown, with_inventory(unfound, nodes={})) == "spare has gone."


def test_nothing_is_concluded_while_an_opt_out_could_not_be_seen(bench, scan_result):
    shown = bench(ZERO, "ml/idle", {}).proposal
    assert why_unseen(shown, scan_result) is None
    assert "would be invisible" in why_unseen(shown, with_inventory(scan_result, keep_visible=False))


@pytest.mark.parametrize(
    ("pod", "usage", "reason"),
    [
        ({"units": 2}, {}, "takes more than one GPU"),
        ({"shared": True}, {}, "shares a card already"),
        ({}, {"memory_peak_share": None}, "could not be measured"),
        ({}, {"mean": 0.2}, "averages 20%"),
        ({}, {"memory_peak_share": 0.25}, "peaks at 25%"),
    ],
)
def test_one_workload_that_is_not_small_keeps_a_pool_from_being_shared(bench, scan_result, pod, usage, reason):
    pool, action = bench.remedy(SLICE, "small").target, ACTIONS[SLICE]
    assert action.refusal(pool, scan_result) is None

    one = action.reach(pool, scan_result)[0]
    workloads = scan_result.inventory.workloads | {one.key: changed(one, pods=(changed(one.pods[0], **pod),))}
    later = changed(scan_result, usage=scan_result.usage | {one.key: changed(scan_result.usage[one.key], **usage)})
    assert reason in action.refusal(pool, with_inventory(later, workloads=workloads))
