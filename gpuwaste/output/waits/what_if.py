"""Prints the figures of a queue that flags describe.

Its JSON fields and CSV columns are public, and are only ever added to.
"""

from collections.abc import Iterator

from core.model.words import count, length, percent
from core.waits.sizing.what_if import WhatIf
from gpuwaste.output.sheet import Grid, Part, print_sheet
from gpuwaste.output.spreadsheet import print_csv


def print_what_if(answer: WhatIf, format_: str) -> None:
    if format_ == "json":
        print(answer.model_dump_json(indent=2))
    elif format_ == "csv":
        print_csv(list(WhatIf.model_fields), [answer.model_dump()])
    else:
        jobs = f"{answer.arrivals_per_hour:,g} an hour, of {answer.mean_hours:,g} h each"
        print_sheet(f"Jobs: {jobs}, on {count(answer.gpus, 'GPU')}", _parts(answer), format_)


def _parts(answer: WhatIf) -> Iterator[Part]:
    if answer.overloaded:
        yield "The queue is overloaded: work arrives at least as fast as it is done, so waits grow without end."
    yield Grid(
        "",
        ("Erlang C", ">Value"),
        [
            ("Load", percent(answer.load, 1)),
            ("Chance of waiting", percent(answer.wait_probability, 1)),
            ("Mean wait", "no end" if answer.overloaded else length(answer.mean_wait_hours)),
            (f"GPUs for a chance of {answer.wait_target * 100:g}% or less", f"{answer.gpus_needed:,}"),
        ],
    )
    yield "This assumes that jobs arrive at random, take one GPU each, and start in their order."
