"""Turns tree-sitter's tree of a Terraform file into the parts in `syntax.py`."""

import textwrap
from collections import Counter
from collections.abc import Iterator

import tree_sitter_hcl
from tree_sitter import Language, Node, Parser

from core.artifacts.formats.format import UnreadableError
from core.artifacts.formats.hcl.syntax import (
    Attribute,
    Block,
    Call,
    Expression,
    HclFile,
    ListOf,
    Literal,
    Lookup,
    Loop,
    MapOf,
    Name,
    Span,
    Template,
    constant,
)
from core.model.trees import Keys

HCL = Language(tree_sitter_hcl.language())
# From the loosest to the tightest.
OPERATORS = (("||",), ("&&",), ("==", "!="), ("<", "<=", ">", ">="), ("+", "-"), ("*", "/", "%"))
OPERATIONS = ("operation", "binary_operation", "unary_operation")
WRAPPERS = ("collection_value", "for_expr", "literal_value", "template_expr")
# The function of whatever is read, but not worked out.
NOT_FOLLOWED = "not followed"


def parse(text: str) -> HclFile:
    source = text.encode()
    root = Parser(HCL).parse(source).root_node
    if root.has_error:
        raise UnreadableError(f"it is not valid HCL, on line {_first_error(root).start_point[0] + 1}")
    reader = _Reader(source)
    try:
        return HclFile(reader.block(root, "", (), (0,)), reader.parts, reader.expressions)
    except RecursionError:
        raise UnreadableError("it is nested too deeply") from None


def _first_error(node: Node) -> Node:
    while not node.is_error and (broken := [child for child in node.children if child.has_error]):
        node = broken[0]
    return node


def _children(node: Node, *types: str) -> list[Node]:
    return [child for child in node.children if child.type in types]


def _span(node: Node, keys: Keys) -> Span:
    return Span(keys, node.start_point[0] + 1, node.start_byte, node.end_byte)


def _terms(node: Node) -> Iterator[Node]:
    """Yields the operands and operators of an expression in a row, since the grammar may nest them wrongly."""
    for child in node.children:
        if child.type in OPERATIONS:
            yield from _terms(child)
        elif child.type not in ("comment", "(", ")"):
            yield child


class _Reader:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self.parts: dict[Keys, Literal | MapOf | Block] = {}
        self.expressions: dict[Keys, Span] = {}

    def block(self, node: Node, block_type: str, labels: tuple[str, ...], keys: Keys) -> Block:
        block = Block(block_type, labels, _span(node, keys))
        self.parts[keys] = block
        seen: Counter[str] = Counter()
        for child in [child for body in _children(node, "body") for child in body.children]:
            words = [self._text(word).strip('"') for word in _children(child, "identifier", "string_lit")]
            if child.type == "attribute":
                own_keys = (*keys, words[0])
                expression = self._expression(_children(child, "expression")[0], own_keys)
                block.attributes[words[0]] = Attribute(expression, _span(child, own_keys))
            elif child.type == "block":
                heading = " ".join(words)
                seen[heading] += 1
                block.blocks.append(
                    self.block(child, words[0], tuple(words[1:]), (*keys, f"{heading} #{seen[heading]}"))
                )
        return block

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode()

    def _each(self, node: Node, keys: Keys) -> tuple[Expression, ...]:
        """Reads the expressions directly under a node."""
        children = _children(node, "expression")
        return tuple(self._expression(child, (*keys, position)) for position, child in enumerate(children))

    def _expression(self, node: Node, keys: Keys) -> Expression:
        expression = self._operation(list(_terms(node)), keys)
        if keys not in self.parts:
            self.expressions[keys] = _span(node, keys)
        return expression

    def _operation(self, terms: list[Node], keys: Keys) -> Expression:
        """Splits a row of terms at its loosest operator. One that follows another is a sign, and binds tightly."""
        for operators in OPERATORS:
            for at in range(len(terms) - 1, 0, -1):
                if terms[at].type in operators and terms[at - 1].is_named:
                    sides = (self._operation(terms[:at], (*keys, 0)), self._operation(terms[at + 1 :], (*keys, 1)))
                    return Call(terms[at].type, sides)
        if not terms[0].is_named:
            return Call(terms[0].type, (self._operation(terms[1:], (*keys, 0)),))
        expression = self._term(terms[0], keys if len(terms) == 1 else (*keys, "base"))
        for position, suffix in enumerate(terms[1:]):
            indexes = [one for child in suffix.children for one in self._each(child, (*keys, "index", position))]
            if suffix.type == "splat":
                expression = Call(NOT_FOLLOWED, (expression,))
            else:
                expression = Lookup(expression, indexes[0] if indexes else constant(self._text(suffix).strip(". \n")))
        return expression

    def _term(self, node: Node, keys: Keys) -> Expression:
        while node.type in WRAPPERS:
            node = node.children[0]
        match node.type:
            case "expression":
                return self._expression(node, keys)
            case "variable_expr":
                return Name(self._text(node))
            case "numeric_lit" | "bool_lit":
                return self._literal(self._text(node), _span(node, keys))
            case "null_lit":
                return self._literal(None, _span(node, keys))
            case "string_lit":
                return self._literal(self._text(node)[1:-1].replace("\\\\", "\\"), _span(node, keys))
            case "heredoc_template":
                return self._heredoc(node, keys)
            case "quoted_template":
                return self._template(node, keys)
            case "tuple":
                return ListOf(self._each(node, keys))
            case "object":
                return self._map(node, keys)
            case "conditional":
                return Call("?", self._each(node, keys))
            case "function_call":
                arguments = _children(node, "function_arguments") or [node]
                function = self._text(node).partition("(")[0].strip()
                return Call(function, self._each(arguments[0], keys), bool(_children(arguments[0], "ellipsis")))
            case "for_tuple_expr" | "for_object_expr":
                return self._loop(node, keys)
        return Call(NOT_FOLLOWED, tuple(self._all_under(node, keys)))

    def _literal(self, text: str | None, span: Span, is_heredoc: bool = False) -> Literal:
        literal = Literal(text, span, is_heredoc)
        self.parts[span.keys] = literal
        return literal

    def _heredoc(self, node: Node, keys: Keys) -> Expression:
        """Reads the lines between a heredoc's markers. What they fill in stays as written, and counts as used."""
        start = self._source.index(b"\n", node.start_byte) + 1
        end = max(start, self._source.rindex(b"\n", node.start_byte, node.end_byte) + 1)
        span = Span(keys, node.start_point[0] + 1, start, end)
        literal = self._literal(textwrap.dedent(self._source[start:end].decode()), span, is_heredoc=True)
        return Call("heredoc", (literal, *self._all_under(node, keys)))

    def _template(self, node: Node, keys: Keys) -> Template:
        parts: list[str | Expression] = []
        at = node.start_byte + 1
        for position, child in enumerate(_children(node, "template_interpolation", "template_directive")):
            parts.append(self._source[at : child.start_byte].decode())
            inner = tuple(self._all_under(child, (*keys, position)))
            is_plain = child.type == "template_interpolation" and len(inner) == 1
            parts.append(inner[0] if is_plain else Call(NOT_FOLLOWED, inner))
            at = child.end_byte
        parts.append(self._source[at : node.end_byte - 1].decode())
        return Template(tuple(part for part in parts if part))

    def _map(self, node: Node, keys: Keys) -> MapOf:
        entries = []
        for position, element in enumerate(_children(node, "object_elem")):
            key_node, value_node = _children(element, "expression")
            written = self._text(key_node)
            key = self._expression(key_node, (*keys, "key", position))
            is_a_bare_word = isinstance(key, Name) and not written.startswith("(")
            value = self._expression(value_node, (*keys, written.strip('"')))
            entries.append((constant(written) if is_a_bare_word else key, value))
        self.parts[keys] = mapping = MapOf(tuple(entries), _span(node, keys))
        return mapping

    def _loop(self, node: Node, keys: Keys) -> Expression:
        if _children(node, "ellipsis"):  # it groups its results
            return Call(NOT_FOLLOWED, tuple(self._all_under(node, keys)))
        intro = _children(node, "for_intro")[0]
        *key, value = self._each(node, keys)
        conditions = [one for child in _children(node, "for_cond") for one in self._each(child, (*keys, "if"))]
        return Loop(
            names=tuple(map(self._text, _children(intro, "identifier"))),
            collection=self._each(intro, (*keys, "in"))[0],
            key=key[0] if key else None,
            value=value,
            condition=conditions[0] if conditions else None,
        )

    def _all_under(self, node: Node, keys: Keys) -> Iterator[Expression]:
        """Yields the outermost expressions anywhere under a node."""
        for position, child in enumerate(node.children):
            if child.type == "expression":
                yield self._expression(child, (*keys, "part", position))
            else:
                yield from self._all_under(child, (*keys, "part", position))
