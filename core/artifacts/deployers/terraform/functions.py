"""The functions and operators with which Terraform code commonly passes a pool's settings on. Others give unknowns."""

import operator
import re
from collections.abc import Sequence

from core.artifacts.deployers.terraform.values import ABSENT, Place, Value, computed, united, unknown

UNCHANGED = (
    "tomap",
    "tolist",
    "tonumber",
    "tostring",
    "tobool",
    "nonsensitive",
    "sensitive",
    "yamlencode",
    "jsonencode",
)
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max}
COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
WHOLE_NUMBER = re.compile(r"-?\d{1,9}")
LONGEST_TEXT = 1000


def call(function: str, arguments: Sequence[Value]) -> Value:
    if function == "try":
        return next((argument for argument in arguments if argument is not ABSENT), ABSENT)
    if function == "?":
        return _chosen(*arguments)
    if function == "can" and arguments and (arguments[0] is ABSENT or not arguments[0].is_unknown):
        return computed(arguments[0] is not ABSENT, ())
    if ABSENT in arguments:
        return ABSENT
    return _passed_on(function, arguments) or _worked_out(function, arguments) or unknown(arguments)


def _chosen(condition: Value, if_true: Value, if_false: Value) -> Value:
    if condition.content not in ("true", "false"):
        return _either(if_true, if_false).also_using(condition.literals)
    return (if_true if condition.content == "true" else if_false).also_using(condition.literals)


def _either(one: Value, other: Value) -> Value:
    """Returns what is known of a value that is one of two. An empty branch only switches the other off."""
    if one.place and one.place == other.place:
        return one.also_using(other.uses)
    if other.content in ([], {}) and one.entries:
        return one
    if one.content in ([], {}) and other.entries:
        return other
    if isinstance(one.content, dict) and isinstance(other.content, dict):
        content = {
            key: _either(one.content.get(key, ABSENT), other.content.get(key, ABSENT))
            for key in one.content | other.content
        }
        return Value(content, None, one.uses | other.uses)
    return unknown([one, other])


def _passed_on(function: str, arguments: Sequence[Value]) -> Value | None:
    """Returns the result of a function that only picks or gathers values, which so stay editable."""
    shapes = united(argument.uses for argument in arguments)
    match function, arguments:
        case "heredoc", [text, *filled_in]:
            return text.also_using(unknown(filled_in).uses)
        case _, [only] if function in UNCHANGED:
            return only
        case "lookup", [mapping, key, *default] if isinstance(mapping.content, dict) and not key.is_unknown:
            found = mapping.child(key.content)
            return (default[0] if found is ABSENT and default else found).also_using(key.literals)
        case "coalesce", _:
            return next((argument for argument in arguments if argument.content not in (None, "")), None)
        case "merge", _ if not any(argument.is_unknown for argument in arguments):
            return _merged(arguments, shapes)
        case "concat", _:
            lists = [
                [argument] if argument.is_unknown else [child for _, child in argument.entries]
                for argument in arguments
            ]
            return Value([item for items in lists for item in items], None, shapes)
        case "contains", [Value(content=list()) as items, wanted] if not any(
            one.is_unknown for one in [wanted, *items.content]
        ):
            return computed(any(item.content == wanted.content for item in items.content), arguments)
        case "alltrue", [Value(content=list()) as items] if not any(one.is_unknown for one in items.content):
            return computed(all(item.content == "true" for item in items.content), arguments)
        case "flatten", [Value(content=list()) as nested]:
            return Value(_flattened(nested), None, shapes)
        case "values", [Value(content=dict()) as mapping]:
            return Value([child for _, child in sorted(mapping.content.items())], None, shapes)
        case "keys", [Value(content=dict()) as mapping]:
            return Value([Value(key) for key in sorted(mapping.content)], None, shapes)
        case "length", [Value(content=dict() | list()) as collection]:
            return Value(str(len(collection.content)), None, shapes)
        case "toset", [Value(content=list()) as items] if all(isinstance(one.content, str) for one in items.content):
            return Value({item.content: item for item in items.content}, None, items.literals)
        case "==" | "!=", [left, right] if None in (left.content, right.content) and not (
            left.is_unknown or right.is_unknown
        ):
            # Whether something is null does not depend on which number it is.
            return Value(str((left.content == right.content) == (function == "==")).lower(), None, shapes)
    return None


def _merged(maps: Sequence[Value], shapes: frozenset[Place]) -> Value:
    """Merges some maps. What is added to the last one wins, so its place stands for the result."""
    content = {key: child for one in maps for key, child in one.entries}
    shapes |= {one.place for one in maps[:-1] if one.place}
    if not maps or not isinstance(maps[-1].content, dict):
        return Value(content, None, shapes)
    earlier = tuple(child for key, child in content.items() if key not in maps[-1].content)
    return Value(content, maps[-1].place, shapes, earlier)


def _flattened(value: Value) -> list[Value]:
    return (
        [item for child in value.content for item in _flattened(child)] if isinstance(value.content, list) else [value]
    )


def _worked_out(function: str, arguments: Sequence[Value]) -> Value | None:
    """Returns the result of a function of known scalars."""
    texts = [argument.content for argument in arguments if isinstance(argument.content, str)]
    if len(texts) != len(arguments):
        return None
    if function == "format" and texts:
        layout = texts[0]
        for text in texts[1:]:
            layout = re.sub("%[sdv]", text.replace("\\", ""), layout, count=1)
        return computed(layout[:LONGEST_TEXT], arguments)
    if any(argument.is_unknown for argument in arguments):
        return None
    numbers = [int(text) for text in texts if WHOLE_NUMBER.fullmatch(text)]
    match function, texts:
        case "==" | "!=", [left, right]:
            return computed((left == right) == (function == "=="), arguments)
        case "&&" | "||", _:
            return computed((all if function == "&&" else any)(text == "true" for text in texts), arguments)
        case "!", [only]:
            return computed(only != "true", arguments)
        case "lower", [only]:
            return computed(only.lower(), arguments)
        case "replace", [whole, old, new] if old and not old.startswith("/"):
            return computed(whole[:LONGEST_TEXT].replace(old, new[:LONGEST_TEXT])[:LONGEST_TEXT], arguments)
        case _, [_, _] if function in COMPARISONS and len(numbers) == 2:
            return computed(COMPARISONS[function](*numbers), arguments)
        case _, [_, _] if function in ARITHMETIC and len(numbers) == 2:
            return computed(str(ARITHMETIC[function](*numbers)), arguments)  # type: ignore[operator]
    return None
