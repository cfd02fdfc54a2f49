"""The figures of docs/waits.md: one configuration, the default, on three public traces."""

import pytest

from core.waits.forecast.backtest import backtest
from core.waits.settings import WaitSettings
from gpuwaste.cli.waits.jobs_file import read_jobs
from tests.support import shared_data

pytestmark = pytest.mark.slow


def jobs_of(trace):
    return read_jobs(shared_data(f"traces/{trace}/jobs.csv.gz"))


@pytest.mark.parametrize(("trace", "least_auc"), [("alcf-thetagpu-2023", 0.93), ("alibaba-openb-2023", 0.70)])
def test_where_waits_can_be_foretold_they_are(trace, least_auc):
    scores = backtest(jobs_of(trace), WaitSettings()).scores
    assert scores.auc >= least_auc
    assert scores.ece <= 0.03


def test_where_they_cannot_it_does_no_worse_than_the_base_rate():
    scores = backtest(jobs_of("alibaba-dlrm-2025"), WaitSettings()).scores
    assert (scores.brier, scores.base_rate_brier) == pytest.approx((0.075, 0.075), abs=0.003)
