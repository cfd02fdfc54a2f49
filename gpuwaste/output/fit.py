"""What would fit. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator

from core.fleet.fit import Fit, Size
from core.model.words import count, duration, listing
from gpuwaste.output.sheet import Grid, Part, Say, print_csv, print_sheet

COLUMNS = ("gpus", "free_gpus", "eligible_nodes", "slots", "fits", "growth_slots")


def print_fit(answer: Fit, format_: str) -> None:
    not_modelled = f"Not modelled: {listing(answer.not_modelled, 10)}."
    if format_ == "json":
        content = answer.model_dump(mode="json")
        the_one = content["sizes"][0] if len(answer.sizes) == 1 else {}
        print(json.dumps({"headline": answer.headline, **the_one, **content}, indent=2))
    elif format_ == "csv":
        rows = (dict(size) | {"free_gpus": answer.free_gpus} for size in answer.sizes)
        print_csv(COLUMNS, rows, [*answer.notes, not_modelled])
    else:
        print_sheet(answer.headline, [*_parts(answer), Say(not_modelled, "dim")], format_)


def _parts(answer: Fit) -> Iterator[Part]:
    yield from (Say(note, "yellow") for note in answer.notes)
    rows = [
        [f"{size.gpus:,}", f"{size.eligible_nodes:,}", f"{size.slots:,}", size.growth or ""] for size in answer.sizes
    ]
    growth = "By autoscaling" * any(size.growth for size in answer.sizes)
    yield Grid(f"Pods that ask for {answer.resource}", [">GPUs", ">Eligible nodes", ">Slots", growth], rows)
    if len(answer.sizes) == 1:
        yield from _one_size(answer.sizes[0])
    if answer.pending:
        rows = [
            [job.label, count(job.gpus, "GPU"), duration(job.waited_hours), job.blocked_by, job.way_out]
            for job in answer.pending
        ]
        yield Grid("Waiting jobs, each taken alone", ["Job", ">Wants", ">Waited", "Blocked by", "To make it fit"], rows)


def _one_size(size: Size) -> Iterator[Part]:
    rows = [
        [
            pool.node_pool,
            *(f"{n:,}" for n in (pool.nodes, pool.free_gpus, pool.eligible_nodes, pool.slots)),
            pool.growth or "",
        ]
        for pool in size.pools
    ]
    if rows:
        growth = "Room to grow" * any(pool.growth for pool in size.pools)
        yield Grid("By pool", ["Pool", ">Nodes", ">Free GPUs", ">Eligible", ">Slots", growth], rows)
    if size.ruled_out:
        yield Grid("Ruled out", [">Nodes", "Why"], [[f"{nodes:,}", why] for why, nodes in size.ruled_out.items()])
