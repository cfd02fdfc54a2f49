"""Block Kit's limits on modals, Home tabs and their inputs."""

from sandbox.loopback import Json
from sandbox.slack.limits import BLOCKS, ID_LIMIT, PLAIN, block_problems, option, text_object
from sandbox.slack.shapes import Check, Problems, choice, each, listed, nested, one_of, optional, values_of

TYPED_TEXT_LIMIT = 3000


def view_problems(view: object, types: tuple[str, ...] = ("modal", "home")) -> list[str]:
    """Returns every reason why Slack would refuse this view, each with its place."""
    if not isinstance(view, dict):
        return ["view: must be an object"]
    found = list(choice(view.get("type"), "view.type", types))
    for key, most in (("private_metadata", 3000), ("callback_id", ID_LIMIT)):
        if view.get(key) != "":
            found += optional(view, key, "view", most)
    kinds = BLOCKS | {"input": _input}
    if view.get("type") == "modal":
        found += _frame(view, "view")
        del kinds["data_visualization"]
    return found + block_problems(view.get("blocks"), kinds, most=100)


def _plain(owner: Json, key: str, at: str, most: int, required: bool = False) -> Problems:
    if required or key in owner:
        yield from nested(owner.get(key), f"{at}.{key}", text_object(most, PLAIN))


def _frame(modal: Json, at: str) -> Problems:
    """Yields the problems of a modal's title, and of its submit and close buttons."""
    yield from _plain(modal, "title", at, 24, required=True)
    yield from _plain(modal, "submit", at, 24)
    yield from _plain(modal, "close", at, 24)
    if "submit" not in modal and "input" in values_of(modal.get("blocks"), "type"):
        yield f"{at}.submit: needed in a modal with inputs"


def _input(block: Json, at: str) -> Problems:
    yield from _plain(block, "label", at, 2000, required=True)
    yield from _plain(block, "hint", at, 2000)
    if not isinstance(block.get("optional", False), bool):
        yield f"{at}.optional: must be true or false"
    yield from nested(block.get("element"), f"{at}.element", _element)


def _element(element: Json, at: str) -> Problems:
    yield from one_of(_ELEMENTS)(element, at)
    yield from optional(element, "action_id", at, ID_LIMIT)
    yield from _plain(element, "placeholder", at, 150)


def _select(initial: str, foreign: str) -> Check:
    """Returns a check for a select menu that has its initial choice under `initial`, and must not have `foreign`."""

    def check(select: Json, at: str) -> Problems:
        yield from each(select.get("options"), f"{at}.options", option, most=100)
        if foreign in select:
            yield f"{at}.{foreign}: not allowed in {select['type']}"
        if initial in select:
            chosen = [select[initial]] if initial == "initial_option" else listed(select[initial])
            if not chosen or any(item not in listed(select.get("options")) for item in chosen):
                yield f"{at}.{initial}: must be among the options"

    return check


def _text_input(field: Json, at: str) -> Problems:
    if field.get("max_length", 1) not in range(1, TYPED_TEXT_LIMIT + 1):
        yield f"{at}.max_length: must be from 1 to {TYPED_TEXT_LIMIT}"
    if field.get("initial_value") != "":
        yield from optional(field, "initial_value", at, TYPED_TEXT_LIMIT)


_ELEMENTS: dict[str, Check] = {
    "static_select": _select("initial_option", foreign="initial_options"),
    "multi_static_select": _select("initial_options", foreign="initial_option"),
    "plain_text_input": _text_input,
}
