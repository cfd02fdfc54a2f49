"""YAML with every scalar as text, just as it was written, so that a team named `no` or `007` stays that."""

from typing import Any

import yaml

# Aliases let a small file expand without bound.
MAX_VALUES = 200_000
# libyaml reads what Kubernetes' own tools read, such as a tab after a colon, and bounds nesting.
TextLoader = yaml.CBaseLoader


def load(text: str | bytes, loader: type[TextLoader] = TextLoader) -> list[Any]:
    documents = list(yaml.load_all(text, loader))
    if _size(documents, {}) > MAX_VALUES:
        raise yaml.MarkedYAMLError(problem=f"it expands to over {MAX_VALUES:,} values")
    return documents


def _size(value: Any, known: dict[int, int]) -> int:
    if not isinstance(value, dict | list):
        return 1
    if id(value) not in known:
        known[id(value)] = 1 + sum(
            _size(item, known) for item in (value.values() if isinstance(value, dict) else value)
        )
    return known[id(value)]
