"""Pools sized from simulated histories, whose true rates are known."""

import csv
import io
import json

import pytest

from benchmarks.queue_simulation import START, known_at, simulated
from core.model.base import DAY, HOUR, replace
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob, QueuePool
from core.waits.settings import WaitSettings
from core.waits.sizing.erlang import wait_probability
from core.waits.sizing.pools import SizingCaveat, size_pools
from core.waits.sizing.reclaiming import reclaiming
from gpuwaste.output.waits.queues import print_queues
from tests.support import kinds

FROM, UNTIL = START + DAY, START + 101 * DAY
# At a load of 7.5 GPUs the chance of waiting is near 10% on 12, and 5% on 13.
SETTINGS = WaitSettings(wait_target=0.07)
PLAIN = simulated(20_000, arrivals_per_hour=7.5)


def sized(jobs, gpus=10, start=FROM, end=UNTIL, name="main", **pool):
    return size_pools(jobs, [QueuePool(name=name, gpus=gpus, **pool)], start, end, SETTINGS)[0]


def held(gpus, since=START):
    return GpuJob(id=f"held-{since}", submitted=since, started=since, gpus=gpus, pool="main")


def test_a_plain_queue_gives_back_its_rates_and_fits():
    pool = sized(PLAIN + simulated(500, pool="other"))
    assert (pool.arrivals_per_hour, pool.mean_hours, pool.load) == pytest.approx((7.5, 1, 0.75), rel=0.03)
    assert pool.littles_law_jobs == pytest.approx(pool.jobs_present, rel=0.01)
    assert pool.long_wait_probability == pytest.approx(pool.observed_long_wait_share, abs=0.03)
    assert pool.mean_wait_hours == pytest.approx(pool.observed_mean_wait_hours, rel=0.2)
    assert (pool.gpus_needed, pool.caveats) == (13, ())


@pytest.mark.parametrize(
    ("gpus", "is_interactive", "mark"),
    [(10, True, "within"), (10, False, "under"), (8.6, True, "over"), (8.6, False, "within"), (8, False, "over")],
)
def test_load_is_marked_by_the_kind_of_pool(gpus, is_interactive, mark):
    assert sized(PLAIN, gpus, is_interactive=is_interactive).load_mark == mark


@pytest.mark.parametrize("size", [8, 0.1])
def test_jobs_of_one_size_queue_as_single_gpus_would(size):
    pool, plain = sized([replace(job, gpus=size) for job in PLAIN], 10 * size), sized(PLAIN)
    assert (pool.wait_probability, pool.load) == pytest.approx((plain.wait_probability, plain.load))
    assert (pool.gpus_needed, pool.caveats) == ({8: 104, 0.1: 2}[size], ())


def test_gpus_held_throughout_count_as_load_but_serve_no_queue():
    pool, plain = sized([*PLAIN, held(6)], 16), sized(PLAIN)
    assert (pool.wait_probability, pool.gpus_needed) == (plain.wait_probability, plain.gpus_needed + 6)
    assert pool.load == pytest.approx((plain.load * 10 + 6) / 16)
    assert sized([*PLAIN, held(6)], 6).overloaded


def test_jobs_that_still_run_keep_the_service_time_from_looking_short():
    jobs = simulated(3000, arrivals_per_hour=100, mean_hours=24, gpus=3000)
    assert sized(jobs, 3000, START, START + DAY).mean_hours == pytest.approx(24, rel=0.1)


def test_a_past_window_reads_as_it_did_then():
    end = START + 9 * DAY
    assert sized(PLAIN, end=end) == sized(known_at(PLAIN, end), end=end)


def test_a_withdrawn_job_brings_no_load_but_its_wait_counts():
    times = range(FROM, UNTIL, HOUR)
    withdrawn = [GpuJob(id=str(time), submitted=time, ended=time + 600, gpus=1, pool="main") for time in times]
    pool, plain = sized(PLAIN + withdrawn), sized(PLAIN)
    assert pool.load == pytest.approx(plain.load)
    assert pool.observed_long_wait_share > plain.observed_long_wait_share + 0.05


@pytest.mark.parametrize(
    ("jobs", "pool", "said"),
    [
        (PLAIN, {"is_autoscaled": True}, SizingCaveat.AUTOSCALED),
        (simulated(2000, 2, sizes=(1, 1, 8)), {}, SizingCaveat.MIXED_SIZES),
        (simulated(2000, burst=10), {"end": START + 7 * DAY}, SizingCaveat.BURSTY),
        (PLAIN, {"end": FROM + 2 * HOUR}, SizingCaveat.TOO_FEW_JOBS),
        (PLAIN, {"gpus": 20}, SizingCaveat.FAR_OFF),
        (simulated(3000, 20), {"start": START, "end": START + 4 * DAY}, SizingCaveat.NOT_STEADY),
    ],
)
def test_a_bad_fit_is_named(jobs, pool, said):
    assert said in kinds(sized(jobs, **pool).caveats)


def test_a_pool_with_nothing_to_model_has_only_its_load():
    pool = sized([held(4), held(1, FROM + 50 * DAY)])
    assert (pool.load, pool.wait_probability, pool.gpus_needed) == (pytest.approx(0.45), None, None)
    assert (sized([]).load, sized(PLAIN, 0).load, sized(PLAIN, 0).gpus_needed) == (0, None, 13)
    with pytest.raises(GpuWasteError, match="No time"):
        sized([], end=FROM)


def test_reclaiming_gives_the_queue_the_gpus_that_were_held():
    pool = sized([*PLAIN, held(4)], 14)
    relief, offered = reclaiming(pool, 3), pool.arrivals_per_hour * pool.mean_hours
    assert relief.before.wait_probability == pool.wait_probability
    assert relief.after.wait_probability == pytest.approx(wait_probability(offered, 13))
    assert reclaiming(pool, 6).after.wait_probability == pytest.approx(wait_probability(offered - 2, 14))
    assert reclaiming(pool, 99).after.mean_wait_hours == 0
    assert reclaiming(sized(PLAIN, is_autoscaled=True), 3) is reclaiming(sized([]), 3) is reclaiming(pool, 0) is None


def test_every_format_shows_the_figures_and_keeps_a_name_as_text(capsys):
    pools = [sized(PLAIN), sized(PLAIN, 5), sized([], 0, name="=[red]a|b\x1b")]

    def printed(format_):
        print_queues(pools, SETTINGS, format_)
        return capsys.readouterr().out

    plain, overloaded, _ = json.loads(printed("json"))["pools"]
    assert (plain["gpus_needed"], overloaded["overloaded"], overloaded["mean_wait_hours"]) == (13, True, None)
    rows = list(csv.DictReader(io.StringIO(printed("csv"))))
    assert (float(rows[0]["load"]), rows[2]["pool"]) == (plain["load"], "'=[red]a|b ")
    assert r"## =\[red\]a\|b" in printed("markdown")
    table = printed("table")
    assert all(words in table for words in ("needs 13 GPUs", "under the 85 to 90%", "overloaded", "=[red]a|b :"))
