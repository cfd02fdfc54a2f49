"""Sets an object's fields from one environment's overlay, for when the file that has them is shared with others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from core.actions.changes import DeclinedError
from core.artifacts.definition import SourceDefinition, Stage
from core.artifacts.deployers.kustomize.build import SCALED_KINDS
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.deployers.kustomize.patches import MERGED_BY_NAME
from core.artifacts.formats.format import END, FieldValue
from core.artifacts.formats.yaml.emit import block
from core.artifacts.mentions import Unproved
from core.artifacts.steps import DeployerStep, Step
from core.model.reasons import Wording
from core.model.trees import Keys, dig, text_at

REPLICAS = ("spec", "replicas")
KUSTOMIZATION_OVERRIDES = ("patches", "replicas", "configMapGenerator")


class OverlayDecline(Wording):
    SHARED = "{path} is shared with others, and this environment has no file of its own to override it"
    LINKED = "{path} is also used through the link {link}, which an edit would reach too"
    NOT_IN_GIT = "the value that wins is set by {place}, and in no file that gpuwaste can edit"
    NAMESAKES = "a patch in {path} would reach {objects} objects named {name}"


def overlay_entry(where: SourceDefinition, fields: Sequence[FieldValue]) -> tuple[str, FieldValue]:
    """Returns the overlay's file, and the entry to add to it so that some fields are set for this environment alone."""
    stage = _own_overlay(where, fields)
    key, entry = _entry(where, stage, fields)
    return stage.step.path, ((*stage.step.keys, key, END), entry)


def shared_error(where: SourceDefinition, keys: Keys = ()) -> DeclinedError:
    """Returns the error for a field that can only be set in a file which other environments get too."""
    spots = where.value.trail(keys)[-1].spots
    if spots and (reason := spots[-1].why_not_own):
        error = DeclinedError(reason.kind, **reason.facts)
        return error.advising(spots[-1].instead) if spots[-1].instead else error
    path = spots[-1].path if spots else where.path
    if path not in where.repository.index.texts:
        return DeclinedError(OverlayDecline.NOT_IN_GIT, place=path)
    if link := where.repository.index.links.leading_to(path):
        return DeclinedError(OverlayDecline.LINKED, path=path, link=link)
    if where.stages and (user := where.repository.deployer(Kustomize).graph.unfollowed_user(path, where.chain)):
        return DeclinedError(Unproved.MAY_USE, user=user, path=path)
    return DeclinedError(OverlayDecline.SHARED, path=path)


def _own_overlay(where: SourceDefinition, fields: Sequence[FieldValue]) -> Stage:
    """Returns the first step of this environment's own that comes after whatever sets the fields now."""
    depths = [spot.depth for keys, _ in fields for spot in where.value.trail(keys)[-1].spots]
    later_stages = where.stages[max(depths, default=0) :]
    stage = next((stage for stage in later_stages if stage.own and _override_keys(stage.step)), None)
    if stage is None:
        first_keys, _ = fields[0]
        raise shared_error(where, first_keys)
    namesakes = _count_namesakes(where, text_at(where.value.content, "kind"), stage)
    if namesakes > 1:
        raise DeclinedError(OverlayDecline.NAMESAKES, path=stage.step.path, objects=namesakes, name=stage.name)
    return stage


def _override_keys(step: Step) -> tuple[str, ...]:
    return step.override_keys if isinstance(step, DeployerStep) else KUSTOMIZATION_OVERRIDES


def _count_namesakes(where: SourceDefinition, kind: str, stage: Stage) -> int:
    """Counts the objects of a kind that a stage knows by its object's name. It also knows each by its earlier names."""
    namesakes = 0
    for other in where.repository.ever_named(kind, stage.name):
        if stage.step in other.chain:
            so_far = other.stages[: other.chain.index(stage.step) + 1]
            if any(earlier.name == stage.name for earlier in so_far):
                namesakes += 1
    return namesakes


def _entry(where: SourceDefinition, stage: Stage, fields: Sequence[FieldValue]) -> tuple[str, Any]:
    """Returns the kustomization's list to add to, and the entry: the plainest kind that can set these fields."""
    content = where.value.content
    kind = text_at(content, "kind")
    available = _override_keys(stage.step)

    if "replicas" in available and kind in SCALED_KINDS and [keys for keys, _ in fields] == [REPLICAS]:
        # An entry in `replicas` goes by name alone, whatever the kind.
        other_kinds = [other for other in SCALED_KINDS if other != kind]
        if not any(_count_namesakes(where, other, stage) for other in other_kinds):
            _, replicas = fields[0]
            return "replicas", {"name": stage.name, "count": replicas}

    are_single_lines = not any("\n" in str(value) for _, value in fields)
    if "configMapGenerator" in available and where.is_generated and are_single_lines:
        literals = [f"{keys[-1]}={value}" for keys, value in fields]
        return "configMapGenerator", {"name": stage.name, "behavior": "merge", "literals": literals}

    return "patches", {
        "target": {"kind": kind, "name": stage.name},
        "patch": block(_patch(content, stage.name, fields)),
    }


def _patch(content: Any, name: str, fields: Sequence[FieldValue]) -> Any:
    """Returns a strategic merge patch, or a JSON patch where merging would replace a whole list."""
    api_version = text_at(content, "apiVersion")
    goes_into_a_list = any(isinstance(key, int) for keys, _ in fields for key in keys)
    if goes_into_a_list and api_version not in MERGED_BY_NAME:
        return [{"op": "replace", "path": _json_pointer(keys), "value": value} for keys, value in fields]
    patch = {"apiVersion": api_version, "kind": text_at(content, "kind"), "metadata": {"name": name}}
    for keys, value in fields:
        _merge_into(patch, content, keys, value)
    return patch


def _merge_into(patch: Any, content: Any, keys: Keys, value: Any) -> None:
    """Adds one field to a strategic merge patch, in which a list's item goes by its name in `content`."""
    for key, following in pairwise(keys):
        content = dig(content, key)
        if isinstance(key, int):
            if not patch:
                patch.append({"name": text_at(content, "name")})
            patch = patch[0]
        else:
            patch = patch.setdefault(key, [] if isinstance(following, int) else {})
    patch[keys[-1]] = value


def _json_pointer(keys: Keys) -> str:
    return "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)
