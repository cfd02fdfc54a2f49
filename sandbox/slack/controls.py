"""What a person can press, choose and fill in on a message or a view, found by its label."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sandbox.loopback import Json
from sandbox.slack.view_limits import TYPED_TEXT_LIMIT

Entry = str | Sequence[str]
Entries = Mapping[str, Entry]


class InputError(ValueError):
    """What was entered in a modal cannot be submitted."""


def buttons(message: Json) -> Iterator[Json]:
    """Yields a message's buttons in reading order, each with the id of its block."""
    return (element for element in _elements(message) if element.get("type") == "button")


def choices(message: Json) -> Iterator[Json]:
    """Yields each option of a message's overflow menus in reading order, as the action that choosing it sends."""
    for menu in _elements(message):
        if menu.get("type") == "overflow":
            for option in menu["options"]:
                yield {key: menu[key] for key in ("type", "action_id", "block_id")} | {"selected_option": option}


def labelled(controls: Iterable[Json], start: str, nth: int = 0) -> Json:
    """Returns the nth control, counting from 0, whose label begins with `start`.

    Raises LookupError if there is none.
    """
    controls = list(controls)
    matching = [control for control in controls if _label(control).startswith(start)]
    if nth >= len(matching):
        raise LookupError(f"There is no match {nth} for {start!r} among {[_label(each) for each in controls]}.")
    return matching[nth]


def filled_in(view: Json, entries: Entries) -> Json:
    """Returns the view's `state.values` after these entries.

    Raises InputError where Slack would not let the view be submitted.
    """
    inputs = [_with_id(block, n) for n, block in enumerate(view["blocks"]) if block["type"] == "input"]
    entered = {_best(inputs, label)["block_id"]: entry for label, entry in entries.items()}
    values = {}
    for block in inputs:
        action_id = block["element"].get("action_id", "unnamed")
        values[block["block_id"]] = {action_id: _state(block, entered.get(block["block_id"]))}
    return values


def _state(block: Json, entry: Entry | None) -> Json:
    """Returns the state of one input after an entry. With no entry, the input keeps its initial value."""
    element = block["element"]
    value: object
    if element["type"] == "plain_text_input":
        text = element.get("initial_value", "") if entry is None else entry
        if len(text) > element.get("max_length", TYPED_TEXT_LIMIT):
            raise InputError(f"{_label(block)!r} is too long.")
        key = "value"
        value = text or None
    elif element["type"] == "static_select":
        picked = _best(element["options"], str(entry)) if entry else None
        key = "selected_option"
        value = element.get("initial_option") if entry is None else picked
    else:
        labels = [entry] if isinstance(entry, str) else entry or []
        several = [_best(element["options"], label) for label in labels]
        key = "selected_options"
        value = element.get("initial_options", []) if entry is None else several
    if not value and not block.get("optional"):
        raise InputError(f"{_label(block)!r} is required.")
    return {"type": element["type"], key: value}


def _best(controls: list[Json], start: str) -> Json:
    """Returns the control whose whole label is `start`, or else the first whose label begins with it.

    A whole label wins, or "team" could never be picked after "team-a".
    """
    for control in controls:
        if _label(control) == start:
            return control
    return labelled(controls, start)


def _label(control: Json) -> str:
    return str((control.get("label") or control.get("selected_option", control)["text"])["text"])


def _elements(message: Json) -> Iterator[Json]:
    for position, block in enumerate(message.get("blocks", [])):
        for element in [*block.get("elements", []), block.get("accessory") or {}]:
            yield {"action_id": "unnamed", **element, "block_id": _with_id(block, position)["block_id"]}


def _with_id(block: Json, position: int) -> Json:
    return {"block_id": f"b{position}", **block}  # Slack makes up the ids that the sender left out
