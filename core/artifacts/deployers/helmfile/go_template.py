"""Works out the little of Go's templates that helmfiles use to name their releases and values files.

It knows variables, conditions and a few functions on text. Whatever else it meets becomes `UNKNOWN`.
"""

import re
from collections.abc import Mapping, Sequence

UNKNOWN = "${unknown}"
ACTION = re.compile(r"\{\{-?\s*((?:`[^`]*`|.)*?)\s*-?\}\}", re.DOTALL)
TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|`[^`]*`|[()|]|[^\s()|]+""")
ASSIGNMENT = re.compile(r"(\$\w+)\s*:?=\s*(.*)", re.DOTALL)
UNKNOWN_LINE = re.compile(rf"^[ \t]*{re.escape(UNKNOWN)}[ \t]*$", re.MULTILINE)


def render(text: str, known: Mapping[str, str]) -> str:
    """Returns a template's text. `known` has values such as ".Environment.Name".

    Where a condition is unknown, both branches are kept.
    """
    variables = dict(known)
    output = []
    # For each open block: whether its present branch is written, and whether an earlier one surely was.
    blocks: list[tuple[bool, bool]] = []
    for position, part in enumerate(ACTION.split(text)):
        word, _, rest = part.partition(" ")
        is_written = all(written for written, _ in blocks)
        if position % 2 == 0:
            output.append(part if is_written else "")
        elif word in ("if", "with", "range", "define"):
            condition = _evaluate(rest, variables) if word == "if" else UNKNOWN
            blocks.append((bool(condition) and word != "define", condition not in ("", UNKNOWN)))
        elif word == "else" and blocks:
            _, is_settled = blocks.pop()
            condition = _evaluate(rest.removeprefix("if "), variables) if rest else "true"
            blocks.append((bool(condition) and not is_settled, is_settled or condition not in ("", UNKNOWN)))
        elif word == "end":
            blocks = blocks[:-1]
        elif is_written and (assignment := ASSIGNMENT.fullmatch(part)):
            variables[assignment[1]] = _evaluate(assignment[2], variables)
        elif is_written and not part.startswith("/*"):
            output.append(_evaluate(part, variables))
    return UNKNOWN_LINE.sub("", "".join(output))


def _evaluate(expression: str, variables: Mapping[str, str]) -> str:
    tokens = TOKEN.findall(expression[:1000])
    return _pipeline(tokens[::-1], variables)


def _pipeline(tokens: list[str], variables: Mapping[str, str]) -> str:
    """Takes tokens off the end of a reversed list, up to a closing bracket, and returns their value."""
    piped: list[str] = []
    function = ""
    arguments: list[str] = []
    while tokens and (token := tokens.pop()) != ")":
        if token == "|":
            piped = [_call(function, [*arguments, *piped])]
            function = ""
            arguments = []
        elif token == "(":
            arguments.append(_pipeline(tokens, variables))
        elif token[0] in '"`':
            arguments.append(token[1:-1])
        elif token[0] in ".$" or function or arguments:
            arguments.append(variables.get(token, UNKNOWN))
        else:
            function = token
    return _call(function, [*arguments, *piped])


def _call(function: str, arguments: Sequence[str]) -> str:
    if UNKNOWN in arguments:
        return UNKNOWN
    match function, arguments:
        case "", [value]:
            return value
        case "env", [_]:
            return ""  # a variable of the shell that runs helmfile is taken to be unset
        case "default", [fallback, value]:
            return value or fallback
        case "eq", [first, *others]:
            return _truth(first in others)
        case "ne", [first, second]:
            return _truth(first != second)
        case "not", [value]:
            return _truth(not value)
        case "and", _:
            return _truth(all(arguments))
        case "or", _:
            return next(filter(None, arguments), "")
        case "quote", [value]:
            return f'"{value}"'
        case "printf", [layout, *values]:
            for value in values:
                layout = layout.replace("%s", value, 1)
            return layout[:1000]
    return UNKNOWN


def _truth(holds: bool) -> str:
    return "true" if holds else ""
