"""Turns an action's changes into new file contents: in a file of the environment's own, or else in its overlay."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from core.actions.changes import AddFile, AddItem, DeclinedError, ReplaceObject, SetField
from core.artifacts.definition import SourceDefinition, as_source
from core.artifacts.deployers.kustomize.deployer import Kustomize
from core.artifacts.deployers.kustomize.overlays import OverlayDecline, overlay_entry, shared_error
from core.artifacts.formats.format import END, FieldValue, FileFormat, as_loaded, is_computed
from core.artifacts.formats.yaml import YAML
from core.artifacts.formats.yaml.emit import Layout
from core.artifacts.layers import Spot
from core.artifacts.paths import beside
from core.artifacts.repository import Repository
from core.artifacts.steps import DeployerStep, Step
from core.model.reasons import Wording
from core.model.remedies.proposals import FileChange
from core.model.trees import Keys, dig, list_at


class WriteDecline(Wording):
    WOULD_BE_RENAMED = "{path} would rename the new objects, but not the references to them"
    SHARED_OR_PATCHED = "the autoscaler in {path} is shared or patched, so it cannot be made into a {kind}"
    FILE_EXISTS = "{path} exists already"
    FILE_MISSING = "{path} is missing, or cannot be read"
    COMPUTED = "in {path}, {name} comes from a variable or a template"
    UNREADABLE_MAY_USE = "{unreadable} cannot be read, since {problem}, and may give {path} to another environment"
    IN_FILE = "in {path}, {reason}"
    INHERITED_LIST = "it inherits its {name} from {path}, and a list of its own would replace those"
    UNFOLLOWED = "{path} may also set or copy {name}, in a way that gpuwaste cannot follow"


class Writer:
    """Collects the changes to one repository, and then works out the new text of each file."""

    def __init__(self, repository: Repository, edited: Mapping[str, str]) -> None:
        self._repository = repository
        self._index = repository.index
        self._edited = edited
        """The text of the files that have been edited since they were indexed."""
        self._new_files: dict[str, str] = {}
        self._fields: dict[str, list[FieldValue]] = defaultdict(list)
        self._formats: dict[str, FileFormat] = {}
        self._for_overlays: dict[int, tuple[SourceDefinition, list[FieldValue]]] = {}
        """The fields that have no place of their own, by object, so that each object gets one patch."""

    def set_field(self, change: SetField) -> None:
        where = as_source(change.where)
        keys = where.keys + change.keys
        if dig(where.value.content, *keys) == as_loaded(change.value):
            return
        if is_computed(dig(where.value.content, *keys)) and "\n" not in str(change.value):
            raise DeclinedError(WriteDecline.COMPUTED, path=where.path, name=keys[-1])
        _require_that_it_takes_effect(where, str(keys[-1]))
        if spot := where.value.own_spot(keys):
            self._set_at(spot, change.value)
        else:
            _, fields = self._for_overlays.setdefault(id(where.value), (where, []))
            fields.append((keys, change.value))

    def replace_object(self, change: ReplaceObject) -> None:
        """Rewrites an object that nothing else has a say in. A patch for the old kind would find no target."""
        where = as_source(change.where)
        if len(where.value.spots) > 1 or not where.value.spots[0].own:
            raise DeclinedError(WriteDecline.SHARED_OR_PATCHED, path=where.path, kind=change.kind)
        for key, value in {"apiVersion": change.api_version, "kind": change.kind, "spec": change.spec}.items():
            self.set_field(SetField(where, (key,), value))

    def add_item(self, change: AddItem) -> None:
        where = as_source(change.where)
        _require_unshared(where)
        spot = where.end_of_list(change.keys)
        if spot is None:
            raise _why_no_item(where, change.keys)
        self._set_at(spot, change.item)

    def add_file(self, change: AddFile) -> None:
        """Adds a file beside the environment's own kustomization and lists it there, or else beside
        a plain manifest.
        """
        where = as_source(change.where)
        _require_unshared(where)
        kustomization = _own_kustomization(where)
        later_steps = where.chain[where.chain.index(kustomization) :] if kustomization else where.chain
        for step in later_steps:
            if step.content.get("namePrefix") or step.content.get("nameSuffix"):
                raise DeclinedError(WriteDecline.WOULD_BE_RENAMED, path=step.path)

        path = beside(kustomization.path if kustomization else where.path, change.file_name)
        if path in self._index.texts or path in self._index.skipped:
            raise DeclinedError(WriteDecline.FILE_EXISTS, path=path)
        self._new_files[path] = _new_file_text(change, like=self._index.texts[where.path])
        if kustomization:
            self._fields[kustomization.path].append(((*kustomization.keys, "resources", END), posixpath.basename(path)))

    def files(self) -> list[FileChange]:
        """Returns every file that the changes add or edit."""
        for where, fields in self._for_overlays.values():
            path, entry = overlay_entry(where, fields)
            self._fields[path].append(entry)

        files = [FileChange(path=path, before=None, after=text) for path, text in self._new_files.items()]
        for path, fields in self._fields.items():
            self._require_no_hidden_user(path)
            before = self._edited.get(path) or self._index.texts[path]
            file_format = self._formats.get(path) or self._index.format_of(path)
            try:
                files.append(FileChange(path=path, before=before, after=file_format.with_fields(before, fields)))
            except DeclinedError as error:
                raise DeclinedError(WriteDecline.IN_FILE, path=path, reason=error.reason) from None
        return [file for file in files if file.after != file.before]  # an earlier proposal may have made the same edit

    def _require_no_hidden_user(self, path: str) -> None:
        """Declines if something that cannot be followed may use a file as well."""
        if link := self._index.links.leading_to(path):
            raise DeclinedError(OverlayDecline.LINKED, path=path, link=link)
        for unreadable in self._repository.deployer(Kustomize).kustomizations.may_use_anything:
            if self._index.format_of(path) is YAML:
                problem = self._index.skipped[unreadable]
                raise DeclinedError(WriteDecline.UNREADABLE_MAY_USE, unreadable=unreadable, problem=problem, path=path)

    def _set_at(self, spot: Spot, value: Any) -> None:
        if spot.path not in self._index.texts:
            raise DeclinedError(WriteDecline.FILE_MISSING, path=spot.path)
        if spot.file_format:
            self._formats[spot.path] = spot.file_format
        self._fields[spot.path].append(self._as_literal(spot, value) if spot.in_literals else (spot.keys, value))

    def _as_literal(self, spot: Spot, value: Any) -> FieldValue:
        """Returns the change to a list of "KEY=VALUE" items that sets one key, in its place or at the end."""
        *list_keys, name = spot.keys
        for position, literal in enumerate(list_at(self._index.load(spot.path), *list_keys)):
            if str(literal).startswith(f"{name}="):
                return (*list_keys, position), f"{name}={value}"
        return (*list_keys, END), f"{name}={value}"


def _require_unshared(where: SourceDefinition) -> None:
    if reason := where.shared_because:
        raise DeclinedError(reason.kind, **reason.facts)


def _require_that_it_takes_effect(where: SourceDefinition, field_name: str) -> None:
    """Declines if anything on a definition's way could undo, copy or overlook a change to a field."""
    _require_unshared(where)
    if unfollowed := where.unfollowed_about(field_name):
        raise DeclinedError(WriteDecline.UNFOLLOWED, path=unfollowed.path, name=field_name)
    if reason := where.why_overlooked(field_name):
        raise DeclinedError(reason.kind, **reason.facts)


def _why_no_item(where: SourceDefinition, keys: Keys) -> DeclinedError:
    """Returns the error for a list that cannot get one more item."""
    name = str(keys[-1])
    if unfollowed := where.unfollowed_about(name):
        return DeclinedError(WriteDecline.UNFOLLOWED, path=unfollowed.path, name=name)
    if where.has_own_place(*keys):
        return DeclinedError(WriteDecline.INHERITED_LIST, name=name, path=where.place_of(*keys))
    return shared_error(where, where.keys + keys)


def _own_kustomization(where: SourceDefinition) -> Step | None:
    """Returns the first kustomization that serves this environment alone, or None for a plain manifest that does."""
    stages = [stage for stage in where.stages if not isinstance(stage.step, DeployerStep)]
    for stage in stages:
        if stage.own:
            return stage.step
    if stages or not where.value.spots[0].own:
        raise shared_error(where)
    return None


def _new_file_text(change: AddFile, like: str) -> str:
    """Writes a new file with the indents and line endings of an existing one."""
    lines = [f"# {line}" for line in change.comment.split("\n")]
    for content in change.objects:
        lines += ["---", *Layout.of(like).lines(content)]
    newline = "\r\n" if "\r\n" in like else "\n"
    return "".join(line + newline for line in lines)
