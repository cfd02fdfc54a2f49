"""Draws Snooze and Keep: their buttons, the menu and the form with the other choices, and how one reads once it is
made.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bot.blocks import kit
from bot.blocks.kit import Block
from core.model.names import shown_name
from core.model.remedies.decisions import HOLD_DAYS, PAST_TENSE, Hold
from core.model.remedies.proposals import Proposal
from core.model.words import dollars

# The label of each choice. A choice is a kind of hold and its days, and comes back in the click.
LENGTHS = {
    "snooze:1": "Snooze 1 day",
    "snooze:7": "Snooze 7 days",
    "snooze:30": "Snooze 30 days",
    "keep:90": "Keep 90 days",
    "keep:365": "Keep a year",
}
# The choice that opens the form.
FORM = "form:0"
MOST_OPTIONS = 100
MOST_REASON_CHARS = 300


def buttons(value: str) -> list[Block]:
    """Returns the Snooze and Keep buttons, for their usual lengths."""
    return [kit.button(f"{kind.capitalize()} {days} days", kind, value) for kind, days in HOLD_DAYS.items()]


def other_choices(proposal: Proposal, value: str) -> Block:
    """Returns the menu beside the buttons, with the other lengths and the way to the form."""
    usual = {f"{kind}:{days}" for kind, days in HOLD_DAYS.items()}
    choices = {choice: label for choice, label in LENGTHS.items() if choice not in usual}
    choices[FORM] = "Choose workloads, or give a reason…" if len(proposal.findings) > 1 else "Give a reason…"
    return kit.menu([kit.option(label, f"{choice}:{value}") for choice, label in choices.items()])


def for_one(workload_id: str) -> Block:
    """Returns a menu that snoozes or keeps a single workload."""
    return kit.menu([kit.option(label, f"{choice}:workload:{workload_id}") for choice, label in LENGTHS.items()])


def form(proposal: Proposal, context: dict[str, str]) -> Block:
    """Returns the dialog that asks for how long, which workloads and why. `context` comes back with the answers."""
    lengths = [kit.option(label, choice) for choice, label in LENGTHS.items()]
    blocks = [
        kit.rich(kit.line(kit.words(proposal.advice.title, "bold"))),
        _input("length", "For how long", {"type": "static_select", "options": lengths, "initial_option": lengths[1]}),
    ]
    if len(proposal.findings) > 1:
        blocks.append(_workloads_input(proposal))
    reason = {"type": "plain_text_input", "max_length": MOST_REASON_CHARS}
    blocks.append(_input("reason", "Why", reason, "The card and the trail show it."))
    titles = {"title": kit.plain("Snooze or keep"), "submit": kit.plain("Save"), "close": kit.plain("Cancel")}
    return {"type": "modal", "callback_id": "hold", "private_metadata": json.dumps(context), "blocks": blocks} | titles


def _workloads_input(proposal: Proposal) -> Block:
    options = [
        kit.option(
            f"{kit.clip(shown_name(finding, finding.user), 62)} · {dollars(finding.weekly_cost_usd)}", finding.id
        )
        for finding in proposal.findings[:MOST_OPTIONS]
    ]
    hint = "Leave it empty for all of them."
    if len(proposal.findings) > MOST_OPTIONS:
        hint += " Show all, on the card, has the rest."
    select = {"type": "multi_static_select", "options": options, "placeholder": kit.plain("All")}
    return _input("workloads", "Which workloads", select, hint)


def _input(name: str, label: str, element: Block, hint: str | None = None) -> Block:
    """Returns one field of the form. A field with a hint is optional."""
    block = {"type": "input", "block_id": name, "label": kit.plain(label), "element": element | {"action_id": name}}
    return block | ({"hint": kit.plain(hint), "optional": True} if hint else {})


def answers(view: dict[str, Any]) -> dict[str, Any]:
    """Reads what was filled in on the form, as the fields of a click."""
    values = {name: inputs[name] for name, inputs in view["state"]["values"].items()}
    kind, days = values["length"]["selected_option"]["value"].split(":")
    chosen = [option["value"] for option in values.get("workloads", {}).get("selected_options") or ()]
    return {"button": kind, "days": days, "workloads": chosen, "reason": (values["reason"].get("value") or "").strip()}


def by_decision(holds: Iterable[Hold]) -> list[list[Hold]]:
    """Groups holds by the click that made them, the latest first."""
    groups: dict[str, list[Hold]] = defaultdict(list)
    for hold in sorted(holds, key=lambda hold: (-hold.at.timestamp(), hold.subject.key)):
        groups[hold.decision].append(hold)
    return list(groups.values())


def decided(holds: Sequence[Hold], most: int, *, with_undo: bool = True) -> Iterator[Block]:
    """Yields a line for each click that made these holds, the latest first.

    A click that held several workloads also gets a button that lists them.
    """
    for group in by_decision(holds)[:most]:
        decision = group[0].decision
        undo = kit.button("Undo", "undo", decision) if with_undo else None
        yield kit.section(kit.mrkdwn(sentence(group)), undo)
        if len(group) > 1:
            yield kit.buttons(kit.button(f"List these {len(group):,}", "holds_all", f"{decision}:0"))


def sentence(group: Sequence[Hold]) -> str:
    """Returns mrkdwn on who made some holds with one click, for how long and why."""
    hold, *others = group
    what = kit.code(hold.name)
    if others:
        what += f" and {len(others)} more"
    why = f" Reason: {kit.code(hold.reason, MOST_REASON_CHARS)}" if hold.reason else ""
    return f"<@{hold.by}> {PAST_TENSE[hold.kind]} {what} on {kit.day(hold.at)}, until {kit.day(hold.until)}.{why}"
