"""Block Kit's limits, which slack_sdk checks only in part: a card that passes here is one Slack should take.

It covers the blocks that the demo page can draw, and refuses every other type.
"""

import math
from collections.abc import Mapping

from sandbox.loopback import Json
from sandbox.slack.shapes import (
    Check,
    Problems,
    choice,
    count,
    each,
    listed,
    nested,
    one_of,
    optional,
    repeats,
    string,
    values_of,
)

ID_LIMIT = 255
PLAIN = ("plain_text",)
ANY_TEXT = ("plain_text", "mrkdwn")


def problems(blocks: object) -> list[str]:
    """Returns every reason why Slack would refuse a message of these blocks, each with its place."""
    return block_problems(blocks, BLOCKS, most=50)


def block_problems(blocks: object, kinds: Mapping[str, Check], most: int) -> list[str]:
    """Returns the problems of a list that may hold up to `most` blocks, of the types in `kinds`."""
    found = list(each(blocks, "blocks", one_of(kinds), least=0, most=most))
    if not isinstance(blocks, list):
        return found
    for position, block in enumerate(blocks):
        if isinstance(block, dict):
            found += optional(block, "block_id", f"blocks[{position}]", ID_LIMIT)
    found += repeats(values_of(blocks, "block_id"), "blocks", "block_id")
    if values_of(blocks, "type").count("data_visualization") > 2:
        found.append("blocks: more than 2 data_visualization blocks")
    return found


def text_object(most: int, types: tuple[str, ...]) -> Check:
    """Returns a check for a text object of one of these types, with up to `most` characters."""

    def check(text: Json, at: str) -> Problems:
        yield from choice(text.get("type"), f"{at}.type", types)
        yield from string(text.get("text"), f"{at}.text", most)
        foreign = "verbatim" if text.get("type") == "plain_text" else "emoji"
        if foreign in text:
            yield f"{at}.{foreign}: not allowed in {text.get('type')}"

    return check


def _button(button: Json, at: str) -> Problems:
    yield from nested(button.get("text"), f"{at}.text", text_object(75, PLAIN))
    for key, most in (("action_id", ID_LIMIT), ("value", 2000), ("url", 3000), ("accessibility_label", 75)):
        yield from optional(button, key, at, most)
    yield from choice(button.get("style", "primary"), f"{at}.style", ("primary", "danger"))
    if "confirm" in button:
        yield from nested(button["confirm"], f"{at}.confirm", _confirm)


def option(item: Json, at: str) -> Problems:
    """Yields the problems of one option of a menu."""
    yield from nested(item.get("text"), f"{at}.text", text_object(75, PLAIN))
    yield from string(item.get("value"), f"{at}.value", 150)
    yield from optional(item, "url", at, 3000)


def _overflow(menu: Json, at: str) -> Problems:
    yield from each(menu.get("options"), f"{at}.options", option, most=5)
    yield from optional(menu, "action_id", at, ID_LIMIT)
    if "confirm" in menu:
        yield from nested(menu["confirm"], f"{at}.confirm", _confirm)


def _confirm(dialog: Json, at: str) -> Problems:
    yield from nested(dialog.get("title"), f"{at}.title", text_object(100, PLAIN))
    yield from nested(dialog.get("text"), f"{at}.text", text_object(300, ANY_TEXT))
    for key in ("confirm", "deny"):
        yield from nested(dialog.get(key), f"{at}.{key}", text_object(30, PLAIN))


def _header(block: Json, at: str) -> Problems:
    return nested(block.get("text"), f"{at}.text", text_object(150, PLAIN))


def _section(block: Json, at: str) -> Problems:
    if "text" in block or "fields" not in block:
        yield from nested(block.get("text"), f"{at}.text", text_object(3000, ANY_TEXT))
    if "fields" in block:
        yield from each(block["fields"], f"{at}.fields", text_object(2000, ANY_TEXT), most=10)
    if "accessory" in block:
        yield from nested(block["accessory"], f"{at}.accessory", one_of(_CONTROLS))


def _context(block: Json, at: str) -> Problems:
    return each(block.get("elements"), f"{at}.elements", text_object(3000, ANY_TEXT), most=10)


def _actions(block: Json, at: str) -> Problems:
    yield from each(block.get("elements"), f"{at}.elements", one_of(_CONTROLS), most=25)
    yield from repeats(values_of(block.get("elements"), "action_id"), at, "action_id")


def _inline(required: str) -> Check:
    """Returns a check for an inline element of rich text, which must have the field named by `required`."""

    def check(element: Json, at: str) -> Problems:
        yield from string(element.get(required), f"{at}.{required}")
        if required != "text":
            yield from optional(element, "text", at)
        yield from nested(element.get("style", {}), f"{at}.style", _style)

    return check


def _style(style: Json, at: str) -> Problems:
    for name, value in style.items():
        yield from choice(name, at, ("bold", "italic", "strike", "code"))
        if not isinstance(value, bool):
            yield f"{at}.{name}: must be true or false"


def _rich_run(run: Json, at: str) -> Problems:
    inline = {"text": _inline("text"), "link": _inline("url"), "user": _inline("user_id")}
    return each(run.get("elements"), f"{at}.elements", one_of(inline))


def _rich_list(items: Json, at: str) -> Problems:
    yield from choice(items.get("style"), f"{at}.style", ("bullet", "ordered"))
    yield from each(items.get("elements"), f"{at}.elements", one_of({"rich_text_section": _rich_run}))


def _rich_text(block: Json, at: str) -> Problems:
    parts: dict[str, Check] = {
        "rich_text_section": _rich_run,
        "rich_text_preformatted": _rich_run,
        "rich_text_list": _rich_list,
    }
    return each(block.get("elements"), f"{at}.elements", one_of(parts))


def _data_visualization(block: Json, at: str) -> Problems:
    yield from string(block.get("title"), f"{at}.title", 50)
    charts = dict.fromkeys(("bar", "line", "area"), _chart)
    yield from nested(block.get("chart"), f"{at}.chart", one_of(charts))


def _chart(chart: Json, at: str) -> Problems:
    axis = chart.get("axis_config")
    series = chart.get("series")
    malformed = [
        *nested(axis, f"{at}.axis_config", _axis),
        *each(series, f"{at}.series", _series, most=12),
        *repeats(values_of(series, "name"), f"{at}.series", "name"),
    ]
    yield from malformed or _uncovered_categories(chart, at)


def _uncovered_categories(chart: Json, at: str) -> Problems:
    for position, series in enumerate(chart["series"]):
        if sorted(values_of(series["data"], "label")) != sorted(chart["axis_config"]["categories"]):
            yield f"{at}.series[{position}].data: must have exactly one point for each category"


def _axis(axis: Json, at: str) -> Problems:
    yield from count(axis.get("categories"), f"{at}.categories", 1, 20)
    categories = listed(axis.get("categories"))
    for position, category in enumerate(categories):
        yield from string(category, f"{at}.categories[{position}]", 20)
    yield from repeats(map(str, categories), f"{at}.categories", "category")
    for key in ("x_label", "y_label"):
        yield from optional(axis, key, at, 50)


def _series(series: Json, at: str) -> Problems:
    yield from string(series.get("name"), f"{at}.name", 20)
    yield from each(series.get("data"), f"{at}.data", _point, most=20)


def _point(point: Json, at: str) -> Problems:
    yield from string(point.get("label"), f"{at}.label", 20)
    value = point.get("value")
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        yield f"{at}.value: must be a finite number"


_CONTROLS: dict[str, Check] = {"button": _button, "overflow": _overflow}
BLOCKS: dict[str, Check] = {
    "actions": _actions,
    "context": _context,
    "data_visualization": _data_visualization,
    "divider": lambda block, at: iter(()),
    "header": _header,
    "rich_text": _rich_text,
    "section": _section,
}
