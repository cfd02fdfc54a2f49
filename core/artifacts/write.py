"""Turns an action's changes into new file contents: in a file of the environment's own, or else in its overlay."""

import posixpath
from collections import defaultdict
from typing import Any, cast

from core.actions.changes import Add, DeclinedError, Set
from core.artifacts.definition import SourceDefinition
from core.artifacts.emit import Layout, as_loaded
from core.artifacts.generators import set_in_env_file
from core.artifacts.gitops import ignores
from core.artifacts.index import beside
from core.artifacts.kustomize import BuiltObjects
from core.artifacts.layers import Spot
from core.artifacts.overlays import override, pointer, shared
from core.artifacts.spans import END, Field, set_fields
from core.model.remedies.proposals import FileChange
from core.model.trees import Keys, dig, list_at, text_at


class Writer:
    """For the changes to one repository."""

    def __init__(self, objects: BuiltObjects) -> None:
        self._objects, self._index = objects, objects.builds.index
        self._fields: dict[str, list[Field]] = defaultdict(list)
        self._texts: dict[str, str] = {}
        self._overrides: dict[int, tuple[SourceDefinition, list[Field]]] = {}

    def set(self, change: Set) -> None:
        where = cast(SourceDefinition, change.where)
        keys = where.keys + change.keys
        if dig(where.value.content, *keys) == as_loaded(change.value):
            return
        _refuse_unfollowed(where, keys)
        if spot := where.value.own_spot(keys):
            self._write(spot, change.value)
        else:
            self._overrides.setdefault(id(where.value), (where, []))[1].append((keys, change.value))

    def add(self, change: Add) -> None:
        where = cast(SourceDefinition, change.beside)
        stages = [stage for stage in where.stages if not stage.step.deployer]
        home = next((stage.step for stage in stages if stage.own), None)
        if not (home or (not stages and where.value.spots[0].own)):
            raise shared(where)
        later = where.chain[where.chain.index(home) :] if home else where.chain
        if renames := [step for step in later if step.content.get("namePrefix") or step.content.get("nameSuffix")]:
            raise DeclinedError(f"{renames[0].path} would rename the new objects, but not the references to them")
        path = beside(home.path if home else where.path, change.file_name)
        if path in self._index.texts or path in self._index.skipped:
            raise DeclinedError(f"{path} exists already")
        model = self._index.texts[where.path]
        lines = [f"# {line}" for line in change.comment.split("\n")]
        for content in change.objects:
            lines += ["---", *Layout.of(model).lines(content)]
        self._texts[path] = "".join(line + ("\r\n" if "\r\n" in model else "\n") for line in lines)
        if home:
            self._fields[home.path].append(((*home.keys, "resources", END), posixpath.basename(path)))

    def files(self) -> list[FileChange]:
        for where, fields in self._overrides.values():
            path, entry = override(where, fields, self._objects)
            self._fields[path].append(entry)
        for path, fields in self._fields.items():
            try:
                self._texts[path] = set_fields(self._index.texts[path], fields)
            except DeclinedError as reason:
                raise DeclinedError(f"in {path}, {reason}") from None
        return [
            FileChange(path=path, before=self._index.texts.get(path), after=text) for path, text in self._texts.items()
        ]

    def _write(self, spot: Spot, value: Any) -> None:
        if spot.path not in self._index.texts:
            raise DeclinedError(f"{spot.path} is missing, or cannot be read")
        if spot.form == "env":
            text = self._texts.get(spot.path, self._index.texts[spot.path])
            self._texts[spot.path] = set_in_env_file(text, str(spot.keys[-1]), as_loaded(value))
        elif spot.form == "literals":
            *keys, name = spot.keys
            literals = list_at(self._index.load(spot.path), *keys)
            at = next((n for n, literal in enumerate(literals) if str(literal).startswith(f"{name}=")), END)
            self._fields[spot.path].append(((*keys, at), f"{name}={value}"))
        else:
            self._fields[spot.path].append((spot.keys, value))


def _refuse_unfollowed(where: SourceDefinition, keys: Keys) -> None:
    name = str(keys[-1])
    for path, text in where.unfollowed:
        if not text or name in text or pointer((name,)) in text:
            raise DeclinedError(f"{path} may also set or copy {name}, in a way that gpuwaste cannot follow")
    kind = text_at(where.value.content, "kind")
    if any(ignores(stage.step.application, kind, where.name, name) for stage in where.stages):
        raise DeclinedError(f"the Argo CD Application {where.deployer} ignores differences in {name}")
