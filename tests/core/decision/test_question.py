"""What the model is asked about an action that no other code knows of."""

from types import SimpleNamespace

from core.actions import ACTIONS
from core.actions.action import Action
from core.decision.question import Question
from core.model.findings import Subject
from core.model.proposals import Advice
from tests.support.values import finding, offer


class RetirePool(Action):
    def answers(self, finding, workload):
        return True

    def target(self, finding, survey):
        return Subject(namespace=None, name=finding.node_pool, object_kind="NodePool")

    def advise(self, target, findings, survey):
        return Advice(title=f"Retire {target.name}", how="Delete it.")


def test_each_option_is_worded_for_its_own_target(monkeypatch):
    monkeypatch.setitem(ACTIONS, "retire_pool", RetirePool())
    survey = SimpleNamespace(inventory=SimpleNamespace(workloads={}), usage={})
    question = Question(offer(finding(allowed_actions=("retire_pool",))).proposal, survey)
    assert question.candidate["allowed_actions"]["retire_pool"]["does"] == "Retire a100"
