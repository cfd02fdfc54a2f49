"""Expands each environment into its resources, and notes which of their fields each literal reaches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from core.artifacts.deployers.terraform.environments import Code, Environment
from core.artifacts.deployers.terraform.readers import Field, Readers
from core.artifacts.deployers.terraform.references import Reference, outputs_read, references_in
from core.artifacts.deployers.terraform.scope import (
    Bindings,
    Budget,
    InFile,
    Module,
    Scope,
    TooLargeError,
    Validation,
    each_of,
)
from core.artifacts.deployers.terraform.values import Place, Value, unknown
from core.artifacts.formats.hcl.syntax import Block, Expression, ListOf, Literal, Lookup, Name, Template
from core.model.trees import Keys

MOST_INSTANCES = 200
DEEPEST_MODULE = 8
REPEATING = ("count", "for_each")


class Pin(NamedTuple):
    """A call that takes a module of this repository at a tag, or at another branch."""

    caller: str
    revision: str


class Way(NamedTuple):
    """How one use of a module is reached from its root."""

    prefix: str
    """What the addresses of its resources start with."""
    callers: tuple[str, ...]
    folders: tuple[str, ...]
    pin: Pin | None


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
    references: Sequence[Reference] = ()
    """The places in its module that read it."""
    folders: tuple[str, ...] = ()
    """The modules on the way to it."""

    def ignores(self, keys: Keys) -> bool:
        return any(keys[: len(ignored)] == ignored for ignored in self.ignored)


@dataclass
class Expansion:
    """Every resource of a commit, in every environment."""

    code: Code
    resources: list[Resource] = field(default_factory=list)
    switched_off: list[Resource] = field(default_factory=list)
    """The resources whose `count` is 0, as they would be if it were 1."""
    readers: Readers = field(default_factory=Readers)
    unfollowed_callers: dict[str, str] = field(default_factory=dict)
    """By a module's folder, a file that is not worked out and may call it."""
    unfollowed_parts: dict[str, str] = field(default_factory=dict)
    """By a module's folder, a file of its own that is not worked out."""
    more_states: dict[Environment, str] = field(default_factory=dict)
    """The file which shows that an environment is applied several times."""
    pins: dict[tuple[Environment, str], Pin] = field(default_factory=dict)
    """The pinned call through which an environment takes the module in some folder."""
    validations: dict[Environment, list[Validation]] = field(default_factory=lambda: defaultdict(list))
    _references: dict[str, dict[str, list[Reference]]] = field(default_factory=dict)

    def run(self) -> "Expansion":
        for environment in self.code.environments():
            try:
                budget = Budget()
                inputs = self.code.inputs_of(environment, budget)
                scope = Scope(
                    self.code.repository.index, self.code.modules[environment.root], environment.root, inputs, budget
                )
                pin = Pin(environment.files[-1], environment.revision) if environment.revision else None
                self._expand(scope, environment, Way("", (), (environment.root,), pin))
            except (TooLargeError, RecursionError):
                self._give_up_on(environment.root, environment.own_file or environment.root)
        self.unfollowed_parts = dict(self.code.unfollowed_parts())
        for folder, culprit in self.code.unfollowed_callers():
            self._give_up_on(folder, culprit)
        return self

    def _give_up_on(self, folder: str, culprit: str) -> None:
        """Notes that some code which was not worked out may use a module, and every module that it calls."""
        if folder not in self.unfollowed_callers:
            self.unfollowed_callers[folder] = culprit
            for _, block in self.code.modules.get(folder, Module(folder)).of_type("module"):
                if (called := self.code.called_by(folder, block)) is not None:
                    self._give_up_on(called, culprit)

    @cached_property
    def _outputs_read_across_states(self) -> set[str]:
        return outputs_read(self.code.texts.values(), across_states=True)

    @cached_property
    def _outputs_read(self) -> set[str]:
        return outputs_read(self.code.texts.values(), across_states=False)

    def _note_module(self, scope: Scope, environment: Environment, pin: Pin | None) -> None:
        """Notes what one use of a module says of all its values."""
        module = scope.module
        if pin:
            self.pins[environment, module.folder] = pin
        if sign := self.code.sign_of_more_states(module):
            self.more_states[environment] = sign
        self.validations[environment] += scope.validations()
        if module.folder not in self._references:
            self._references[module.folder] = references_in(module, scope.index, self._outputs_read)

    def _expand(self, scope: Scope, environment: Environment, way: Way) -> None:
        self._note_module(scope, environment, way.pin)
        for found in scope.module.blocks:
            path, block = found
            if block.type == "output":
                # What a root module outputs is only shown, unless another state reads it.
                if not way.callers and self._outputs_read_across_states.isdisjoint(block.labels):
                    continue
            elif block.type not in ("resource", "data", "module", "provider"):
                continue
            own_name = ".".join(block.labels if block.type == "resource" else (block.type, *block.labels))
            name = way.prefix + own_name
            its_type = block.labels[0] if block.type == "resource" and block.labels else block.type
            called = self.code.called_by(scope.module.folder, block) if block.type == "module" else None
            paths = (*way.callers, path)
            references = self._references[scope.module.folder].get(own_name, ())
            instances = list(self._instances(scope, found, Field(environment, name, ())))
            if not instances and called is None and "count" in block.attributes:
                value = _arguments(scope, path, block, {})
                self.switched_off.append(Resource(its_type, name, environment, paths, value, _ignored(block)))
            for suffix, bindings in instances:
                value = _arguments(scope, path, block, bindings)
                if called is not None and len(way.callers) < DEEPEST_MODULE:
                    inner = Scope(scope.index, self.code.modules[called], scope.root, value.content, scope.budget)
                    revision = self.code.pinned_revision(block)
                    pin = way.pin or (Pin(path, revision) if revision else None)
                    self._expand(inner, environment, Way(f"{name}{suffix}.", paths, (*way.folders, called), pin))
                    continue
                resource = Resource(
                    its_type, name + suffix, environment, paths, value, _ignored(block), references, way.folders
                )
                self._note_readers(resource, value, (), scope.budget)
                if block.type in ("resource", "module"):  # the other blocks matter only as readers
                    self.resources.append(resource)

    def _instances(self, scope: Scope, found: InFile, whole: Field) -> Iterator[tuple[str, Bindings]]:
        """Yields the end of each instance's address, with what `each` or `count` is there."""
        path, block = found
        word = next((word for word in REPEATING if word in block.attributes), None)
        if word is None:
            yield "", {}
            return
        repeats = scope.value(block.attributes[word].expression, path, {})
        self.readers.add(whole._replace(keys=(word,)), repeats.uses if repeats.entries else repeats.literals)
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
        reader = Field(resource.environment, resource.address, keys)
        self.readers.add(reader, value.uses)
        if value.place:
            self.readers.add(reader, frozenset([value.place]))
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
