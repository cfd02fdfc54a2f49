"""Block Kit's limits, which slack_sdk checks only in part: a card that passes here is one Slack should take.

It covers the blocks that the demo page can draw, and refuses every other type.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sandbox.loopback import Json

Problems = Iterator[str]
Check = Callable[[Json, str], Problems]

ID_LIMIT = 255
PLAIN = ("plain_text",)
ANY_TEXT = ("plain_text", "mrkdwn")


def problems(blocks: object) -> list[str]:
    """Every reason why Slack would refuse a message of these blocks, each with its place."""
    found = list(_each(blocks, "blocks", _one_of(_BLOCKS), least=0, most=50))
    if not isinstance(blocks, list):
        return found
    for position, block in enumerate(blocks):
        if isinstance(block, dict):
            found += _optional(block, "block_id", f"blocks[{position}]", ID_LIMIT)
    found += _repeats(_values(blocks, "block_id"), "blocks", "block_id")
    if _values(blocks, "type").count("data_visualization") > 2:
        found.append("blocks: more than 2 data_visualization blocks")
    return found


def _string(value: object, at: str, most: float = math.inf) -> Problems:
    if not isinstance(value, str):
        yield f"{at}: must be a string"
    elif not value:
        yield f"{at}: must not be empty"
    elif len(value) > most:
        yield f"{at}: {len(value)} characters, over the limit of {most}"


def _optional(owner: Json, key: str, at: str, most: float = math.inf) -> Problems:
    if key in owner:
        yield from _string(owner[key], f"{at}.{key}", most)


def _choice(value: object, at: str, allowed: Iterable[str]) -> Problems:
    if value not in tuple(allowed):
        yield f"{at}: {value!r} is not one of {', '.join(allowed)}"


def _object(value: object, at: str, check: Check) -> Problems:
    if isinstance(value, dict):
        yield from check(value, at)
    else:
        yield f"{at}: must be an object"


def _count(items: object, at: str, least: int, most: float) -> Problems:
    if not isinstance(items, list):
        yield f"{at}: must be a list"
    elif len(items) < least:
        yield f"{at}: must not be empty"
    elif len(items) > most:
        yield f"{at}: {len(items)} items, over the limit of {most}"


def _each(items: object, at: str, check: Check, least: int = 1, most: float = math.inf) -> Problems:
    yield from _count(items, at, least, most)
    for position, item in enumerate(_listed(items)):
        yield from _object(item, f"{at}[{position}]", check)


def _one_of(checks: Mapping[str, Check]) -> Check:
    def check(item: Json, at: str) -> Problems:
        yield from _choice(item.get("type"), f"{at}.type", checks)
        if chosen := checks.get(str(item.get("type"))):
            yield from chosen(item, at)

    return check


def _listed(items: object) -> list[Any]:
    return items if isinstance(items, list) else []


def _values(items: object, key: str) -> list[str]:
    return [str(item[key]) for item in _listed(items) if isinstance(item, dict) and key in item]


def _repeats(values: Iterable[str], at: str, what: str) -> Problems:
    return (f"{at}: {what} {value!r} is repeated" for value, count in Counter(values).items() if count > 1)


def _text(most: int, types: tuple[str, ...]) -> Check:
    def check(text: Json, at: str) -> Problems:
        yield from _choice(text.get("type"), f"{at}.type", types)
        yield from _string(text.get("text"), f"{at}.text", most)
        foreign = "verbatim" if text.get("type") == "plain_text" else "emoji"
        if foreign in text:
            yield f"{at}.{foreign}: not allowed in {text.get('type')}"

    return check


def _button(button: Json, at: str) -> Problems:
    yield from _object(button.get("text"), f"{at}.text", _text(75, PLAIN))
    for key, most in (("action_id", ID_LIMIT), ("value", 2000), ("url", 3000), ("accessibility_label", 75)):
        yield from _optional(button, key, at, most)
    yield from _choice(button.get("style", "primary"), f"{at}.style", ("primary", "danger"))
    if "confirm" in button:
        yield from _object(button["confirm"], f"{at}.confirm", _confirm)


def _confirm(dialog: Json, at: str) -> Problems:
    yield from _object(dialog.get("title"), f"{at}.title", _text(100, PLAIN))
    yield from _object(dialog.get("text"), f"{at}.text", _text(300, ANY_TEXT))
    for key in ("confirm", "deny"):
        yield from _object(dialog.get(key), f"{at}.{key}", _text(30, PLAIN))


def _header(block: Json, at: str) -> Problems:
    return _object(block.get("text"), f"{at}.text", _text(150, PLAIN))


def _section(block: Json, at: str) -> Problems:
    if "text" in block or "fields" not in block:
        yield from _object(block.get("text"), f"{at}.text", _text(3000, ANY_TEXT))
    if "fields" in block:
        yield from _each(block["fields"], f"{at}.fields", _text(2000, ANY_TEXT), most=10)
    if "accessory" in block:
        yield from _object(block["accessory"], f"{at}.accessory", _one_of({"button": _button}))


def _context(block: Json, at: str) -> Problems:
    return _each(block.get("elements"), f"{at}.elements", _text(3000, ANY_TEXT), most=10)


def _actions(block: Json, at: str) -> Problems:
    yield from _each(block.get("elements"), f"{at}.elements", _one_of({"button": _button}), most=25)
    yield from _repeats(_values(block.get("elements"), "action_id"), at, "action_id")


def _inline(required: str) -> Check:
    def check(element: Json, at: str) -> Problems:
        yield from _string(element.get(required), f"{at}.{required}")
        if required != "text":
            yield from _optional(element, "text", at)
        yield from _object(element.get("style", {}), f"{at}.style", _style)

    return check


def _style(style: Json, at: str) -> Problems:
    for name, value in style.items():
        yield from _choice(name, at, ("bold", "italic", "strike", "code"))
        if not isinstance(value, bool):
            yield f"{at}.{name}: must be true or false"


def _rich_run(run: Json, at: str) -> Problems:
    inline = {"text": _inline("text"), "link": _inline("url"), "user": _inline("user_id")}
    return _each(run.get("elements"), f"{at}.elements", _one_of(inline))


def _rich_list(items: Json, at: str) -> Problems:
    yield from _choice(items.get("style"), f"{at}.style", ("bullet", "ordered"))
    yield from _each(items.get("elements"), f"{at}.elements", _one_of({"rich_text_section": _rich_run}))


def _rich_text(block: Json, at: str) -> Problems:
    parts: dict[str, Check] = {
        "rich_text_section": _rich_run,
        "rich_text_preformatted": _rich_run,
        "rich_text_list": _rich_list,
    }
    return _each(block.get("elements"), f"{at}.elements", _one_of(parts))


def _data_visualization(block: Json, at: str) -> Problems:
    yield from _string(block.get("title"), f"{at}.title", 50)
    charts = dict.fromkeys(("bar", "line", "area"), _chart)
    yield from _object(block.get("chart"), f"{at}.chart", _one_of(charts))


def _chart(chart: Json, at: str) -> Problems:
    axis, series = chart.get("axis_config"), chart.get("series")
    malformed = [
        *_object(axis, f"{at}.axis_config", _axis),
        *_each(series, f"{at}.series", _series, most=12),
        *_repeats(_values(series, "name"), f"{at}.series", "name"),
    ]
    yield from malformed or _uncovered_categories(chart, at)


def _uncovered_categories(chart: Json, at: str) -> Problems:
    for position, series in enumerate(chart["series"]):
        if sorted(_values(series["data"], "label")) != sorted(chart["axis_config"]["categories"]):
            yield f"{at}.series[{position}].data: must have exactly one point for each category"


def _axis(axis: Json, at: str) -> Problems:
    yield from _count(axis.get("categories"), f"{at}.categories", 1, 20)
    categories = _listed(axis.get("categories"))
    for position, category in enumerate(categories):
        yield from _string(category, f"{at}.categories[{position}]", 20)
    yield from _repeats(map(str, categories), f"{at}.categories", "category")
    for key in ("x_label", "y_label"):
        yield from _optional(axis, key, at, 50)


def _series(series: Json, at: str) -> Problems:
    yield from _string(series.get("name"), f"{at}.name", 20)
    yield from _each(series.get("data"), f"{at}.data", _point, most=20)


def _point(point: Json, at: str) -> Problems:
    yield from _string(point.get("label"), f"{at}.label", 20)
    value = point.get("value")
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        yield f"{at}.value: must be a finite number"


_BLOCKS: dict[str, Check] = {
    "actions": _actions,
    "context": _context,
    "data_visualization": _data_visualization,
    "divider": lambda block, at: iter(()),
    "header": _header,
    "rich_text": _rich_text,
    "section": _section,
}
