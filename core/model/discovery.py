"""Finds the modules of a folder by themselves, so that a new exporter, allocator, deployer or format is one file."""

import pkgutil
from importlib import import_module
from typing import Any


def found_in(package: str, name: str) -> list[Any]:
    """Returns the value called `name` from each module of a package that has one, in the order of
    the modules' names.
    """
    values = []
    for entry in pkgutil.iter_modules(import_module(package).__path__):
        module = import_module(f"{package}.{entry.name}")
        if hasattr(module, name):
            values.append(getattr(module, name))
    return values
