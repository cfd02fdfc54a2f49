"""What would fit, when only the Kubernetes API answers."""

from core.service.scan.fit import fit_without_metrics
from gpuwaste.settings import Settings
from tests.support.scheduling import inventory, node, pod


def test_a_snoozed_or_kept_workload_is_not_moved_though_the_metrics_are_missing():
    pods = [
        pod("old-1", 2, "a", owner=("Job", "old"), hours=30),
        pod("young-1", 2, "b", owner=("Job", "young"), hours=2),
        pod("job", 4),
    ]

    def moved(*held):
        answer = fit_without_metrics(
            inventory([node("a", 4), node("b", 4)], pods), Settings(), None, held, "It is down."
        )
        return [move.pod for move in answer.pending[0].plan.move]

    assert (moved(), moved("default/Job/young")) == (["young-1"], ["old-1"])
