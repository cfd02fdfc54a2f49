"""Reads a kustomization's patches, and works out which objects each is for and what it does to one.

Whether a patch is for an object can be True, False, or None where that cannot be told.
"""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from core.artifacts.deployers.kustomize.graph import PATCH_KEYS, Kustomizations, file_of_entry
from core.artifacts.formats.format import INSIDE
from core.artifacts.formats.yaml.loader import load_if_readable
from core.artifacts.index import ANY_NAME, names_in
from core.artifacts.layers import Layered, Spot
from core.artifacts.steps import Step
from core.model.trees import Keys, dig, list_at, mapping_at, text_at, walk

PLAIN_NAME = re.compile(r"[\w.-]+")
# Kustomize knows how to merge the lists of these API versions. In any other, a patch's list replaces the old one.
MERGED_BY_NAME = ("v1", "apps/v1", "batch/v1")
# These fields of a patch only say what it is for, and change nothing.
IDENTITY: tuple[Keys, ...] = (("apiVersion",), ("kind",), ("metadata", "name"), ("metadata", "namespace"))


@dataclass(frozen=True)
class Patch:
    spot: Spot
    content: Any
    """A mapping to merge, a list of JSON operations, or None if it cannot be read."""
    target: dict[str, Any]
    is_late: bool
    """Whether it is applied after its kustomization's renaming, as patchesJson6902 are."""

    @property
    def is_for_one_object(self) -> bool:
        return bool(PLAIN_NAME.fullmatch(text_at(self.target, "name")))

    @property
    def can_be_followed(self) -> bool:
        """Whether it has only plain values or operations, and no directive such as $patch."""
        if isinstance(self.content, list):
            return all(text_at(operation, "op") in ("add", "replace", "remove", "test") for operation in self.content)
        return not any(str(keys[-1]).startswith("$") for keys, _ in walk(self.content))

    def selects(self, content: Any, names: set[str], namespaces: set[str]) -> bool | None:
        """Whether it is for an object that has had some names and namespaces."""
        target = self.target
        by_name = _matches(text_at(target, "name"), names)
        if by_name is False:  # as it is for most objects, so nothing more is worked out
            return False
        verdicts = [
            by_name,
            _matches(text_at(target, "kind"), {text_at(content, "kind")}),
            _has_labels(text_at(target, "labelSelector"), mapping_at(content, "metadata", "labels")),
            _has_labels(text_at(target, "annotationSelector"), mapping_at(content, "metadata", "annotations")),
        ]
        if namespaces - {""}:
            verdicts.append(_matches(text_at(target, "namespace"), namespaces))
        if self.content is None:
            verdicts.append(None)
        return _all_of(verdicts)

    def applied_to(self, value: Layered, spot: Spot) -> Layered:
        """Returns an object after this patch, with `spot` as where the patch is written."""
        if isinstance(self.content, dict):
            patch = Layered(self.content, (spot,))
            for keys in IDENTITY:
                if patch.find(*keys):
                    patch = patch.with_value(keys, None)
            return value.under(patch, by_name=text_at(value.content, "apiVersion") in MERGED_BY_NAME)

        for position, operation in enumerate(list_at(self.content)):
            verb = text_at(operation, "op")
            keys = tuple(
                part.replace("~1", "/").replace("~0", "~") for part in text_at(operation, "path").split("/")[1:]
            )
            if verb in ("add", "replace"):
                new = Layered(dig(operation, "value"), (spot.at(position, "value"),))
                value = value.with_value(keys, new, inserts=verb == "add")
            elif verb == "remove":
                value = value.with_value(keys, None)
        return value


class StepPatches:
    """One step's patches, in the order in which Kustomize applies them.

    An overlay may have one for each of thousands of apps. So they are kept by the names that they may be for, and
    each is parsed only when an object of such a name comes by.
    """

    def __init__(self, step: Step, kustomizations: Kustomizations) -> None:
        self._entries = [
            (key, position, entry) for key in PATCH_KEYS for position, entry in enumerate(list_at(step.content, key))
        ]
        self._parsed: dict[int, list[Patch]] = {}
        self._numbers_by_name: dict[str, list[int]] = defaultdict(list)
        for number, (_, _, entry) in enumerate(self._entries):
            for name in _names_aimed_at(entry, step, kustomizations):
                self._numbers_by_name[name].append(number)

    def that_may_select(self, names: set[str], step: Step, kustomizations: Kustomizations) -> Iterator[Patch]:
        """Yields the patches that may be for an object. `names` may grow meanwhile, if one of them renames it."""
        done = -1
        while waiting := [
            one for name in {ANY_NAME, *names} for one in self._numbers_by_name.get(name, ()) if one > done
        ]:
            done = min(waiting)
            if done not in self._parsed:
                key, position, entry = self._entries[done]
                self._parsed[done] = list(_patches_in(entry, step, key, position, kustomizations))
            yield from self._parsed[done]


def _names_aimed_at(entry: Any, step: Step, kustomizations: Kustomizations) -> set[str]:
    """Returns the names of the objects that an entry may be for. One with no target names its own."""
    if dig(entry, "target"):
        name = text_at(entry, "target", "name")
        return {name if PLAIN_NAME.fullmatch(name) else ANY_NAME}
    inline = entry if isinstance(entry, str) and "\n" in entry else text_at(entry, "patch")
    path = "" if inline else file_of_entry(step, entry)
    if path in kustomizations.index.skipped:
        return {ANY_NAME}
    return names_in(inline or kustomizations.index.texts.get(path, "")) or {ANY_NAME}


# Every object that passes a step needs its patches, so they are parsed once, and kept for as long as the step is.
_patches_by_step: WeakKeyDictionary[Step, StepPatches] = WeakKeyDictionary()


def patches_for(names: set[str], step: Step, kustomizations: Kustomizations) -> Iterator[Patch]:
    """Yields those of a step's patches that may be for an object which has had some names."""
    if step not in _patches_by_step:
        _patches_by_step[step] = StepPatches(step, kustomizations)
    return _patches_by_step[step].that_may_select(names, step, kustomizations)


def _patches_in(entry: Any, step: Step, key: str, position: int, kustomizations: Kustomizations) -> Iterator[Patch]:
    """Yields a patch for each document of one entry, which is written in the kustomization or names a file."""
    if isinstance(entry, str) and "\n" in entry:
        spot = Spot(step.path, (*step.keys, key, position, INSIDE), own=True)
        documents = load_if_readable(entry)
    elif text_at(entry, "patch"):
        spot = Spot(step.path, (*step.keys, key, position, "patch", INSIDE), own=True)
        documents = load_if_readable(text_at(entry, "patch"))
    else:
        path = file_of_entry(step, entry)
        spot = Spot(path, (), own=kustomizations.uses[path] == 1)
        documents = kustomizations.index.load(path)

    is_late = key == "patchesJson6902"
    if not documents:
        yield Patch(spot.at(0), None, mapping_at(entry, "target"), is_late)
    for document_position, content in enumerate(documents):
        if content:
            yield Patch(
                spot.at(document_position), content, mapping_at(entry, "target") or _target_in(content), is_late
            )


def _target_in(content: Any) -> dict[str, Any]:
    """Returns the target of a patch that has none but its own kind, name and namespace."""
    metadata = mapping_at(content, "metadata")
    return {"kind": dig(content, "kind"), "name": metadata.get("name"), "namespace": metadata.get("namespace")}


def _matches(pattern: str, names: set[str]) -> bool | None:
    """Whether a target's pattern matches any of some names.

    Only the simplest regular expressions are followed, since one from a repository could run for ever.
    """
    if not pattern or pattern in names:
        return True
    if PLAIN_NAME.fullmatch(pattern):
        return False
    globs = pattern.strip("^$()").replace(".*", "*").split("|")
    if not all(re.fullmatch(r"[\w*-]+", glob) for glob in globs):
        return None
    return any(fnmatch.fnmatchcase(name, glob) for name in names for glob in globs)


def _has_labels(selector: str, labels: dict[str, Any]) -> bool | None:
    """Whether labels fit a selector such as "a=b,c=d". A label that the object lacks may yet be added on the way."""
    verdicts = []
    for term in filter(None, selector.split(",")):
        equality = re.fullmatch(r"\s*([\w./-]+)\s*==?\s*([\w.-]*)\s*", term)
        verdicts.append(labels[equality[1]] == equality[2] if equality and equality[1] in labels else None)
    return _all_of(verdicts)


def _all_of(verdicts: Sequence[bool | None]) -> bool | None:
    if False in verdicts:
        return False
    return None if None in verdicts else True
