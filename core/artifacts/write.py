"""Turns an action's changes into new file contents: in a file of the environment's own, or else in its overlay."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

from core.actions.changes import Add, DeclinedError, Set
from core.artifacts.builds import ignores
from core.artifacts.definition import Defined, Stage
from core.artifacts.emit import Layout, as_loaded, block
from core.artifacts.generators import set_in_env_file
from core.artifacts.index import beside
from core.artifacts.kustomize import SCALED, Objects
from core.artifacts.layers import Spot
from core.artifacts.patches import BUILT_IN
from core.artifacts.spans import END, Field, set_fields
from core.model.proposals import FileChange
from core.model.trees import Keys, dig, list_at, text_at

REPLICAS = ("spec", "replicas")


class Writer:
    """For the changes to one repository."""

    def __init__(self, objects: Objects) -> None:
        self._objects, self._index = objects, objects.builds.index
        self._fields: dict[str, list[Field]] = defaultdict(list)
        self._texts: dict[str, str] = {}
        self._overrides: dict[int, tuple[Defined, list[Field]]] = {}

    def set(self, change: Set) -> None:
        where = cast(Defined, change.where)
        keys = where.keys + change.keys
        if dig(where.value.content, *keys) == as_loaded(change.value):
            return
        _refuse_unfollowed(where, keys)
        if spot := where.value.own_spot(keys):
            self._write(spot, change.value)
        else:
            self._overrides.setdefault(id(where.value), (where, []))[1].append((keys, change.value))

    def add(self, change: Add) -> None:
        where = cast(Defined, change.beside)
        stages = [stage for stage in where.stages if not stage.step.deployer]
        home = next((stage.step for stage in stages if stage.own), None)
        if not (home or (not stages and where.value.spots[0].own)):
            raise _shared(where)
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
            stage = self._overlay(where, fields)
            is_alone = all(len(self._namesakes(kind, stage)) <= (kind == where.content.get("kind")) for kind in SCALED)
            overrides = _overrides(where, stage, fields, is_alone)
            self._fields[stage.step.path] += [((*stage.step.keys, key, END), entry) for key, entry in overrides]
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

    def _overlay(self, where: Defined, fields: Sequence[Field]) -> Stage:
        """The first step of this environment's own that comes after whatever sets the fields now."""
        depth = max((spot.depth for keys, _ in fields for spot in where.value.trail(keys)[-1].spots), default=0)
        stage = next((stage for stage in where.stages[depth:] if stage.own and stage.step.can_patch), None)
        if stage is None:
            raise _shared(where, fields[0][0])
        if len(twins := self._namesakes(text_at(where.value.content, "kind"), stage)) > 1:
            raise DeclinedError(f"a patch in {stage.step.path} would reach {len(twins)} objects named {stage.name}")
        return stage

    def _namesakes(self, kind: str, stage: Stage) -> list[Defined]:
        """Kustomize also knows an object by every name that it has had before."""
        there = (other for other in self._objects.of_kind(kind) if stage.step in other.chain)
        return [one for one in there if stage.name in (s.name for s in one.stages[: one.chain.index(stage.step) + 1])]


def _overrides(where: Defined, stage: Stage, fields: Sequence[Field], is_alone: bool) -> Iterator[tuple[str, Any]]:
    """An entry in `replicas` goes by name alone, whatever the kind."""
    content = where.value.content
    kind, version = text_at(content, "kind"), text_at(content, "apiVersion")
    is_flux = stage.step.deployer and not stage.step.application  # which has patches, and nothing else
    if kind in SCALED and [keys for keys, _ in fields] == [REPLICAS] and is_alone and not is_flux:
        yield "replicas", {"name": stage.name, "count": fields[0][1]}
    elif where.is_generated and not stage.step.deployer and not any("\n" in str(value) for _, value in fields):
        literals = [f"{keys[-1]}={value}" for keys, value in fields]
        yield "configMapGenerator", {"name": stage.name, "behavior": "merge", "literals": literals}
    else:
        patch: Any = {"apiVersion": version, "kind": kind, "metadata": {"name": stage.name}}
        if version not in BUILT_IN and any(isinstance(key, int) for keys, _ in fields for key in keys):
            patch = [{"op": "replace", "path": _pointer(keys), "value": value} for keys, value in fields]
        else:
            for keys, value in fields:
                _merge_into(patch, content, keys, value)
        yield "patches", {"target": {"kind": kind, "name": stage.name}, "patch": block(patch)}


def _merge_into(patch: Any, content: Any, keys: Keys, value: Any) -> None:
    """In a strategic merge, a list's item goes by its name."""
    for key, following in pairwise(keys):
        content = dig(content, key)
        if isinstance(key, int):
            patch += [] if patch else [{"name": text_at(content, "name")}]
            patch = patch[0]
        else:
            patch = patch.setdefault(key, [] if isinstance(following, int) else {})
    patch[keys[-1]] = value


def _pointer(keys: Keys) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def _refuse_unfollowed(where: Defined, keys: Keys) -> None:
    name = str(keys[-1])
    for path, text in where.unfollowed:
        if not text or name in text or _pointer((name,)) in text:
            raise DeclinedError(f"{path} may also set or copy {name}, in a way that gpuwaste cannot follow")
    kind = text_at(where.value.content, "kind")
    if any(ignores(stage.step.application, kind, where.name, name) for stage in where.stages):
        raise DeclinedError(f"the Argo CD Application {where.deployer} ignores differences in {name}")


def _shared(where: Defined, keys: Keys = ()) -> DeclinedError:
    spots = where.value.trail(keys)[-1].spots
    path = spots[-1].path if spots else where.path
    return DeclinedError(f"{path} is shared with others, and this environment has no file of its own to override it")
