"""Erlang C against exact arithmetic, a limit and a simulation."""

import math
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest

from benchmarks.queue_simulation import simulated
from core.waits.sizing.erlang import servers_needed, steady, wait_probability


@pytest.mark.parametrize(("offered", "servers"), [("1/2", 1), ("8", 10), ("1/100", 3), ("95", 100), ("480", 500)])
def test_it_agrees_with_the_textbook_formula_in_exact_fractions(offered, servers):
    a = Fraction(offered)
    queued = a**servers / math.factorial(servers) * servers / (servers - a)
    exact = queued / (queued + sum(a**k / math.factorial(k) for k in range(servers)))
    assert wait_probability(float(a), servers) == pytest.approx(float(exact), rel=1e-12)


@pytest.mark.parametrize(("arrivals", "hours", "gpus"), [(8, 1, 10), (1, 2, 4)])
@pytest.mark.slow
def test_it_agrees_with_a_seeded_simulation(arrivals, hours, gpus):
    waits = np.array([job.started - job.submitted for job in simulated(150_000, arrivals, hours, gpus)]) / 3600
    state = steady(arrivals, hours, gpus)
    assert state.wait_probability == pytest.approx((waits > 0).mean(), abs=0.015)
    assert state.mean_wait_hours == pytest.approx(waits.mean(), rel=0.08)


@pytest.mark.parametrize("servers", [10**4, 10**6, 10**9])
def test_a_huge_pool_nears_the_limit_of_halfin_and_whitt(servers):
    limit = 1 / (1 + NormalDist().cdf(1) / NormalDist().pdf(1))
    assert wait_probability(servers - math.sqrt(servers), servers) == pytest.approx(limit, abs=1 / math.sqrt(servers))
    assert wait_probability(servers / 2, servers) == wait_probability(1e-300, servers) == 0


@pytest.mark.parametrize("arrivals", [10, 11])
def test_an_overloaded_queue_has_no_mean_wait(arrivals):
    state = steady(arrivals, 1, 10)
    assert (state.is_overloaded, state.wait_probability, state.mean_wait_hours) == (True, 1, None)


@pytest.mark.parametrize("offered", [0.05, 1, 8, 9_999.5])
@pytest.mark.parametrize("target", [0.001, 0.1, 0.99])
def test_the_servers_needed_are_the_fewest_that_meet_the_target(offered, target):
    needed = servers_needed(offered, target)
    assert wait_probability(offered, needed) <= target < wait_probability(offered, needed - 1)
