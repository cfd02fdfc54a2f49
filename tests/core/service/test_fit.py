"""What would fit, when only the Kubernetes API answers."""

from bot.blocks.answers.fit import fit as fit_message
from core.fleet.fit import fit
from core.service.scan.fit import fit_without_metrics
from gpuwaste.settings import Settings
from tests.support.bot import text_of
from tests.support.scheduling import GPU, inventory, node, pod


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


def test_a_named_node_is_counted_alone_and_cannot_grow():
    in_pool = {"karpenter.sh/nodepool": "lab"}
    cluster = inventory([node("lab-1", 4, labels=in_pool), node("lab-2", 4, labels=in_pool)], [pod("a", 3, "lab-1")])

    def slots(name):
        (size,) = fit_without_metrics(cluster, Settings(model=name), 1, (), "It is down.").sizes
        return size.slots, size.growth_slots

    assert [slots(name) for name in ("LAB-1", "lab-2", "lab")] == [(1, 0), (4, 0), (5, None)]


def test_slack_names_a_notebook_to_release_by_its_owner():
    owner = {"hub.jupyter.org/username": "ada@example.com"}
    pods = [pod("jupyter-ada", 1, "a", annotations=owner), pod("job", 1)]
    pods[0]["metadata"]["labels"] = {"component": "singleuser-server"}
    cluster = inventory([node("a", 1)], pods)
    answer = fit(cluster, Settings(), GPU, None, idle=["default/Pod/jupyter-ada"])
    assert answer.pending[0].plan.release == ("default/jupyter-ada",)
    text = text_of(fit_message(answer, "")._asdict())
    assert "ada@example.com" in text
    assert "jupyter" not in text
