"""Tells clusters apart by the stage in their names.

The `cluster` setting is a free name, so one that merely differs from a name in Git shows nothing.
"""

import re

STAGES = {
    **dict.fromkeys(("prod", "prd", "production"), "production"),
    **dict.fromkeys(("staging", "stage", "stg", "preprod"), "staging"),
    **dict.fromkeys(("dev", "development"), "development"),
    **dict.fromkeys(("test", "testing", "qa", "uat"), "testing"),
    "sandbox": "sandbox",
}


def are_other_stages(one: str, other: str) -> bool:
    """Whether two names each have a stage, and not the same one, as ml-prod and dev do."""
    first = _stages_in(one)
    second = _stages_in(other)
    return bool(first and second) and first.isdisjoint(second)


def _stages_in(name: str) -> set[str]:
    return {STAGES[word] for word in re.findall("[a-z]+", name.lower()) if word in STAGES}
