"""What is free and what is queued bound the forecast of a wait."""

import random
from types import SimpleNamespace

import pytest

from core.model.errors import QuestionError
from core.model.fleet.hardware import Hardware
from core.model.fleet.outlook import PoolState, PoolStates, Room
from core.model.fleet.waits import Calibration, Forecast
from core.waits.forecast.answers import Answers


def pool(name="a", **more):
    fields = {"gpus": 32, "model": "A100", "largest_node": 8, "free": (), "also_free": "", "waiting": 0}
    return PoolState(name=name, **fields | {"held_by_kueue": 0, "longest_wait_hours": 0} | more)


def answers(*pools, basis="model"):
    """The history says something unrelated for each size, and ten minutes for a job that must wait."""

    def forecast(gpus, model, *, pool, now, must_wait):
        chance = random.Random(gpus).uniform(0, 0.4)
        figures = (
            (1, 5000 if pool == "slow" else 600, 9000 if pool == "slow" else 900)
            if must_wait
            else (chance, 100 * chance, 1000 * chance)
        )
        named = dict(zip(("probability", "median_seconds", "p90_seconds"), figures, strict=True))
        return Forecast(**named, threshold_seconds=120, basis=basis, calibration=Calibration(), as_of=now)

    return Answers(SimpleNamespace(forecast=forecast), PoolStates(at=1, since=0, pools=pools), ())


def figures(answer):
    return answer.forecast.probability, answer.forecast.median_seconds, answer.forecast.p90_seconds


def test_what_fits_with_nobody_ahead_starts_at_once_though_another_pool_has_a_queue():
    answer = answers(pool(held_by_kueue=5, free=(4,)), pool("b", free=(2,))).to(2, Hardware(), 1)
    assert (answer.room, figures(answer)) == (Room.FREE, (0, 0, 0))
    assert answer.recommendation.startswith("To start now, choose b:")


def test_with_no_room_and_no_growth_it_waits_as_long_as_those_that_had_to():
    answer = answers(pool(free=(2, 2), waiting=1, longest_wait_hours=3)).to(4, Hardware(), 1)
    assert (answer.room, figures(answer)) == (Room.FULL, (1, 600, 3 * 3600))


def test_a_job_that_only_one_pool_could_hold_waits_as_that_pools_jobs_do():
    answer = answers(pool("slow"), pool("b", largest_node=2, free=(2,))).to(4, Hardware("A100"), 1)
    assert figures(answer) == (1, 5000, 9000)


def test_a_pool_that_grows_by_nodes_that_are_too_small_is_no_hope():
    assert answers(pool(), pool("b", largest_node=2, is_autoscaled=True)).to(4, Hardware(), 1).room is Room.FULL


@pytest.mark.parametrize(("gpus", "pods"), [(100, None), (9, 1), (8, 7)])
def test_what_a_pool_cannot_grow_to_hold_never_starts(gpus, pods):
    growing = answers(pool(is_autoscaled=True, most_gpus=48))
    assert growing.to(8, Hardware(), 6).room is Room.UNSURE
    with pytest.raises(QuestionError, match="never start"):
        growing.to(gpus, Hardware(), pods)


@pytest.mark.parametrize(("gpus", "splitting_helps"), [(16, True), (100, False)])
def test_smaller_pods_are_suggested_only_if_the_pool_could_hold_them(gpus, splitting_helps):
    with pytest.raises(QuestionError) as never:
        answers(pool()).to(gpus, Hardware(), 1)
    assert ("pods=2" in str(never.value)) is splitting_helps


@pytest.mark.parametrize("more", [{}, {"is_autoscaled": True}, {"held_by_kueue": 1}])
def test_more_gpus_never_wait_less(more):
    asked = answers(pool(free=(3, 1), **more), pool("b", gpus=4, largest_node=2, is_autoscaled=True, most_gpus=12))
    series = (
        [asked.to(gpus, Hardware()) for gpus in (0.5, *range(1, 33))],
        [asked.to(gpus, Hardware(), 1) for gpus in range(1, 9)],
        [asked.to(3, Hardware(), pods) for pods in range(1, 9)],
    )
    for in_order_of_size in series:
        for column in zip(*map(figures, in_order_of_size), strict=True):
            assert list(column) == sorted(column)
            assert column[-1] > 0


def test_only_a_base_rate_is_headed_as_one():
    growing = pool(is_autoscaled=True)
    headlines = [answers(growing, basis=basis).to(1, Hardware(), 1).headline for basis in ("model", "no_skill")]
    assert headlines == [
        "1 GPU: 5% chance of waiting over 2 min",
        "1 GPU: no forecast, but 5% of all jobs waited over 2 min",
    ]
