"""A kustomization's patches: which objects each is for, and what it does to one."""

import fnmatch
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from core.artifacts.builds import PATCH_KEYS, Builds, Step
from core.artifacts.index import beside
from core.artifacts.layers import Layered, Spot
from core.artifacts.loader import load_if_readable
from core.artifacts.spans import INSIDE
from core.model.trees import Keys, dig, list_at, mapping_at, text_at, walk

LITERAL = re.compile(r"[\w.-]+")
# Kustomize knows how to merge the lists of these groups. In any other, a patch's list replaces the old one.
BUILT_IN = ("v1", "apps/v1", "batch/v1")
# A patch's own name and kind only say what it is for.
IDENTITY: tuple[Keys, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


@dataclass(frozen=True)
class Patch:
    spot: Spot
    content: Any
    """A mapping to merge, a list of JSON operations, or None if it cannot be read."""
    target: dict[str, Any]
    is_late: bool

    @property
    def is_for_one(self) -> bool:
        return bool(LITERAL.fullmatch(text_at(self.target, "name")))

    def selects(self, content: Any, names: set[str], namespaces: set[str]) -> bool | None:
        """None where that cannot be told."""
        target = self.target
        if (by_name := _matches(text_at(target, "name"), names)) is False:  # as most are, so it goes first
            return False
        verdicts = [
            by_name,
            _matches(text_at(target, "kind"), {text_at(content, "kind")}),
            _matches(text_at(target, "namespace"), namespaces) if namespaces - {""} else True,
            _labelled(text_at(target, "labelSelector"), mapping_at(content, "metadata", "labels")),
            _labelled(text_at(target, "annotationSelector"), mapping_at(content, "metadata", "annotations")),
        ]
        return False if False in verdicts else None if None in verdicts or self.content is None else True

    @property
    def is_simple(self) -> bool:
        """Whether all that it does can be followed."""
        if isinstance(self.content, list):
            return all(text_at(operation, "op") in ("add", "replace", "remove", "test") for operation in self.content)
        return not any(str(keys[-1]).startswith("$") for keys, _ in walk(self.content))

    def applied_to(self, value: Layered, spot: Spot) -> Layered:
        if isinstance(self.content, dict):
            patch = Layered(self.content, (spot,))
            for keys in IDENTITY:
                patch = patch.with_value(keys, None) if patch.find(*keys) else patch
            return value.under(patch, by_name=text_at(value.content, "apiVersion") in BUILT_IN)
        for n, operation in enumerate(list_at(self.content)):
            verb, pointer = text_at(operation, "op"), text_at(operation, "path").split("/")[1:]
            keys = tuple(part.replace("~1", "/").replace("~0", "~") for part in pointer)
            if verb in ("add", "replace"):
                new = Layered(dig(operation, "value"), (spot.at(n, "value"),))
                value = value.with_value(keys, new, inserts=verb == "add")
            elif verb == "remove":
                value = value.with_value(keys, None)
        return value


def patches_of(step: Step, builds: Builds) -> Iterator[Patch]:
    """In the order that Kustomize applies them."""
    for key in PATCH_KEYS:
        for n, entry in enumerate(list_at(step.content, key)):
            inline = entry if isinstance(entry, str) and "\n" in entry else text_at(entry, "patch")
            if inline:
                keys = (*step.keys, key, n, *(() if isinstance(entry, str) else ("patch",)), INSIDE)
                spot, documents = Spot(step.path, keys, own=True), load_if_readable(inline)
            else:
                path = beside(step.path, entry if isinstance(entry, str) else text_at(entry, "path"))
                spot, documents = Spot(path, (), own=builds.uses[path] == 1), builds.index.load(path)
            for position, content in enumerate(documents or [None]):
                if content or not documents:
                    target = mapping_at(entry, "target") or _itself(content)
                    yield Patch(spot.at(position), content, target, key == PATCH_KEYS[-1])


def _itself(content: Any) -> dict[str, Any]:
    metadata = mapping_at(content, "metadata")
    return {"kind": dig(content, "kind"), "name": metadata.get("name"), "namespace": metadata.get("namespace")}


def _matches(pattern: str, names: set[str]) -> bool | None:
    """Only the simplest regular expressions, since one from a repository could run for ever."""
    if not pattern or pattern in names:
        return True
    if LITERAL.fullmatch(pattern):
        return False
    globs = pattern.strip("^$()").replace(".*", "*").split("|")
    if not all(re.fullmatch(r"[\w*-]+", glob) for glob in globs):
        return None
    return any(fnmatch.fnmatchcase(name, glob) for name in names for glob in globs)


def _labelled(selector: str, labels: dict[str, Any]) -> bool | None:
    """A label that the object lacks may yet be added on the way."""
    terms = [re.fullmatch(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*", term) for term in filter(None, selector.split(","))]
    verdicts = [labels[term[1]] == term[2] if term and term[1] in labels else None for term in terms]
    return False if False in verdicts else None if None in verdicts else True
