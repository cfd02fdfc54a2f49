"""Prints a backtest's scores. The JSON fields and CSV columns are public, and are only ever added to."""

from collections.abc import Iterator

from core.model.words import count, percent, wait
from core.waits.forecast.backtest import Scores
from core.waits.forecast.scores import Bin
from gpuwaste.output.sheet import Grid, Part, print_sheet
from gpuwaste.output.spreadsheet import print_csv


def print_scores(scores: Scores, format_: str) -> None:
    if format_ == "json":
        print(scores.model_dump_json(indent=2))
    elif format_ == "csv":
        overall = scores.model_dump(exclude={"reliability"})
        records = []
        for bin_ in scores.reliability:
            records.append(overall | {f"bin_{key}": value for key, value in bin_})
        print_csv(list(records[0]), records)
    else:
        headline = f"Scored {scores.scored_jobs:,} of {count(scores.jobs, 'job')}, from {scores.first_job} on"
        print_sheet(headline, _parts(scores), format_)


def _parts(scores: Scores) -> Iterator[Part]:
    """Yields the counts, the scores, and the table that sets forecasts against what happened."""
    yield (
        f"Of the {scores.labelled_jobs:,} whose outcome is known, "
        f"{scores.waited_jobs:,} waited over {wait(scores.threshold_seconds)}."
    )
    if without := scores.scored_jobs - scores.model_jobs:
        yield f"{count(without, 'job')} got the base rate, as the model had too little history or no skill over it."
    if not scores.labelled_jobs:
        return
    figures = {
        "AUC": scores.auc,
        f"ECE, {len(scores.reliability)} bins": scores.ece,
        "Brier score": scores.brier,
        "Brier score of the base rate": scores.base_rate_brier,
    }
    rows = [(name, "-" if value is None else f"{value:.3f}") for name, value in figures.items()]
    yield Grid("", ("Score", ">Value"), rows)
    if scores.auc is None:
        yield "AUC needs both jobs that waited and jobs that did not."
    yield Grid(
        "Reliability", ("Forecast", ">Jobs", ">Mean forecast", ">Waited"), [_row(bin_) for bin_ in scores.reliability]
    )


def _row(bin_: Bin) -> tuple[str, ...]:
    forecasts = f"{bin_.low * 100:.0f} to {bin_.high:.0%}"
    return forecasts, f"{bin_.jobs:,}", percent(bin_.predicted, 1), percent(bin_.observed, 1)
