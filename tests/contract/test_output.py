"""What each command prints as JSON and CSV. Sentences may be reworded, so only their places are pinned."""

import csv
import io
import json
import re
from pathlib import Path

import pytest

from tests.support import gpuwaste
from tests.support.golden import assert_golden, assert_golden_json

GOLDEN = Path(__file__).with_name("golden")
SENTENCES = {
    *("headline", "notes", "summary", "evidence", "reason", "refused_actions", "decision_note"),
    *("source", "price_source", "growth", "blocked_by", "not_modelled", "caveats"),
}
OF_THE_CLUSTER = {
    "scan": ["scan"],
    "showback": ["showback"],
    "showback-month": ["showback", "--month=2025-05", "--by=pool"],
    "fit": ["fit"],
    "fit-gpus": ["fit", "--gpus=2"],
    "alerts": ["alerts"],
    "queue": ["queue"],
}

in_each_format = pytest.mark.parametrize("format_", ["json", "csv"])


def pinned(value, is_sentence=False):
    """Without wording, and without the last digits, which depend on the order of a sum."""
    if isinstance(value, dict):
        by_action = is_sentence and all(isinstance(inner, str) for inner in value.values())
        return {key: pinned(inner, by_action or key in SENTENCES) for key, inner in value.items()}
    if isinstance(value, list):
        return [pinned(inner, is_sentence) for inner in value]
    if isinstance(value, float):
        return round(value, 6)
    return "<text>" if is_sentence and value and isinstance(value, str) else value


def pinned_csv(text):
    header, *rows = csv.reader(io.StringIO(text))
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        cells = (float(cell) if re.fullmatch(r"-?\d+\.\d+(e-\d+)?", cell) else cell for cell in row)
        writer.writerow(pinned(cell, column in SENTENCES) for column, cell in zip(header, cells, strict=True))
    return out.getvalue()


def assert_prints(name, format_, *arguments, **environment):
    done = gpuwaste(*arguments, f"--format={format_}", **environment)
    assert done.returncode == 0, done.stderr
    if format_ == "json":
        assert_golden_json(GOLDEN / f"{name}.json", pinned(json.loads(done.stdout)))
    else:
        assert_golden(GOLDEN / f"{name}.csv", pinned_csv(done.stdout))


@in_each_format
@pytest.mark.parametrize("name", OF_THE_CLUSTER)
def test_a_report_on_the_cluster_keeps_its_fields_and_values(store, name, format_):
    assert_prints(name, format_, *OF_THE_CLUSTER[name], *store.flags)


@in_each_format
def test_a_described_queue_keeps_its_fields_and_values(format_):
    assert_prints("queue-described", format_, "queue", "--arrivals-per-hour=8", "--mean-hours=1", "--gpus=10")


@in_each_format
def test_a_backtest_keeps_its_fields_values_and_predictions(format_, tmp_path):
    history, predictions = tmp_path / "simulated.csv", tmp_path / "predictions.csv"
    rows = [f"{n},{n * 1000},{n * 1000 + 300 * (n % 3 == 0)},{n * 1000 + 900},1\n" for n in range(20)]
    history.write_text("job_id,submit_time,start_time,end_time,gpus\n" + "".join(rows))
    assert_prints("backtest", format_, "backtest", history, f"--predictions={predictions}")
    assert_golden(GOLDEN / "backtest-predictions.csv", predictions.read_text())


@in_each_format
def test_the_audit_trail_keeps_its_fields_and_values(redis_url, format_):
    assert gpuwaste("state", "import", Path(__file__).with_name("backup-1.json"), REDIS_URL=redis_url).returncode == 0
    assert_prints("decisions", format_, "decisions", REDIS_URL=redis_url)
