"""Sets an object's fields from one environment's overlay, where the file that has them is shared with others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from core.actions.changes import DeclinedError
from core.artifacts.definition import SourceDefinition, Stage
from core.artifacts.emit import block
from core.artifacts.kustomize import SCALED, BuiltObjects
from core.artifacts.patches import BUILT_IN
from core.artifacts.spans import END, Field
from core.model.trees import Keys, dig, text_at

REPLICAS = ("spec", "replicas")


def override(where: SourceDefinition, fields: Sequence[Field], objects: BuiltObjects) -> tuple[str, Field]:
    """The overlay's file, and the entry to add to it."""
    stage = _overlay(where, fields, objects)
    is_alone = all(len(_namesakes(kind, stage, objects)) <= (kind == where.content.get("kind")) for kind in SCALED)
    key, entry = _entry(where, stage, fields, is_alone)
    return stage.step.path, ((*stage.step.keys, key, END), entry)


def _overlay(where: SourceDefinition, fields: Sequence[Field], objects: BuiltObjects) -> Stage:
    """The first step of this environment's own that comes after whatever sets the fields now."""
    depth = max((spot.depth for keys, _ in fields for spot in where.value.trail(keys)[-1].spots), default=0)
    stage = next((stage for stage in where.stages[depth:] if stage.own and stage.step.can_patch), None)
    if stage is None:
        raise shared(where, fields[0][0])
    if len(twins := _namesakes(text_at(where.value.content, "kind"), stage, objects)) > 1:
        raise DeclinedError(f"a patch in {stage.step.path} would reach {len(twins)} objects named {stage.name}")
    return stage


def _namesakes(kind: str, stage: Stage, objects: BuiltObjects) -> list[SourceDefinition]:
    """Kustomize also knows an object by every name that it has had before."""
    there = (other for other in objects.of_kind(kind) if stage.step in other.chain)
    return [one for one in there if stage.name in (s.name for s in one.stages[: one.chain.index(stage.step) + 1])]


def _entry(where: SourceDefinition, stage: Stage, fields: Sequence[Field], is_alone: bool) -> tuple[str, Any]:
    """An entry in `replicas` goes by name alone, whatever the kind."""
    content = where.value.content
    kind, version = text_at(content, "kind"), text_at(content, "apiVersion")
    is_flux = stage.step.deployer and not stage.step.application  # which has patches, and nothing else
    if kind in SCALED and [keys for keys, _ in fields] == [REPLICAS] and is_alone and not is_flux:
        return "replicas", {"name": stage.name, "count": fields[0][1]}
    if where.is_generated and not stage.step.deployer and not any("\n" in str(value) for _, value in fields):
        literals = [f"{keys[-1]}={value}" for keys, value in fields]
        return "configMapGenerator", {"name": stage.name, "behavior": "merge", "literals": literals}
    patch: Any = {"apiVersion": version, "kind": kind, "metadata": {"name": stage.name}}
    if version not in BUILT_IN and any(isinstance(key, int) for keys, _ in fields for key in keys):
        patch = [{"op": "replace", "path": pointer(keys), "value": value} for keys, value in fields]
    else:
        for keys, value in fields:
            _merge_into(patch, content, keys, value)
    return "patches", {"target": {"kind": kind, "name": stage.name}, "patch": block(patch)}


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


def pointer(keys: Keys) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)


def shared(where: SourceDefinition, keys: Keys = ()) -> DeclinedError:
    spots = where.value.trail(keys)[-1].spots
    path = spots[-1].path if spots else where.path
    return DeclinedError(f"{path} is shared with others, and this environment has no file of its own to override it")
