"""The entry point: runs a command, and turns an error into one line."""

import gc
import os
import sys
from io import TextIOWrapper
from typing import cast

import typer

from core.model.errors import GpuWasteError
from core.model.words import printable
from gpuwaste.cli.commands import app


def main() -> None:
    """Runs the command that the arguments name. Exits with 1 if it fails, and with 2 if it was mistyped."""
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy would start a thread for each core, to no use
    gc.set_threshold(500_000)  # imports and a scan make many objects and few cycles
    sys.setswitchinterval(0.001)  # a thread whose answer has come would wait 5 ms at each step of reading it
    try:
        sys.exit(app(args=sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        mistake = getattr(error, "format_message", error.__str__)()
        _fail(f"{mistake} (see --help)", 2)
    except GpuWasteError as error:
        _fail(str(error), 1)
    finally:
        gc.freeze()  # or Python would search all of them for cycles once more on its way out


def _fail(message: str, status: int) -> None:
    print(f"gpuwaste: {printable(message)}", file=sys.stderr)
    sys.exit(status)
