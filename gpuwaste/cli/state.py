"""gpuwaste state export and import"""

import json
import sys
from pathlib import Path

from core.ledger.backup import Backup, export, restore
from core.model.errors import GpuWasteError, root_cause
from core.model.words import count
from gpuwaste import wiring
from gpuwaste.settings import Secrets, Settings

MOST_BYTES = 256 << 20


def run_export(settings: Settings) -> None:
    backup = export(wiring.ledger(settings, Secrets()))
    print(backup.model_dump_json())
    records = count(sum(map(len, backup.tables.values())), "record")
    print(f"Exported {records} of the cluster {backup.cluster}.", file=sys.stderr)


def run_import(path: Path, settings: Settings) -> None:
    added, left = restore(wiring.ledger(settings, Secrets()), _read(path))
    print(f"Imported {count(added, 'record')}, and left {left} as Redis has them.", file=sys.stderr)


def _read(path: Path) -> Backup:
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
