"""Works out the expressions of one use of one Terraform module, from its inputs, defaults and locals."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from core.artifacts.deployers.terraform.functions import call
from core.artifacts.deployers.terraform.values import ABSENT, UNKNOWN, Place, Value, computed, unknown
from core.artifacts.formats.hcl.syntax import (
    Block,
    Call,
    Expression,
    ListOf,
    Literal,
    Lookup,
    Loop,
    MapOf,
    Name,
    Template,
)
from core.artifacts.index import Index
from core.artifacts.paths import within

Bindings = Mapping[str, Value]
"""The names that a loop, `for_each` or `count` has given a value."""

# A few lines of loops or locals can expand without bound.
MOST_STEPS = 500_000
LONGEST_TEXT = 10_000
ROOT = "/repository"
# These modules give their cluster the name that they are given, and output it.
CLUSTER_MODULE = re.compile(r"eks/aws$|terraform-aws-eks(\.git)?(\?|$)|kubernetes-engine/google|Azure/aks/azurerm")
CLUSTER_OUTPUTS = ("name", "cluster_name", "cluster_id", "aks_name", "aks_id")


class TooLargeError(Exception):
    """Some code takes too many steps to work out."""


@dataclass
class Budget:
    steps: int = MOST_STEPS

    def spend(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise TooLargeError


class InFile(NamedTuple):
    path: str
    block: Block


@dataclass
class Module:
    """The top-level blocks of all Terraform files in one folder."""

    folder: str
    blocks: list[InFile] = field(default_factory=list)

    def of_type(self, block_type: str) -> list[InFile]:
        return [one for one in self.blocks if one.block.type == block_type]

    @cached_property
    def named(self) -> dict[tuple[str, str], InFile]:
        """Its variables, locals, resources, data and modules, by the two words with which an expression names each."""
        named: dict[tuple[str, str], InFile] = {}
        for one in self.blocks:
            block = one.block
            if block.type == "locals":
                named |= {("local", name): one for name in block.attributes}
            elif block.type == "variable" and block.labels:
                named["var", block.labels[0]] = one
            elif block.type == "resource" and len(block.labels) == 2:
                named[block.labels[0], block.labels[1]] = one
            elif block.type == "module" and block.labels:
                named["module", block.labels[0]] = one
            elif block.type == "data" and len(block.labels) == 2:
                named[f"data.{block.labels[0]}", block.labels[1]] = one
        return named


@dataclass
class Scope:
    index: Index
    module: Module
    root: str
    """The folder that Terraform is run in."""
    inputs: Mapping[str, Value]
    budget: Budget
    _known: dict[tuple[str, str], Value] = field(default_factory=dict)

    def value(self, expression: Expression, path: str, bindings: Bindings) -> Value:
        """Works out an expression that is written in the file `path`."""
        self.budget.spend()

        def of(part: Expression) -> Value:
            return self.value(part, path, bindings)

        match expression:
            case Literal(text, span):
                return Value(text, Place(path, span.keys, span.line))
            case Template(parts):
                return _joined([Value(part) if isinstance(part, str) else of(part) for part in parts])
            case ListOf(items):
                return Value([of(item) for item in items])
            case MapOf(entries, span):
                keys = [of(key) for key, _ in entries]
                content = {str(key.content): of(value) for key, (_, value) in zip(keys, entries, strict=True)}
                computed_keys = unknown(
                    key for key in keys if not key.place or key.place.keys[: len(span.keys)] != span.keys
                )
                return Value(content, Place(path, span.keys, span.line), computed_keys.uses)
            case Lookup(Lookup(Name("data"), Template((str(data_type),))), Template((str(name),))):
                return self._named(f"data.{data_type}", name)
            case Lookup(Name(first), Template((str(second),))) if first not in bindings:
                return self._named(first, second)
            case Lookup(base, key_expression):
                key = of(key_expression)
                return (
                    unknown([of(base), key])
                    if key.is_unknown
                    else of(base).child(str(key.content)).also_using(key.literals)
                )
            case Call("file" | "templatefile", (file, *variables)):
                return self._file(of(file)).also_using(unknown(map(of, variables)).uses)
            case Call(function, arguments, spreads_last):
                values = list(map(of, arguments))
                if spreads_last and isinstance(values[-1].content, list):
                    values[-1:] = [item.also_using(values[-1].uses) for item in values[-1].content]
                return call(function, values)
            case Loop():
                return self._loop(expression, path, bindings)
            case Name(name) if name in bindings:
                return bindings[name]
        return unknown()

    def validations(self) -> Iterator["Validation"]:
        """Yields each rule that the module has for one of its variables."""
        for path, block in self.module.of_type("variable"):
            for rule in block.of_type("validation"):
                if block.labels and (condition := rule.expression("condition")):
                    name = block.labels[0]
                    yield Validation(self, name, self._named("var", name), condition, path, rule.span.line)

    def _named(self, first: str, second: str) -> Value:
        """Returns what `first.second` stands for, such as a variable. Each is worked out once."""
        if first == "path":
            return Value(f"{ROOT}/{self.module.folder if second == 'module' else self.root}")
        if (first, second) not in self._known:
            self._known[first, second] = unknown()  # what a cycle gets
            if found := self.module.named.get((first, second)):
                self._known[first, second] = self._defined_by(found, second)
        return self._known[first, second]

    def _defined_by(self, found: InFile, name: str) -> Value:
        path, block = found
        if block.type == "locals":
            return self.value(block.attributes[name].expression, path, {})
        if block.type == "variable":
            default = block.expression("default")
            given = self.inputs.get(name) or (self.value(default, path, {}) if default else unknown())
            return self._with_defaults(given, block.expression("type"), path)
        if block.expression("for_each") or block.expression("count"):
            return unknown()
        # Of anything else, only its name is followed. That is how code names a pool's cluster, or a namespace.
        named = block.expression("cluster_name") if block.type == "module" else None
        named = named or next(block.of_type("metadata"), block).expression("name")
        its_name = self.value(named, path, {}) if named else unknown()
        if block.type == "module":
            source = block.expression("source")
            is_a_cluster = isinstance(source, Literal) and CLUSTER_MODULE.search(source.text or "")
            return Value(dict.fromkeys(CLUSTER_OUTPUTS, its_name), has_more=True) if is_a_cluster else unknown()
        metadata = Value([Value({"name": its_name}, has_more=True)])
        return Value({"name": its_name, "id": its_name, "metadata": metadata}, has_more=True)

    def _with_defaults(self, value: Value, constraint: Expression | None, path: str) -> Value:
        """Fills in what a variable's type says of its optional attributes."""
        self.budget.spend()
        match constraint, value.content:
            case Call("optional", (inner, *_)), _:
                return self._with_defaults(value, inner, path)
            case Call("list" | "set", (inner,)), list(items):
                return Value([self._with_defaults(item, inner, path) for item in items], value.place, value.uses)
            case Call("map", (inner,)), dict(items):
                content = {key: self._with_defaults(item, inner, path) for key, item in items.items()}
                return Value(content, value.place, value.uses)
            case Call("object", (MapOf(attributes, _),)), dict(given):
                content = dict(given)
                for key, inner in attributes:
                    name = str(self.value(key, path, {}).content)
                    if name not in content and isinstance(inner, Call) and inner.function == "optional":
                        has_default = len(inner.arguments) > 1
                        content[name] = self.value(inner.arguments[1], path, {}) if has_default else Value(None)
                    if name in content:
                        content[name] = self._with_defaults(content[name], inner, path)
                return Value(content, value.place, value.uses)
        return value

    def _file(self, name: Value) -> Value:
        """Returns a file's text. A template's variables stay in it as they are written."""
        path = within("", posixpath.join(ROOT, self.root, str(name.content)).removeprefix(f"{ROOT}/"))
        path = self.index.links.resolve(path)
        return Value(self.index.texts[path], Place(path, (), 1)) if path in self.index.texts else unknown([name])

    def _loop(self, loop: Loop, path: str, bindings: Bindings) -> Value:
        collection = self.value(loop.collection, path, bindings)
        choices = [Value(None, None, collection.uses)]
        results = []
        for key, item in each_of(collection):
            inner = {**bindings, loop.names[0]: key, loop.names[-1]: item}
            condition = self.value(loop.condition, path, inner) if loop.condition else Value("true")
            choices.append(condition)
            if condition.content != "false":
                new_key = self.value(loop.key, path, inner) if loop.key else Value(None)
                choices.append(new_key)
                results.append((str(new_key.content), self.value(loop.value, path, inner)))
        values = [value for _, value in results]
        if collection.is_unknown:
            return unknown([collection, *choices, *values])
        return computed(dict(results) if loop.key else values, choices)


class Validation(NamedTuple):
    """A rule that a variable's value must meet."""

    scope: Scope
    name: str
    given: Value
    condition: Expression
    path: str
    line: int

    def may_refuse_zero_at(self, place: Place) -> bool:
        """Whether the rule depends on a literal, and is not seen to hold if that is 0."""
        if place not in self.given.literals or place not in self._outcome(self.given).literals:
            return False
        return bool(self._outcome(self.given.with_zero_at(place)).content != "true")

    def _outcome(self, given: Value) -> Value:
        scope = self.scope
        trial = Scope(scope.index, scope.module, scope.root, {**scope.inputs, self.name: given}, Budget())
        try:
            return trial.value(self.condition, self.path, {})
        except TooLargeError:
            return unknown([given])


def each_of(collection: Value) -> Iterator[tuple[Value, Value]]:
    """Yields the keys and items of a collection. An unknown one has two, so that nothing in its loop seems unshared."""
    if collection.is_unknown:
        yield from [(unknown([collection]), unknown([collection]))] * 2
    for key, item in collection.entries:
        yield Value(str(key)), item


def _joined(parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    if ABSENT in parts:
        return ABSENT
    text = "".join(part.content if isinstance(part.content, str) else UNKNOWN for part in parts)
    return computed(text if len(text) <= LONGEST_TEXT else UNKNOWN, parts)
