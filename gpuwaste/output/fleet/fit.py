"""Prints how many pods would fit. Its JSON fields and CSV columns are public, and are only ever added to."""

import json
from collections.abc import Iterator

from core.fleet.fit import Fit, SizeFit
from core.model.words import count, duration, listing
from gpuwaste.output.sheet import Grid, Part, Say, print_sheet
from gpuwaste.output.spreadsheet import print_csv

COLUMNS = ("gpus", "free_gpus", "eligible_nodes", "slots", "fits", "growth_slots")


def print_fit(answer: Fit, format_: str) -> None:
    not_modelled = f"Not modelled: {listing(answer.not_modelled, 10)}."
    if format_ == "json":
        content = answer.model_dump(mode="json")
        only_size = content["sizes"][0] if len(answer.sizes) == 1 else {}
        print(json.dumps({"headline": answer.headline, **only_size, **content}, indent=2))
    elif format_ == "csv":
        rows = (dict(size) | {"free_gpus": answer.free_gpus} for size in answer.sizes)
        print_csv(COLUMNS, rows, [*answer.notes, not_modelled])
    else:
        print_sheet(answer.headline, [*_parts(answer), Say(not_modelled, "dim")], format_)


def _parts(answer: Fit) -> Iterator[Part]:
    """Yields the slots for each size of pod, the details if one size was asked about, and the waiting jobs."""
    yield from (Say(note, "yellow") for note in answer.notes)
    if not answer.is_understood:
        return
    rows = [
        [f"{size.gpus:,}", f"{size.eligible_nodes:,}", f"{size.slots:,}", size.growth or ""] for size in answer.sizes
    ]
    growth = "By autoscaling" if any(size.growth for size in answer.sizes) else ""
    yield Grid(f"Pods that ask for {answer.resource}", [">GPUs", ">Eligible nodes", ">Slots", growth], rows)
    if len(answer.sizes) == 1:
        yield from _one_size(answer.sizes[0])
    if answer.pending:
        rows = [
            [job.label, count(job.gpus, "GPU"), duration(job.waited_hours), str(job.blocked_by), job.way_out]
            for job in answer.pending
        ]
        yield Grid("Waiting jobs, each taken alone", ["Job", ">Wants", ">Waited", "Blocked by", "To make it fit"], rows)


def _one_size(size: SizeFit) -> Iterator[Part]:
    """Yields the slots in each pool, and why the other nodes are ruled out."""
    rows = []
    for pool in size.pools:
        figures = (pool.nodes, pool.free_gpus, pool.eligible_nodes, pool.slots)
        rows.append([pool.node_pool, *(f"{figure:,}" for figure in figures), pool.growth or ""])
    if rows:
        growth = "Room to grow" if any(pool.growth for pool in size.pools) else ""
        yield Grid("By pool", ["Pool", ">Nodes", ">Free GPUs", ">Eligible", ">Slots", growth], rows)
    if size.ruled_out:
        yield Grid("Ruled out", [">Nodes", "Why"], [[f"{nodes:,}", str(why)] for why, nodes in size.ruled_out.items()])
