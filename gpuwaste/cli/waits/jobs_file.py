"""Reads a history of jobs from CSV as people save it, or refuses it with the cause and the line."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from core.model.errors import GpuWasteError, root_cause
from core.model.fleet.waits import GpuJob
from core.model.words import listing
from gpuwaste.cli.waits import job_cells

# A replay of this many takes minutes.
MOST_LINES = 200_000
MOST_BYTES = 64 << 20
REQUIRED = ("job_id", "submit_time", "start_time", "end_time", "gpus")
OPTIONAL = ("gpu_type", "pool", "queue")
DELIMITERS = ",;\t|"
# Room for a title and notes above the header.
HEADER_WITHIN_LINES = 20
LONGEST_HEADER = 10_000


@dataclass(frozen=True)
class _Header:
    """The line that names the columns. In `names`, a column that is not ours is empty."""

    line: int
    delimiter: str
    names: list[str]

    @property
    def missing(self) -> list[str]:
        return [name for name in REQUIRED if name not in self.names]


def read_jobs(path: Path) -> list[GpuJob]:
    """Returns every job in a file. One bad row refuses the whole file, so that no job is lost without a word."""
    lines = list(islice(io.StringIO(_text(path), newline=""), MOST_LINES + 2))
    if len(lines) > MOST_LINES + 1:
        raise GpuWasteError(f"{path} has over {MOST_LINES:,} lines of jobs. Keep the latest ones.")
    header = _find_header(path, lines)
    jobs = []
    line_of: dict[str, int] = {}
    for line, cells in _rows(path, lines, header):
        try:
            job = _job(cells, header)
        except ValueError as error:
            raise GpuWasteError(f"{path}, line {line}: {error}.") from None
        if first := line_of.get(job.id):
            raise GpuWasteError(f"{path}, line {line}: job_id {_quoted(job.id)} is on line {first} too. Keep one.")
        line_of[job.id] = line
        jobs.append(job)
    if not jobs:
        raise GpuWasteError(f"{path} has no jobs below its header.")
    if job_cells.look_like_days([job.submitted for job in jobs]):
        raise GpuWasteError(
            f"{path}, from line {header.line + 1}: submit_time looks like a spreadsheet's count of days. "
            "Format the times as yyyy-mm-dd hh:mm:ss, or give whole seconds."
        )
    return jobs


def _text(path: Path) -> str:
    """Reads the file as UTF-8, through gzip if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise GpuWasteError(f"{path} holds over {MOST_BYTES >> 20} MiB. Keep the latest jobs.")
        return data.decode("utf-8-sig")
    except (OSError, EOFError, zlib.error) as error:
        raise GpuWasteError(f"{path} cannot be read ({root_cause(error)}).") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise GpuWasteError(
            f"{path}, line {line}: this is not UTF-8 text. Save it as CSV UTF-8, or name it .gz if it is gzipped."
        ) from None


def _find_header(path: Path, lines: list[str]) -> _Header:
    """Finds the header and the delimiter: of the first lines, split in each way, the one with most of our columns."""
    candidates = []
    for number, line in enumerate(lines[:HEADER_WITHIN_LINES], 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:LONGEST_HEADER]], delimiter=delimiter), [])
            candidates.append(_Header(number, delimiter, _names(cells)))
    header = min(candidates, key=lambda candidate: len(candidate.missing), default=None)
    if header is None or len(header.missing) == len(REQUIRED):
        raise GpuWasteError(f"{path} has no header. Its first line should name {listing(REQUIRED, 5)}.")
    if header.missing:
        raise GpuWasteError(f"{path}, line {header.line}: the header lacks {listing(header.missing, 5)}.")
    if twice := [name for name in (*REQUIRED, *OPTIONAL) if header.names.count(name) > 1]:
        raise GpuWasteError(f"{path}, line {header.line}: the header has {listing(twice)} twice.")
    return header


def _names(cells: list[str]) -> list[str]:
    """Returns our name for each heading, so that "Job ID" and "jobId" are both job_id. Other headings become empty."""
    ours = {name.replace("_", ""): name for name in (*REQUIRED, *OPTIONAL)}
    return [ours.get(re.sub(r"[\W_]", "", cell.lower()), "") for cell in cells]


def _rows(path: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and cells, without empty rows, or the header again where files were joined."""
    reader = csv.reader(lines[header.line :], delimiter=header.delimiter, skipinitialspace=True)
    line = header.line + 1
    id_column = header.names.index("job_id")
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            # An open quote takes in the lines after it, and their jobs would be lost without a word.
            if any(cell.count(header.delimiter) >= len(REQUIRED) - 1 and re.search("[\r\n]", cell) for cell in row):
                raise csv.Error("a cell runs on into the next rows")
            if any(cells) and _names(cells[id_column : id_column + 1]) != ["job_id"]:
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise GpuWasteError(f"{path}, line {line}: {error}. Check that its quotes are closed.") from None


def _job(cells: list[str], header: _Header) -> GpuJob:
    """Makes a job of a row. Raises a ValueError that says what is wrong with it."""
    row = dict(zip(header.names, cells, strict=False))
    if any(cells[len(header.names) :]) or not all(name in row for name in REQUIRED):
        raise ValueError(f"the header has {len(header.names)} columns, and this row {len(cells)}")
    if not row["job_id"]:
        raise ValueError("job_id is empty")
    submitted = _parsed(job_cells.seconds, "submit_time", row, header)
    started = _optional_time("start_time", row, header)
    ended = _optional_time("end_time", row, header)
    _check_order({"submit_time": submitted, "start_time": started, "end_time": ended})
    gpus = _parsed(job_cells.gpus, "gpus", row, header)
    names = {name: row[name] for name in OPTIONAL if not job_cells.is_nothing(row.get(name, ""))}
    return GpuJob(id=row["job_id"], submitted=submitted, started=started, ended=ended, gpus=gpus, **names)


def _optional_time(name: str, row: dict[str, str], header: _Header) -> float | None:
    return None if job_cells.is_nothing(row[name]) else _parsed(job_cells.seconds, name, row, header)


def _parsed(parse: Callable[[str, str], float], name: str, row: dict[str, str], header: _Header) -> float:
    """Parses one cell of a row, and adds the column's name and the cell to any error."""
    try:
        return parse(row[name], header.delimiter)
    except ValueError as error:
        raise ValueError(f"{name} is {_quoted(row[name])}: {error}") from None


def _check_order(times: dict[str, float | None]) -> None:
    given = [(name, time) for name, time in times.items() if time is not None]
    for (first, early), (second, late) in pairwise(given):
        if late < early:
            raise ValueError(f"{second} is before {first}; leave a time empty if it never came")


def _quoted(cell: str) -> str:
    """Returns a cell as an error shows it: in quotes, and cut short if it is long."""
    if not cell:
        return "empty"
    return f"'{cell[:40]}…'" if len(cell) > 40 else f"'{cell}'"
