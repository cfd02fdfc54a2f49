"""`gpuwaste state export` and `import`: back up what is in Redis, and restore it."""

import json
import sys
from pathlib import Path

from core.ledger.backup import Backup, export, restore
from core.model.errors import GpuWasteError, root_cause
from core.model.words import count
from gpuwaste.wiring import App

MOST_BYTES = 256 << 20


def run_export(app: App) -> None:
    """Prints a backup to standard output, and its size to standard error."""
    backup = export(app.ledger)
    print(backup.model_dump_json())
    records = count(sum(map(len, backup.tables.values())), "record")
    print(f"Exported {records} of the cluster {backup.cluster}.", file=sys.stderr)


def run_import(path: Path, app: App) -> None:
    """Adds the records of a backup that Redis lacks, and changes none that it has."""
    added, left = restore(app.ledger, _read(path))
    print(f"Imported {count(added, 'record')}, and left {left} as Redis has them.", file=sys.stderr)


def _read(path: Path) -> Backup:
    """Reads a backup from a file, or from standard input if the path is "-"."""
    try:
        with sys.stdin.buffer if path == Path("-") else path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise GpuWasteError(f"{path} is over 256 MiB, so nothing was imported.")
        return Backup.model_validate(json.loads(data))
    except OSError as error:
        raise GpuWasteError(f"{path} cannot be read ({root_cause(error)}).") from None
    except (ValueError, RecursionError):
        raise GpuWasteError(
            f"{path} is not a whole backup from gpuwaste state export, or is a newer one's. Nothing was imported."
        ) from None
