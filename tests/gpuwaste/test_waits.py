"""`queue` and `backtest` as installed commands, and histories as people save them."""

import csv
import gzip
import io
import json

import pytest

from core.model.errors import GpuWasteError
from core.model.fleet.waits import GpuJob
from gpuwaste.cli.waits.jobs_file import MOST_BYTES, MOST_LINES, read_jobs
from tests.support import gpuwaste, one_line_error

WHAT_IF = ("queue", "--arrivals-per-hour", 8, "--mean-hours", 1, "--gpus")
HEADER = "job_id,submit_time,start_time,end_time,gpus,gpu_type,queue\n"
CLEAN = HEADER + "007,1700000000,1700000300,1700000900,0.5,A100,vision\né,1700000060,,,8,,\n"
JOBS = [
    GpuJob(
        id="007", submitted=1.7e9, started=1.7e9 + 300, ended=1.7e9 + 900, gpus=0.5, gpu_type="A100", queue="vision"
    ),
    GpuJob(id="é", submitted=1.7e9 + 60, gpus=8),
]


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="jobs.csv"):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.fixture
def history(saved):
    """One of the first seven jobs waited. Of the last three, one started at once, one waited and one was withdrawn."""
    rows = [f"{n},{n * 1000},{n * 1000 + (300 if n == 0 else 0)},,1,," for n in range(7)]
    return saved(HEADER + "\n".join(["=1+1,9000,,9010,1,,", "[b]08,8000,8500,,1,,", "007,7000,7000,,1,,", *rows]))


def test_the_what_if_gives_erlang_c_in_every_format():
    answer = json.loads(gpuwaste(*WHAT_IF, 10, "--format", "json").stdout)
    assert (round(answer["wait_probability"], 3), answer["load"], answer["gpus_needed"]) == (0.409, 0.8, 13)
    (row,) = csv.DictReader(io.StringIO(gpuwaste(*WHAT_IF, 10, "--format=csv", "--wait-target=0.5").stdout))
    assert (float(row["mean_wait_hours"]), row["gpus_needed"]) == (answer["mean_wait_hours"], "10")
    assert "| Chance of waiting | 40.9% |" in gpuwaste(*WHAT_IF, 10, "--format=markdown").stdout
    assert "overloaded" in gpuwaste(*WHAT_IF, 8).stdout


@pytest.mark.parametrize(
    ("arguments", "said"),
    [((*WHAT_IF, 0), "--gpus is not valid"), ((*WHAT_IF, 10**400), "too many"), (WHAT_IF[:-1], "Give --gpus")],
)
def test_a_what_if_that_cannot_be_is_refused(arguments, said):
    assert said in one_line_error(gpuwaste(*arguments))


@pytest.mark.slow
def test_only_the_forecast_needs_the_extra(history, tmp_path):
    (tmp_path / "sklearn.py").write_text("raise ModuleNotFoundError(name='sklearn')")
    assert "40.9%" in gpuwaste(*WHAT_IF, 10, PYTHONPATH=str(tmp_path)).stdout
    assert "[waits]" in one_line_error(gpuwaste("backtest", history, PYTHONPATH=str(tmp_path)))


def test_a_backtest_scores_the_last_jobs_and_writes_each_ones_probability(history, tmp_path):
    scores = json.loads(gpuwaste("backtest", history, "--format=json", "--predictions", tmp_path / "out.csv").stdout)
    assert [scores[f"{kind}_jobs"] for kind in ("scored", "labelled", "waited", "model")] == [3, 2, 1, 0]
    assert scores["brier"] == pytest.approx(((1 / 7) ** 2 + (7 / 8) ** 2) / 2)
    assert (tmp_path / "out.csv").read_text() == "job_id,probability\n007,0.142857\n[b]08,0.125000\n'=1+1,0.222222\n"


@pytest.mark.slow
def test_a_backtest_prints_in_every_format_from_any_job(history):
    assert "Scored 2 of 10 jobs, from [b]08 on" in gpuwaste("backtest", history, "--from-job=[b]08").stdout
    assert "| 10 to 20% | 2 | 13.4% | 50% |" in gpuwaste("backtest", history, "--format=markdown").stdout
    rows = list(csv.DictReader(io.StringIO(gpuwaste("backtest", history, "--format=csv", "--from-job==1+1").stdout)))
    assert [(row["first_job"], row["auc"], row["bin_jobs"]) for row in rows] == [("'=1+1", "", "0")] * 10
    assert "No job has the id 7." in one_line_error(gpuwaste("backtest", history, "--from-job=7"))


def test_predictions_never_overwrite_the_history(history, tmp_path):
    before = history.read_bytes()
    (link := tmp_path / "link.csv").hardlink_to(history)
    assert "the history itself" in one_line_error(gpuwaste("backtest", history, "--predictions", link))
    assert "cannot be written" in one_line_error(gpuwaste("backtest", history, "--predictions", tmp_path / "no/out"))
    assert history.read_bytes() == before


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.5", "0,5").replace("1700000000", "1.700.000.000"),
        "Jobs, as exported\n\n" + CLEAN.replace("job_id,submit_time", "Job ID,submitTime") + ",,,,,,\n\n" + HEADER,
        "\n".join(",".join(["more", *line.split(",")[::-1]]) for line in CLEAN.splitlines()),
        CLEAN.replace(",,,8,,", ",NULL,N/A,8.0").replace("1700000300", '"1,700,000,300"'),
        CLEAN.replace("1700000000", "2023-11-14 22:13:20").replace("1700000060", "2023-11-15 1:14:20+03:00"),
        CLEAN.replace("1700000000", "2023-11-14 22:13:20").replace("1700000060", "2023-11-14T23:14:20+01:00"),
        CLEAN.replace("1700000000", "2023-11-14 22:13:20.000 UTC"),
    ],
)
def test_a_history_means_the_same_however_it_was_saved(saved, content):
    assert read_jobs(saved(content)) == JOBS


def test_a_gzipped_history_is_read_unless_it_is_cut_short(saved):
    packed = gzip.compress(CLEAN.encode())
    assert read_jobs(saved(packed, "jobs.csv.gz")) == JOBS
    with pytest.raises(GpuWasteError, match="cannot be read"):
        read_jobs(saved(packed[:-20], "jobs.csv.gz"))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "no header"),
        (HEADER, "no jobs"),
        (CLEAN.replace("gpus", "cards"), "line 1: the header lacks gpus"),
        (CLEAN.replace("queue", "gpus"), "line 1: the header has gpus twice"),
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (CLEAN.replace("é", "007"), "line 3: job_id '007' is on line 2 too"),
        (CLEAN.replace("é", ""), "line 3: job_id is empty"),
        (CLEAN.replace("0.5", "0,5"), "line 2: the header has 7 columns, and this row 8"),
        (CLEAN[:-8], "line 3: the header has 7 columns, and this row 2"),
        (CLEAN.replace("vision", '"vision'), "line 2: .*quotes"),
        (CLEAN.replace(",8,", ",0,"), "line 3: gpus is '0'"),
        (CLEAN.replace(",8,", ",inf,"), "line 3: gpus is 'inf'"),
        (CLEAN.replace("1700000060", ""), "line 3: submit_time is empty"),
        (CLEAN.replace("1700000060", "01/02/2024 10:00"), "line 3: submit_time .*ISO 8601"),
        (CLEAN.replace("1700000060", "2024-02-01"), "time of day"),
        (CLEAN.replace("1700000060", "1700000060000"), "milliseconds"),
        (CLEAN.replace("1700000060", "1.7E+09"), "rounded"),
        (CLEAN.replace(",", ";").replace("1700000060", "1.234"), "thousands or decimals"),
        (HEADER + "a,45260.4375,45260.5,,1,,", "line 2: .*count of days"),
        (CLEAN.replace("1700000300", "0"), "line 2: start_time is before submit_time"),
        (CLEAN.replace("1700000900", "1700000100"), "line 2: end_time is before start_time"),
        pytest.param(HEADER + "a\n" * (MOST_LINES + 1), "over 200,000 lines", id="long"),
    ],
)
def test_a_mistake_is_named_with_its_line(saved, content, said):
    with pytest.raises(GpuWasteError, match=said):
        read_jobs(saved(content))


def test_the_size_limit_holds_for_what_a_file_unpacks_to(saved):
    with pytest.raises(GpuWasteError, match="over 64 MiB"):
        read_jobs(saved(gzip.compress(bytes(MOST_BYTES + 1), 1), "jobs.csv.gz"))
