"""Compares output with a file that is checked in. UPDATE_GOLDEN=1 rewrites the file instead."""

import difflib
import json
import os

import pytest

# Read on import, since the tests run in a cleaned environment.
UPDATING = os.environ.get("UPDATE_GOLDEN") == "1"
HOW = "If that is meant, run the test with UPDATE_GOLDEN=1 and review the diff."


def assert_golden(path, text):
    __tracebackhide__ = True
    if UPDATING:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    elif not path.exists():
        pytest.fail(f"{path} does not exist. {HOW}")
    elif (golden := path.read_bytes().decode()) != text:
        diff = difflib.unified_diff(golden.split("\n"), text.split("\n"), path.name, "now", lineterm="")
        pytest.fail("\n".join([f"The output differs from {path}. {HOW}", *diff]))


def assert_golden_json(path, value):
    """The order of an object's fields does not count."""
    __tracebackhide__ = True
    assert_golden(path, json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + "\n")
