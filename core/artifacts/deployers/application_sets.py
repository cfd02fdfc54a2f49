"""Works out how many of an ApplicationSet's Applications read one folder or values file.

The set is not expanded into Applications, since the cluster has those. This only finds what several of them share.
"""

import re
from collections.abc import Iterator
from typing import Any

from core.artifacts.paths import within
from core.model.trees import dig, flag_at, text_at, walk

PARAMETER = re.compile(r"\{\{-?\s*\.?([\w.]+)\s*-?\}\}")
# These make as many Applications as they find clusters, repositories or pull requests, which Git does not show.
OPEN_ENDED = {"clusters", "clusterDecisionResource", "scmProvider", "pullRequest", "plugin"}


def places_generated(application_set: Any, template: str) -> Iterator[str]:
    """Yields what a path in a set's template becomes, once for each Application, and twice for an unknown number.

    A place may be a glob. One that depends on a parameter which Git does not show is each Application's own.
    """
    generators = list(walk(dig(application_set, "spec", "generators")))
    elements = [element for keys, element in generators if keys[-2:-1] == ("elements",)]
    globs = [
        text_at(one, "path")
        for keys, one in generators
        if keys[-2:-1] == ("directories",) and not flag_at(one, "exclude")
    ]
    has_open_ended = any(keys[-1] in OPEN_ENDED for keys, _ in generators)
    is_the_same_for_all = "{{" not in template and not elements
    for element in elements or [{}]:
        for glob in globs or [""]:
            place = _filled(template, element, glob)
            if "{{" not in place:
                yield from [within("", place)] * (2 if has_open_ended or is_the_same_for_all else 1)


def _filled(template: str, element: Any, directory_glob: str) -> str:
    def value_of(parameter: re.Match[str]) -> str:
        if directory_glob and parameter[1] in ("path", "path.path"):
            return directory_glob
        return text_at(element, *parameter[1].split(".")) or parameter[0]

    return PARAMETER.sub(value_of, template)
