"""What tools that gpuwaste does not follow say about a file: enough to keep from editing it in vain, or for others."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from core.artifacts.builds import Builds
from core.artifacts.gitops import sources_of
from core.artifacts.index import beside, within
from core.model.trees import dig, list_at, text_at


@dataclass
class Unmodelled:
    builds: Builds

    @cached_property
    def fanned_out(self) -> dict[str, str]:
        """The folders and values files that an ApplicationSet gives to all of its Applications, and where that is."""
        found: dict[str, str] = {}
        for path, _, content in self.builds.index.documents("ApplicationSet"):
            for _, source in sources_of(dig(content, "spec", "template")):
                folder = within("", text_at(source, "path"))
                files = [str(name) for name in list_at(source, "helm", "valueFiles")]
                places = [name.partition("/")[2] if name.startswith("$") else within(folder, name) for name in files]
                if dig(source, "path") and self.builds.is_here(source):
                    places.append(within(folder, "values.yaml") if folder in self.builds.index.charts else folder)
                found |= {place: path for place in places if "{{" not in place}
        return found

    @cached_property
    def releases(self) -> dict[str, list[tuple[str, str]]]:
        """By values file: each helmfile or Kustomize release that reads it, as its file and its own values."""
        found: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path, files, inline in (*self._of_helmfiles(), *self._of_kustomizations()):
            for file in files:
                found[beside(path, file)].append((path, f"{inline} "))
        return dict(found)

    def _of_helmfiles(self) -> Iterator[tuple[str, list[str], Any]]:
        index = self.builds.index
        for path in (path for path in index.kindless if "helmfile" in path):
            for release in (one for document in index.load(path) for one in list_at(document, "releases")):
                values, defaults = list_at(release, "values"), posixpath.join(text_at(release, "chart"), "values.yaml")
                inline = [dig(release, "set"), *(one for one in values if not isinstance(one, str))]
                yield path, [defaults, *(one for one in values if isinstance(one, str))], inline

    def _of_kustomizations(self) -> Iterator[tuple[str, list[str], Any]]:
        for step in self.builds.kustomizations.values():
            for chart in list_at(step.content, "helmCharts"):
                files = [text_at(chart, "valuesFile"), *map(str, list_at(chart, "additionalValuesFiles"))]
                yield step.path, files, [dig(chart, "valuesInline"), dig(step.content, "replicas")]
