"""The forecaster, and its backtest, on seeded simulated histories."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.queue_simulation import START, known_at, simulated
from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob
from core.waits.forecast.backtest import backtest
from core.waits.forecast.durations import censored_quantile
from core.waits.forecast.features import Features
from core.waits.forecast.forecaster import Forecaster
from core.waits.forecast.history import JobColumns
from core.waits.forecast.recalibration import fit_correction
from core.waits.forecast.scopes import WaitRequest
from core.waits.forecast.scores import auc, brier, ece, reliability
from core.waits.settings import WaitSettings

pytestmark = pytest.mark.slow

SETTINGS = WaitSettings()
QUEUE = simulated(1200)


def untidy():
    """Jobs that share a second, in two pools and three queues, of which some are withdrawn or never start."""
    jobs = simulated(400, 6, gpus=16, sizes=(1, 2, 4), burst=2) + simulated(200, 3, gpus=4, pool="b", gpu_type="l4")
    fates = {0: {"started": None, "ended": None}, 1: {"started": None}}
    changed = [job.model_copy(update={"queue": f"q{n % 3}"} | fates.get(n % 40, {})) for n, job in enumerate(jobs)]
    return sorted(changed, key=lambda job: job.submitted)


def by_chance(chances):
    """Jobs an hour apart, whose waits depend on nothing that can be seen."""
    waits = np.where(np.random.default_rng(1).random(len(chances)) < chances, 600, 5).tolist()
    times = range(START, START + 3600 * len(waits), 3600)
    return [
        GpuJob(id=str(t), submitted=t, started=t + w, ended=t + 900, gpus=1) for t, w in zip(times, waits, strict=True)
    ]


def told(jobs, now, settings=SETTINGS):
    forecaster = Forecaster(settings)
    forecaster.update(known_at(jobs, now), now)
    return forecaster


def ask(forecaster, job):
    return forecaster.forecast(job.gpus, job.gpu_type, pool=job.pool, queue=job.queue, now=job.submitted)


@pytest.fixture(scope="module")
def replayed():
    return backtest(jobs := untidy(), SETTINGS, jobs[400].id)


@pytest.fixture(scope="module")
def answers():
    """What a server told each of the queue's last jobs."""
    forecaster, answers = Forecaster(SETTINGS), []
    for job in QUEUE[-300:]:
        forecaster.update(known_at(QUEUE, job.submitted), job.submitted)
        answers.append(ask(forecaster, job))
    return answers


def test_no_feature_of_any_job_changes_when_the_future_is_erased():
    jobs = untidy()
    whole = JobColumns(jobs, 120)
    for job, row in list(zip(whole.jobs, Features(whole).of_jobs, strict=True))[::3]:
        then = Features(JobColumns(known_at(jobs, job.submitted), 120)).at(job.submitted)
        assert (then.row(WaitRequest(job.gpus, job.gpu_type, job.pool, job.queue), job.submitted) == row).all()


@pytest.mark.parametrize("cut", [450, 523])
def test_erasing_the_future_changes_no_prediction(replayed, cut):
    jobs = untidy()
    erased = backtest(known_at(jobs[: cut + 1], jobs[cut].submitted + 0.5), SETTINGS, jobs[400].id)
    assert erased.scores.model_jobs > 25
    assert erased.probabilities == {job.id: replayed.probabilities[job.id] for job in jobs[400 : cut + 1]}


def test_a_server_says_what_the_backtest_says(replayed):
    forecaster = Forecaster(SETTINGS)
    for job in (jobs := untidy())[440:520]:
        forecaster.update(known_at(jobs, job.submitted), job.submitted)
        assert ask(forecaster, job).probability == pytest.approx(replayed.probabilities[job.id], abs=1e-12)


def test_a_restart_changes_no_answer(answers):
    assert ask(told(QUEUE, QUEUE[-1].submitted), QUEUE[-1]) == answers[-1]


def test_the_model_learns_a_queue_and_its_quantiles_hold(answers):
    waits = np.array([job.started - job.submitted for job in QUEUE[-300:]])
    assert {answer.basis for answer in answers} == {"model"}
    assert auc(np.array([answer.probability for answer in answers]), waits > 120) > 0.95
    for share, name in ((0.5, "median_seconds"), (0.9, "p90_seconds")):
        limits = np.array([getattr(answer, name) for answer in answers])
        assert (waits < limits).mean() - 0.1 < share < (waits <= limits).mean() + 0.1
    assert answers[-1].calibration.ece < 0.1
    assert answers[-1].calibration.jobs > 1100


def test_the_quantiles_agree_with_the_probability(answers):
    assert len({(answer.probability > 0.1, answer.probability > 0.5) for answer in answers}) == 3
    for answer in answers:
        assert answer.median_seconds <= answer.p90_seconds
        assert (answer.median_seconds > 120) == (answer.probability > 0.5)
        assert (answer.p90_seconds > 120) == (answer.probability > 0.1)


def test_with_no_history_there_are_no_figures():
    answer = Forecaster(SETTINGS).forecast(1, now=START)
    assert (answer.probability, answer.p90_seconds, answer.as_of, answer.calibration.ece) == (None,) * 4
    assert answer.basis == "too_little_history"


def test_the_base_rate_counts_only_jobs_whose_outcome_is_known():
    fates = [(0, 120, None), (0, 121, 500), (0, None, 300), (0, None, None), (0, None, 60), (900, None, None)]
    jobs = [GpuJob(id=str(n), submitted=a, started=b, ended=c, gpus=1) for n, (a, b, c) in enumerate(fates)]
    answer = told(jobs, 1000).forecast(1, now=1000)
    assert (answer.basis, answer.probability) == ("too_little_history", 3 / 4)
    assert told(jobs, 1000, WaitSettings(wait_threshold_seconds=30)).forecast(1, now=1000).probability == 1


@pytest.mark.parametrize("chance", [0, 0.2])
def test_with_nothing_to_learn_it_gives_the_base_rate_and_says_so(chance):
    jobs = by_chance(np.full(1100, chance))
    answer = told(jobs, now := jobs[-1].ended + 1).forecast(1, now=now)
    assert (answer.basis, answer.probability) == ("no_skill", np.mean([j.started - j.submitted > 120 for j in jobs]))


def test_hardware_is_matched_in_any_case_and_unknown_hardware_gets_the_base_rate():
    forecaster = told(QUEUE, now := QUEUE[500].submitted)
    bases = [forecaster.forecast(1, name, now=now).basis for name in ("A100", None, "h100")]
    assert bases == ["model", "model", "too_little_history"]
    assert forecaster.forecast(1, "a100", now=now + 86_400) == forecaster.forecast(1, "a100", now=now)
    for gpus in (0, float("nan"), 10**400):
        with pytest.raises(GpuWasteError, match="above 0"):
            forecaster.forecast(gpus, now=now)


def test_it_recalibrates_only_when_the_error_leaves_its_budget():
    strict, lax = (told(QUEUE, QUEUE[500].submitted, WaitSettings(wait_ece_budget=budget)) for budget in (0.001, 1))
    assert (strict.calibration.is_recalibrated, lax.calibration.is_recalibrated) == (True, False)
    assert ask(strict, QUEUE[500]).probability != ask(lax, QUEUE[500]).probability


def test_recalibration_mends_forecasts_that_are_too_sure_and_too_low():
    random = np.random.default_rng(0)
    true = random.random(2000)
    waited, skewed = random.random(2000) < true, true**3 / (true**3 + 3 * (1 - true) ** 3)
    assert ece(skewed, waited) > 0.1
    assert fit_correction(skewed, waited)(skewed) == pytest.approx(true, abs=0.06)


def test_a_bounded_history_slides_on_and_a_back_fill_is_learnt_from():
    forecaster = told(QUEUE[590:], QUEUE[600].submitted)
    assert ask(forecaster, QUEUE[600]).basis == "too_little_history"
    for job in QUEUE[600:901:20]:
        forecaster.update(known_at(QUEUE, job.submitted)[-500:], job.submitted)
        assert ask(forecaster, job).basis == "model"
    assert 490 < forecaster.calibration.jobs <= 500


def test_an_answer_during_an_update_is_the_old_one_or_the_new():
    forecaster, now = told(QUEUE, QUEUE[300].submitted), QUEUE[500].submitted
    before, during = ask(forecaster, QUEUE[500]), []
    with ThreadPoolExecutor(1) as pool:
        updating = pool.submit(forecaster.update, known_at(QUEUE, now), now)
        while not updating.done():
            during.append(ask(forecaster, QUEUE[500]))
    assert before in during
    assert before != (after := ask(forecaster, QUEUE[500]))
    assert set(during) <= {before, after}


def test_a_job_that_still_waits_lengthens_the_quantile():
    waits = np.array([10.0, 20, 30, 40])
    assert censored_quantile(waits, np.array([True] * 4), 0.5) == 20
    assert censored_quantile(waits, np.array([False, True, True, True]), 0.5) == 30
    assert censored_quantile(waits, np.array([True, False, False, False]), 0.5) == 40


def test_the_scores_are_the_usual_ones():
    told, waited = np.array([0, 0.1, 0.1, 0.95, 1]), np.array([False, True, False, False, True])
    assert auc(told, waited) == pytest.approx(roc_auc_score(waited, told))
    assert (ece(told, waited), brier(told, waited)) == pytest.approx(((0.8 + 0.95) / 5, (0.82 + 0.9025) / 5))
    assert [one.jobs for one in reliability(told, waited)] == [1, 2, 0, 0, 0, 0, 0, 0, 0, 2]
    assert auc(told, np.zeros(5, dtype=bool)) is None


def test_a_replay_that_skips_old_jobs_tells_the_later_ones_the_same(monkeypatch):
    monkeypatch.setattr("core.waits.forecast.learner.RECENT", 150)  # so that a short history has jobs to skip
    jobs = untidy()
    longer, shorter = (backtest(jobs, SETTINGS, jobs[first].id) for first in (400, 560))
    assert shorter.scores.model_jobs == len(shorter.probabilities) == 40
    assert shorter.probabilities.items() <= longer.probabilities.items()
