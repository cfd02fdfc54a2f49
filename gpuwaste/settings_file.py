"""Reads the settings file into plain values. What they mean is checked with the other settings."""

import sys
from pathlib import Path
from typing import Any

import yaml

from core.artifacts.formats.yaml.loader import load
from core.model.errors import GpuWasteError, root_cause
from core.model.words import printable

MAX_BYTES = 1 << 20
# Advice to add to PyYAML's own message, which is all that it gives to tell one mistake from another.
HINTS = {
    "cannot start any token": " Indent with spaces, not tabs, and quote a value that starts with ` or @.",
    "expected alphabetic or numeric": " Quote a key or value that starts with * or &.",
    "expected hexdecimal number": " Put a Windows path in single quotes.",
    "mapping values are not allowed": " Check its indentation, and that a plain space follows the colon above.",
}


def read(path: Path) -> dict[str, Any]:
    """Returns the file's keys and values. An empty file has none."""
    documents = [document for document in _documents(path) if document]
    if not documents:
        return {}
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise GpuWasteError(f"The settings file {path} should hold lines such as `gpu_price: 2.50`, in one document.")
    content = {str(key): value for key, value in documents[0].items()}
    _tell_of_empty_keys(path, content)
    return content


def _tell_of_empty_keys(path: Path, content: dict[str, Any]) -> None:
    """Warns of each key with no value, which is how YAML reads `security_channel: #gpu-security`.

    It is no error, since such files have always been taken. This goes to standard error by itself, because the log is
    set up from the settings.
    """
    for key, value in content.items():
        if value is None and key != "channel":  # which is needed, and so is an error
            warning = f"{key} in {path} has no value, so it is not set. A value that starts with # needs quotes."
            print(f"gpuwaste: {printable(warning)}", file=sys.stderr)


def _documents(path: Path) -> list[Any]:
    """Parses the file as YAML, and turns each way in which that can fail into a message with the fix."""
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise GpuWasteError(f"The settings file {path} is over 1 MiB. Check --config.")
        return load(data, unique_keys=True)
    except yaml.MarkedYAMLError as error:
        where = f", on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = next((hint for sign, hint in HINTS.items() if sign in str(error.problem)), "")
        raise GpuWasteError(f"The settings file {path} is not valid YAML: {error.problem}{where}.{hint}") from None
    except RecursionError:
        raise GpuWasteError(f"The settings file {path} is nested too deeply. Check --config.") from None
    except yaml.YAMLError:
        raise GpuWasteError(f"The settings file {path} is not readable text. Save it as UTF-8 YAML.") from None
    except OSError as error:
        raise GpuWasteError(f"The settings file {path} cannot be read ({root_cause(error)}). Check --config.") from None
