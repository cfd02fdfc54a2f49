"""Draws the direct message to the owner of an idle workload, which is usually a notebook."""

from datetime import datetime

from bot.blocks import kit
from bot.blocks.cards import evidence, holds
from bot.blocks.kit import Block, Message
from core.model.names import shown_name
from core.model.reasons import Reason, Wording
from core.model.remedies.decisions import HOLD_DAYS, Hold, HoldKind
from core.model.remedies.footnotes import pricing
from core.model.waste.findings import Finding
from core.model.words import count, duration, moment

KUBEFLOW = "Notebooks → Stop, in Kubeflow"
HOW_TO_STOP = {"Pod": "File → Hub Control Panel → Stop My Server", "Notebook": KUBEFLOW, "Workspace": KUBEFLOW}
NO_SHIELD = "An idle timeout can still stop the notebook, so save your work."
WHAT_IS_KEPT = "The files in your home folder are kept. What was only in memory is not."


class Outdated(Wording):
    """Why a message no longer says what it did."""

    RAN_OUT = "It was snoozed or kept until {until:moment}, and that has run out."
    WARNED = "A later message says when it will be stopped."
    SPARED = "It will not be stopped at the time that this message gave, nor without a new warning."
    GONE = "It has since stopped or restarted."


def notice(
    finding: Finding,
    hold: Hold | None = None,
    stop_url: str | None = None,
    shadow: bool = False,
    as_of: datetime | None = None,
    stop_at: datetime | None = None,
    help_url: str | None = None,
) -> Message:
    """Returns the message, with its buttons or else the hold that the owner chose.

    `as_of` is when the workload was last found idle, if it has not been since. The message is then in the past tense.
    With `stop_at` it is a warning that the hub will stop the notebook then.
    """
    quiet = duration(finding.evidence.hours or 0) + (" or more" if finding.evidence.is_open_ended else "")
    noun = "notebook" if finding.is_notebook else finding.object_kind
    name = shown_name(finding, finding.user)
    gpus = f"{count(finding.gpus, 'GPU')} ({finding.gpu_model})"
    if as_of:
        facts = f" held {gpus} and had done no GPU work for {quiet}, as of {moment(as_of)}."
    else:
        facts = f" holds {gpus} and has done no GPU work for {quiet}."
    blocks = [
        kit.small_print(f"Shadow mode: this would go to {finding.user}.") if shadow else None,
        kit.header("Are you done with this GPU?"),
        kit.rich(kit.line(kit.words(f"Your {noun} "), kit.words(name, "code"), kit.words(facts))),
        evidence.cost([finding]),
    ]
    if hold:
        blocks.extend(holds.decided([hold], 1))
        if finding.is_notebook:
            blocks.append(kit.section(kit.plain(NO_SHIELD)))
        blocks.append(kit.small_print(*pricing([finding])))
    elif stop_at:
        blocks += [_when_it_stops(stop_at), _how_to_stop(finding), _buttons(finding, stop_url), _help_link(help_url)]
        blocks.append(kit.small_print(WHAT_IS_KEPT, *pricing([finding])))
        return kit.message(f"Your idle notebook {name} will be stopped at {moment(stop_at)}", blocks)
    else:
        blocks += [_how_to_stop(finding), _buttons(finding, stop_url), _help_link(help_url)]
        blocks.append(kit.small_print("This message stops nothing, though an idle timeout may.", *pricing([finding])))
    return kit.message(f"Your {noun} {name} has held a GPU with no work for {quiet}", blocks)


def outdated(finding: Finding, why: Reason) -> Message:
    """Returns what is left of a message whose question or warning is over. It has no buttons."""
    name = shown_name(finding, finding.user)
    noun = "notebook" if finding.is_notebook else finding.object_kind
    line = kit.line(kit.words(f"Your {noun} "), kit.words(name, "code"), kit.words(f" was idle. {why}"))
    return kit.message(f"Your {noun} {name} was idle. {why}", [kit.rich(line)])


def stopped(finding: Finding, hub_url: str | None) -> Message:
    """Returns the message that tells an owner that their notebook was stopped."""
    name = shown_name(finding, finding.user)
    facts = f" has been stopped, which freed {count(finding.gpus, 'idle GPU')} ({finding.gpu_model})."
    blocks = [
        kit.rich(kit.line(kit.words("Your notebook "), kit.words(name, "code"), kit.words(facts))),
        kit.section(kit.plain(f"{WHAT_IS_KEPT} You can start it again at any time.")),
        kit.buttons(kit.button("Start it again", "link", "link") | {"url": hub_url}) if hub_url else None,
    ]
    return kit.message(f"Your notebook {name} has been stopped. Your files are kept.", blocks)


def _when_it_stops(stop_at: datetime) -> Block:
    time = f"<!date^{int(stop_at.timestamp())}^{{date_short}} at {{time}}|{moment(stop_at)}>"
    days = HOLD_DAYS[HoldKind.SNOOZE]
    return kit.section(
        kit.mrkdwn(
            f"*It will be stopped on {time}*, unless it does some work by then. An open tab does not count. "
            f"Still need it puts that off for {days} days."
        )
    )


def _how_to_stop(finding: Finding) -> Block:
    how = HOW_TO_STOP[finding.object_kind] if finding.is_notebook else "stop it, or scale it to zero"
    return kit.rich(kit.line(kit.words("If you are done, save your work, then: "), kit.words(how, "bold")))


def _help_link(url: str | None) -> Block | None:
    return {"type": "context", "elements": [kit.mrkdwn(f"<{url}|What is this message?>")]} if url else None


def _buttons(finding: Finding, stop_url: str | None) -> Block:
    value = f"workload:{finding.id}"
    buttons = []
    if stop_url:
        buttons.append(kit.button("Go and stop it", "link", "link", primary=True) | {"url": stop_url})
    buttons.append(kit.button("Still need it", HoldKind.SNOOZE, value))
    buttons.append(kit.button(f"Keep {HOLD_DAYS[HoldKind.KEEP]} days", HoldKind.KEEP, value))
    buttons.append(kit.button("Why?", "why", finding.key))
    return kit.buttons(*buttons)
