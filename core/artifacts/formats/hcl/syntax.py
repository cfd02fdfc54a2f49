"""The parts of a Terraform file. Each part that could be edited knows its keys, and where in the file it is."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from core.model.trees import Keys


class Span(NamedTuple):
    """Where a part is written."""

    keys: Keys
    """The way to it from the top of its file, which an edit elsewhere in the file does not change."""
    line: int
    start: int
    end: int
    """Both ends count bytes."""


@dataclass(frozen=True, slots=True)
class Literal:
    """A number, a boolean, null, a string with nothing to fill in, or a heredoc as it is written."""

    text: str | None
    span: Span
    is_heredoc: bool = False


@dataclass(frozen=True, slots=True)
class Template:
    parts: tuple["str | Expression", ...]


@dataclass(frozen=True, slots=True)
class ListOf:
    items: tuple["Expression", ...]


@dataclass(frozen=True, slots=True)
class MapOf:
    entries: tuple[tuple["Expression", "Expression"], ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Name:
    name: str


@dataclass(frozen=True, slots=True)
class Lookup:
    """An attribute or an item of something: `a.b` or `a[b]`."""

    base: "Expression"
    key: "Expression"


@dataclass(frozen=True, slots=True)
class Call:
    """A function or an operator with its arguments. The conditional is the operator "?"."""

    function: str
    arguments: tuple["Expression", ...]
    spreads_last: bool = False


@dataclass(frozen=True, slots=True)
class Loop:
    """A `for` expression. With a `key` it makes a map, and otherwise a list."""

    names: tuple[str, ...]
    collection: "Expression"
    key: "Expression | None"
    value: "Expression"
    condition: "Expression | None"


Expression = Literal | Template | ListOf | MapOf | Name | Lookup | Call | Loop


class Attribute(NamedTuple):
    expression: Expression
    span: Span


@dataclass(frozen=True, slots=True)
class Block:
    """A block, or a whole file, which has no type."""

    type: str
    labels: tuple[str, ...]
    span: Span
    attributes: dict[str, Attribute] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)

    def of_type(self, block_type: str) -> Iterator["Block"]:
        return (block for block in self.blocks if block.type == block_type)

    def expression(self, name: str) -> Expression | None:
        return self.attributes[name].expression if name in self.attributes else None


class HclFile(NamedTuple):
    top: Block
    parts: dict[Keys, Literal | MapOf | Block]
    """All that can be replaced or added to, by its keys."""
    expressions: dict[Keys, Span]
    """Where each other expression is, such as a variable, in whose place a literal can be put."""


def constant(text: str) -> Template:
    """Returns some text as an expression that is written nowhere, and so cannot be edited."""
    return Template((text,))
