"""Snooze and Keep: their buttons, the menu and form with the other choices, and how one reads once it is made."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from bot.blocks import kit
from bot.blocks.kit import Block
from core.model.remedies.decisions import HOLD_DAYS, PAST_TENSE, Hold
from core.model.remedies.proposals import Proposal
from core.model.words import dollars

# Each is the kind and its days, as a choice carries them.
LENGTHS = {
    "snooze:1": "Snooze 1 day",
    "snooze:7": "Snooze 7 days",
    "snooze:30": "Snooze 30 days",
    "keep:90": "Keep 90 days",
    "keep:365": "Keep a year",
}
FORM = "form:0"
MOST_OPTIONS = 100
MOST_REASON = 300


def buttons(value: str) -> list[Block]:
    return [kit.button(f"{kind.capitalize()} {days} days", kind, value) for kind, days in HOLD_DAYS.items()]


def other_choices(proposal: Proposal, value: str) -> Block:
    form = "Choose workloads, or give a reason…" if proposal.findings[1:] else "Give a reason…"
    usual = {f"{kind}:{days}" for kind, days in HOLD_DAYS.items()}
    choices = {choice: label for choice, label in LENGTHS.items() if choice not in usual} | {FORM: form}
    return kit.menu([kit.option(label, f"{choice}:{value}") for choice, label in choices.items()])


def for_one(workload_id: str) -> Block:
    return kit.menu([kit.option(label, f"{choice}:workload:{workload_id}") for choice, label in LENGTHS.items()])


def form(proposal: Proposal, context: dict[str, str]) -> Block:
    """`context` comes back with the answers."""
    lengths = [kit.option(label, choice) for choice, label in LENGTHS.items()]
    workloads = [kit.option(f"{kit.clip(f.label, 62)} · {dollars(f.weekly_cost_usd)}", f.id) for f in proposal.findings]
    which = {"type": "multi_static_select", "options": workloads[:MOST_OPTIONS], "placeholder": kit.plain("All")}
    hint = "Leave it empty for all of them." + " Show all, on the card, has the rest." * (len(workloads) > MOST_OPTIONS)
    blocks = [
        kit.rich(kit.line(kit.words(proposal.advice.title, "bold"))),
        _input("length", "For how long", {"type": "static_select", "options": lengths, "initial_option": lengths[1]}),
        *([_input("workloads", "Which workloads", which, hint)] if workloads[1:] else []),
        _input(
            "reason", "Why", {"type": "plain_text_input", "max_length": MOST_REASON}, "The card and the trail show it."
        ),
    ]
    titles = {"title": kit.plain("Snooze or keep"), "submit": kit.plain("Save"), "close": kit.plain("Cancel")}
    return {"type": "modal", "callback_id": "hold", "private_metadata": json.dumps(context), "blocks": blocks} | titles


def _input(name: str, label: str, element: Block, hint: str | None = None) -> Block:
    """One with a hint is optional."""
    block = {"type": "input", "block_id": name, "label": kit.plain(label), "element": element | {"action_id": name}}
    return block | ({"hint": kit.plain(hint), "optional": True} if hint else {})


def answers(view: dict[str, Any]) -> dict[str, Any]:
    """What was filled in on the form, as a click's fields."""
    values = {name: inputs[name] for name, inputs in view["state"]["values"].items()}
    kind, days = values["length"]["selected_option"]["value"].split(":")
    chosen = [option["value"] for option in values.get("workloads", {}).get("selected_options") or ()]
    return {"button": kind, "days": days, "workloads": chosen, "reason": (values["reason"].get("value") or "").strip()}


def decided(holds: Sequence[Hold], most: int, undoable_by: str | None = None) -> Iterator[Block]:
    """A line for each click, the latest first."""
    by_decision: dict[str, list[Hold]] = defaultdict(list)
    for hold in sorted(holds, key=lambda hold: (-hold.at.timestamp(), hold.subject.key)):
        by_decision[hold.decision].append(hold)
    for decision, (hold, *others) in list(by_decision.items())[:most]:
        what = kit.code(hold.subject.label) + (f" and {len(others)} more" if others else "")
        why = f" Reason: {kit.code(hold.reason, MOST_REASON)}" if hold.reason else ""
        text = f"<@{hold.by}> {PAST_TENSE[hold.kind]} {what} on {kit.day(hold.at)}, until {kit.day(hold.until)}.{why}"
        undo = kit.button("Undo", "undo", decision) if undoable_by in (None, hold.by) else None
        yield kit.section(kit.mrkdwn(text), undo)
