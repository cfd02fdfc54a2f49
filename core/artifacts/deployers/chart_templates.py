"""Reads the objects that a chart's templates write out plainly, such as a NodePool that is only kept in a chart.

A field that is just one of the release's values is followed to that value. Any other expression stays unknown.
"""

import re
from collections.abc import Iterator, Sequence

from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import Installer
from core.artifacts.formats.format import is_computed
from core.artifacts.layers import Layered, Spot
from core.model.base import replace
from core.model.reasons import Reason
from core.model.trees import text_at, walk

ONE_VALUE = re.compile(r"\{\{-?\s*\$?\.Values\.([\w.]+)\s*(\|\s*(quote|int)\s*)?-?\}\}")


def objects_in_template(path: str, kind: str, values: SourceDefinition, is_own: bool) -> Iterator[SourceDefinition]:
    """Yields the objects of a kind in one template, as one release gets them. `is_own` says that it is the only one."""
    index = values.repository.index
    folder = index.chart_of_template[path]
    for position, content in enumerate(index.load(path)):
        # Whether a chart obeys a value for the replicas depends on its conditions, so that goes through its values.
        if text_at(content, "kind") != kind or is_computed(text_at(content, "spec", "replicas")):
            continue
        value = _with_values(Layered(content, (Spot(path, (position,), is_own),)), values, index.templates[folder])
        name = text_at(value.content, "metadata", "name")
        namespace = text_at(value.content, "metadata", "namespace")
        if not name or is_computed(name):
            continue
        yield replace(
            values,
            value=value,
            path=path,
            keys=(),
            name=name,
            namespace=values.namespace if not namespace or is_computed(namespace) else namespace,
            stages=(),
            chart=None,
            installed_by=values.installed_by and Reason(Installer.CHART, folder=folder, installer=values.installed_by),
            paths=(*values.paths, path),
            is_loose=False,
        )


def _with_values(manifest: Layered, values: SourceDefinition, templates: Sequence[str]) -> Layered:
    """Fills in each field that is one value. That value is the field's own only if no other template line reads it."""
    for keys, text in walk(manifest.content):
        match = ONE_VALUE.fullmatch(text) if isinstance(text, str) else None
        found = values.value.find(*values.keys, *match[1].split(".")) if match else None
        if match and found and isinstance(found.content, str):
            readers = sum(len(re.findall(rf"\.Values\.{re.escape(match[1])}\b", template)) for template in templates)
            spot = found.spots[-1]
            manifest = manifest.with_value(
                keys, Layered(found.content, (spot._replace(own=spot.own and readers == 1),))
            )
    return manifest
