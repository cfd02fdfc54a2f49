"""How a backtest's scores read, above all where one cannot be had."""

import csv
import io

import pytest

from core.waits.forecast.backtest import Scores
from core.waits.forecast.scores import Bin
from gpuwaste.output.waits.backtest import print_scores

SCORES = Scores(
    jobs=4000,
    first_job="=1+1",
    scored_jobs=1200,
    labelled_jobs=1100,
    waited_jobs=275,
    model_jobs=1200,
    threshold_seconds=300,
    auc=0.9,
    ece=0.02,
    brier=0.1,
    base_rate_brier=0.1875,
    reliability=[
        Bin(low=0, high=0.5, jobs=1100, predicted=0.23, observed=0.25),
        Bin(low=0.5, high=1, jobs=0, predicted=None, observed=None),
    ],
)


@pytest.fixture
def printed(capsys):
    def printed(format_, **changes):
        print_scores(SCORES.model_copy(update=changes), format_)
        return capsys.readouterr().out

    return printed


def test_the_page_has_each_score_and_bin_and_no_excuse(printed):
    page = printed("markdown")
    assert "Scored 1,200 of 4,000 jobs" in page
    assert "| AUC | 0.900 |" in page
    assert "| 0 to 50% | 1,100 | 23% | 25% |" in page
    assert "got the base rate" not in page
    assert "AUC needs" not in page


def test_what_the_model_did_not_forecast_is_counted(printed):
    assert "200 jobs got the base rate" in printed("markdown", model_jobs=1000)


def test_with_one_outcome_only_there_is_no_auc_and_it_says_why(printed):
    page = printed("markdown", auc=None, waited_jobs=0)
    assert "| AUC | - |" in page
    assert "AUC needs both jobs that waited and jobs that did not." in page


def test_with_no_outcome_there_are_no_scores(printed):
    page = printed("markdown", labelled_jobs=0, waited_jobs=0, auc=None, ece=None, brier=None, base_rate_brier=None)
    assert "Of the 0 whose outcome is known" in page
    assert "|" not in page


def test_the_csv_has_a_row_for_each_bin_and_no_formula(printed):
    rows = csv.DictReader(io.StringIO(printed("csv")))
    assert [(row["first_job"], row["auc"], row["bin_jobs"], row["bin_observed"]) for row in rows] == [
        ("'=1+1", "0.9", "1100", "0.25"),
        ("'=1+1", "0.9", "0", ""),
    ]
