"""What the model is asked about an action that no other code knows of."""

from types import SimpleNamespace

from core.actions import ACTIONS
from core.actions.action import Action
from core.decision.question import Question
from core.model.remedies.proposals import Advice
from core.model.waste.findings import Subject
from tests.support.values import finding, offer


class RetirePool(Action):
    def applies_to(self, finding, workload):
        return True

    def target(self, finding, scan_result):
        return Subject(namespace=None, name=finding.node_pool, object_kind="NodePool")

    def advise(self, target, findings, scan_result):
        return Advice(title=f"Retire {target.name}", how="Delete it.")


def test_each_option_is_worded_for_its_own_target(monkeypatch):
    monkeypatch.setitem(ACTIONS, "retire_pool", RetirePool())
    scan_result = SimpleNamespace(inventory=SimpleNamespace(workloads={}), usage={})
    question = Question(offer(finding(allowed_actions=("retire_pool",))).proposal, scan_result)
    assert question.candidate["allowed_actions"]["retire_pool"]["does"] == "Retire a100"
