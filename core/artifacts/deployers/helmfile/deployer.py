"""Reads the releases of each helmfile, once for each of its environments."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from core.actions.changes import Caution
from core.artifacts.definition import SourceDefinition
from core.artifacts.deployers.deployer import ANY_REPLICAS_KEY, Deployer, Installer, Release, parameter_keys
from core.artifacts.deployers.helmfile.go_template import UNKNOWN, render
from core.artifacts.formats.format import is_computed
from core.artifacts.formats.yaml.loader import load_if_readable
from core.artifacts.layers import Layered, Spot
from core.artifacts.paths import beside
from core.artifacts.steps import Unfollowed
from core.model.reasons import Reason, Wording
from core.model.trees import Keys, dig, flag_at, list_at, mapping_at, text_at, walk

HELMFILE = re.compile(r"(^|/)(helmfile[^/]*|helmfile\.d/[^/]+)\.ya?ml(\.gotmpl)?$")
STAGE = re.compile(r"prod|prd|stag|stg|dev|test|qa|uat|live|sandbox", re.IGNORECASE)
# A release's own fields are filled in after its file has been parsed, so until then each is a word.
RELEASE_FIELDS = {".Release.Name": "THE_RELEASES_NAME", ".Release.Namespace": "THE_RELEASES_NAMESPACE"}
UNFOLLOWED_KEYS = ("strategicMergePatches", "jsonPatches", "transformers", "setTemplate")


class HelmfileCaution(Wording):
    RUN_IT = "After the merge, someone must run helmfile apply on {path}, for its environment {environment}."


class Helmfile(Deployer):
    def releases(self) -> Iterator[Release]:
        for path in filter(HELMFILE.search, self.index.texts):
            environments = self._environments(path)
            # What the file itself holds can be edited only if it is plain YAML, and for one environment.
            is_editable = len(environments) == 1 and "{{" not in self.index.texts[path]
            for environment, known in environments.items():
                for position, document in enumerate(self._rendered(path, known)):
                    for number, release in enumerate(list_at(document, "releases")):
                        if text_at(release, "name") and flag_at(release, "installed") is not False:
                            spot = Spot(path, (position, "releases", number), is_editable)
                            yield self._release(Layered(release, (spot,)), environment)

    def _rendered(self, path: str, known: dict[str, str]) -> list[Any]:
        known = {".Namespace": "", **RELEASE_FIELDS, **known}
        # The second pass is for the templates that the first one only unquotes.
        return load_if_readable(render(render(self.index.texts.get(path, ""), known), known))

    def _environments(self, path: str) -> dict[str, dict[str, str]]:
        """Returns the environments that a helmfile is installed in, each with the values that its templates can use.

        Beside a declared `default`, an environment with no cluster or stage of its own is only another way to install
        the same release, such as with another gateway.
        """
        documents = self._rendered(path, {})
        for base in [base for document in documents for base in list_at(document, "bases")]:
            documents += self._rendered(beside(path, str(base)), {})
        declared: dict[str, Any] = {}
        for document in documents:
            declared |= mapping_at(document, "environments")
        if "default" in declared:
            stages = {name: one for name, one in declared.items() if STAGE.search(name) or dig(one, "kubeContext")}
            declared = {"default": declared["default"], **stages}
        return {name: self._known_in(path, name, one) for name, one in (declared or {"default": {}}).items()}

    def _known_in(self, path: str, name: str, environment: Any) -> dict[str, str]:
        known = {".Environment.Name": name}
        for entry in list_at(environment, "values"):
            values = dig(self.index.load(beside(path, entry)), 0) if isinstance(entry, str) else entry
            for keys, value in walk(values):
                if isinstance(value, str):
                    text = "" if value == "false" else value
                    for root in (".Values", ".Environment.Values", ".StateValues"):
                        known[".".join([root, *map(str, keys)])] = text
        return known

    def _release(self, release: Layered, environment: str) -> Release:
        path = release.spots[0].path
        content = release.content
        name = text_at(content, "name")
        namespace = text_at(content, "namespace")

        layers: list[str | Layered] = []
        unread = [str(file) for file in list_at(content, "secrets")]
        for entry in (release.find("values") or Layered([], ())).children().values():
            if isinstance(entry.content, dict):
                layers.append(entry)
                continue
            file = str(entry.content).replace("THE_RELEASES_NAMESPACE", namespace).replace("THE_RELEASES_NAME", name)
            if is_computed(file):
                unread.append("a template in its helmfile")
            elif beside(path, file) in self.index.texts or beside(path, file) in self.index.skipped:
                layers.append(self.index.links.resolve(beside(path, file)))

        patches = str([dig(content, key) for key in UNFOLLOWED_KEYS])
        definition = SourceDefinition(
            self.repository,
            Layered({}, ()),
            path,
            name=name,
            namespace=None if UNKNOWN in namespace else namespace or None,
            installed_by=Reason(Installer.HELMFILE, path=path),
            environment=(environment,),
            paths=(path,),
            unfollowed=(Unfollowed(path, patches + ANY_REPLICAS_KEY if "replicas" in patches else patches),),
            unread_layers=tuple(unread),
            cautions=(Caution(HelmfileCaution.RUN_IT, path=path, environment=environment),),
        )
        folder = beside(path, text_at(content, "chart"))
        chart_name = posixpath.basename(text_at(content, "chart"))
        chart_folder = folder if folder in self.index.charts else None
        return Release(definition, layers, chart_folder, chart_name, parameters=list(_parameters(release)))


def _parameters(release: Layered) -> Iterator[tuple[Keys, Layered]]:
    """Yields each entry of a release's `set` and `setString`, with its dotted name split into keys."""
    for section in ("set", "setString"):
        for position, entry in enumerate(list_at(release.content, section)):
            value = release.find(section, position, "value")
            if value and (keys := parameter_keys(text_at(entry, "name"))):
                yield keys, value
