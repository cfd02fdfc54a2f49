"""Expands each environment into its resources, and notes which of their fields each literal reaches."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from core.artifacts.deployers.terraform.environments import Code, Environment
from core.artifacts.deployers.terraform.scope import Bindings, Budget, InFile, Scope, TooLargeError, each_of
from core.artifacts.deployers.terraform.values import Place, Value, unknown
from core.artifacts.formats.hcl.syntax import Block, Expression, ListOf, Literal, Lookup, Name, Template
from core.artifacts.layers import Layered, Spot
from core.model.reasons import Reason, Wording
from core.model.trees import Keys

MOST_INSTANCES = 200
DEEPEST_MODULE = 8
REPEATING = ("count", "for_each")


class TerraformDecline(Wording):
    ALSO_SETS = "the value at {path}:{line} also decides {others:listing}, which must not change with it"
    NOT_A_LITERAL = "in {path}, {name} is worked out, or comes from a variable that no file sets"
    IGNORED = "{path} has Terraform ignore changes to {name}"
    UNREADABLE = "{unreadable} cannot be worked out, and may use the value at {path}:{line} too"


class Field(NamedTuple):
    """One field of one resource in one environment."""

    environment: Environment
    address: str
    keys: Keys


@dataclass(frozen=True)
class Resource:
    """One instance of a resource, or one call of a module that lies outside the repository."""

    type: str
    """Its resource type, or "module"."""
    address: str
    environment: Environment
    paths: tuple[str, ...]
    """The files on the way to it, from the root module's to its own."""
    value: Value
    """Its arguments. A nested block is a map, or a list of maps if there are several."""
    ignored: tuple[Keys, ...]

    def ignores(self, keys: Keys) -> bool:
        return any(keys[: len(ignored)] == ignored for ignored in self.ignored)


@dataclass
class Expansion:
    """Every resource of a commit, in every environment."""

    code: Code
    resources: list[Resource] = field(default_factory=list)
    _readers: dict[Place, set[Field]] = field(default_factory=lambda: defaultdict(set))
    _unreadable: dict[str, str] = field(default_factory=dict)

    def run(self) -> "Expansion":
        for environment in self.code.environments():
            try:
                budget = Budget()
                inputs = self.code.inputs_of(environment, budget)
                scope = Scope(
                    self.code.repository.index, self.code.modules[environment.root], environment.root, inputs, budget
                )
                self._expand(scope, environment, "", ())
            except (TooLargeError, RecursionError):
                self._give_up_on(environment.root, environment.own_file or environment.root)
        self._unreadable |= self.code.unreadable_by_folder()
        return self

    def layered(self, resource: Resource, value: Value | None = None, keys: Keys = ()) -> Layered:
        """Returns a resource's arguments, in which a literal is its own if it reaches that one field and no other."""
        value = value or resource.value
        spot = self._spot(resource, value, keys)
        if not value.entries:
            return Layered(value.content, (spot,))
        parts = {key: self.layered(resource, child, (*keys, key)) for key, child in value.entries}
        return Layered.joined(parts, (spot,), is_list=isinstance(value.content, list))

    def _spot(self, resource: Resource, value: Value, keys: Keys) -> Spot:
        place = value.place
        name = ".".join(map(str, keys))
        own_path = resource.paths[-1]
        if place is None:
            reason = Reason(TerraformDecline.NOT_A_LITERAL, path=own_path, name=name)
            return Spot(own_path, (), own=False, final=True, why_not_own=reason)
        others = {
            _in_words(one, resource)
            for one in self._readers[place] - {Field(resource.environment, resource.address, keys)}
        }
        why_not: Reason | None = None
        if resource.ignores(keys):
            why_not = Reason(TerraformDecline.IGNORED, path=own_path, name=name)
        elif others or place in value.uses:
            why_not = Reason(
                TerraformDecline.ALSO_SETS, path=place.path, line=place.line, others=sorted(others) or ["a condition"]
            )
        elif unreadable := self._unreadable.get(posixpath.dirname(place.path)):
            why_not = Reason(TerraformDecline.UNREADABLE, unreadable=unreadable, path=place.path, line=place.line)
        return Spot(place.path, place.keys, own=why_not is None, final=True, why_not_own=why_not)

    def _give_up_on(self, folder: str, culprit: str) -> None:
        """Notes that some code which was not worked out may use a module, and every module that it calls."""
        if folder not in self._unreadable:
            self._unreadable[folder] = culprit
            for _, block in self.code.modules[folder].of_type("module"):
                if (called := self.code.called_by(folder, block)) is not None:
                    self._give_up_on(called, culprit)

    def _expand(self, scope: Scope, environment: Environment, prefix: str, callers: tuple[str, ...]) -> None:
        for found in scope.module.blocks:
            path, block = found
            # What a root module outputs is only shown, while another module's outputs may be used.
            if block.type not in ("resource", "data", "module", "provider") and not (
                block.type == "output" and callers
            ):
                continue
            name = prefix + ".".join(block.labels if block.type == "resource" else (block.type, *block.labels))
            for suffix, bindings in self._instances(scope, found, Field(environment, name, ())):
                value = _arguments(scope, path, block, bindings)
                called = self.code.called_by(scope.module.folder, block) if block.type == "module" else None
                if called is not None and len(callers) < DEEPEST_MODULE:
                    inner = Scope(scope.index, self.code.modules[called], scope.root, value.content, scope.budget)
                    self._expand(inner, environment, f"{name}{suffix}.", (*callers, path))
                    continue
                its_type = block.labels[0] if block.type == "resource" and block.labels else block.type
                resource = Resource(its_type, name + suffix, environment, (*callers, path), value, _ignored(block))
                self._note_readers(resource, value, (), scope.budget)
                self.resources.append(resource)

    def _instances(self, scope: Scope, found: InFile, whole: Field) -> Iterator[tuple[str, Bindings]]:
        """Yields the end of each instance's address, with what `each` or `count` is there."""
        path, block = found
        word = next((word for word in REPEATING if word in block.attributes), None)
        if word is None:
            yield "", {}
            return
        repeats = scope.value(block.attributes[word].expression, path, {})
        for place in repeats.uses if repeats.entries else repeats.literals:
            self._readers[place].add(whole._replace(keys=(word,)))
        if word == "for_each":
            for position, (key, item) in enumerate(each_of(repeats)):
                yield f"[{position if key.is_unknown else key.content}]", {"each": Value({"key": key, "value": item})}
            return
        # A count that is not known is nearly always a switch.
        count = int(repeats.content) if str(repeats.content).isdecimal() else 1
        for position in range(min(count, MOST_INSTANCES)):
            yield (
                f"[{position}]",
                {"count": Value({"index": unknown() if repeats.is_unknown else Value(str(position))})},
            )

    def _note_readers(self, resource: Resource, value: Value, keys: Keys, budget: Budget) -> None:
        budget.spend()
        if resource.ignores(keys):
            return
        for place in [*value.uses, *([value.place] if value.place else [])]:
            self._readers[place].add(Field(resource.environment, resource.address, keys))
        for key, child in value.entries:
            self._note_readers(resource, child, (*keys, key), budget)


def _arguments(scope: Scope, path: str, block: Block, bindings: Bindings) -> Value:
    """Works out a block's attributes and nested blocks, its dynamic ones included."""
    content = {}
    for name, attribute in block.attributes.items():
        if name not in (*REPEATING, "depends_on", "providers"):
            content[name] = scope.value(attribute.expression, path, bindings)
    nested: dict[str, list[Value]] = defaultdict(list)
    uses: frozenset[Place] = frozenset()
    for child in block.blocks:
        repeats = child.expression("for_each")
        if child.type == "dynamic" and child.labels and repeats:
            collection = scope.value(repeats, path, bindings)
            uses |= collection.uses
            iterator = child.expression("iterator")
            name = iterator.name if isinstance(iterator, Name) else child.labels[0]
            for key, item in each_of(collection):
                inner = {**bindings, name: Value({"key": key, "value": item})}
                nested[child.labels[0]] += [_arguments(scope, path, body, inner) for body in child.of_type("content")]
        elif child.type != "lifecycle":
            nested[child.type].append(_arguments(scope, path, child, bindings))
    for name, blocks in nested.items():
        content[name] = blocks[0] if len(blocks) == 1 else Value(blocks)
    return Value(content, Place(path, block.span.keys, block.span.line), uses)


def _ignored(block: Block) -> tuple[Keys, ...]:
    """Returns the fields in a resource's `ignore_changes`. The word `all` stands for the whole of it."""
    ignored: list[Keys] = []
    for lifecycle in block.of_type("lifecycle"):
        match lifecycle.expression("ignore_changes"):
            case ListOf(items):
                ignored += filter(None, map(_keys_of, items))
            case Name("all"):
                ignored.append(())
    return tuple(ignored)


def _keys_of(reference: Expression) -> Keys:
    """Returns the names in a reference such as `scaling_config[0].desired_size`."""
    match reference:
        case Name(name) | Template((str(name),)) | Literal(str(name)) if not name.isdecimal():
            return (name,)
        case Lookup(base, key):
            return _keys_of(base) + _keys_of(key)
    return ()


def _in_words(reader: Field, seen_from: Resource) -> str:
    """Names a field as briefly as it can be told from those of one resource."""
    if reader.environment != seen_from.environment:
        return f"{reader.address} for {reader.environment.own_file or reader.environment.root or '.'}"
    name = ".".join(map(str, reader.keys))
    return name if reader.address == seen_from.address else f"{reader.address}.{name}"
