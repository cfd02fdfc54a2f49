"""The direct message to the owner of an idle workload, which is usually a notebook."""

from datetime import datetime

from bot.blocks import evidence, holds, kit
from bot.blocks.kit import Block, Message
from core.model.remedies.decisions import HOLD_DAYS, Hold, HoldKind
from core.model.remedies.footnotes import pricing
from core.model.waste.findings import Finding
from core.model.words import count, duration, moment

KUBEFLOW = "Notebooks → Stop, in Kubeflow"
HOW_TO_STOP = {"Pod": "File → Hub Control Panel → Stop My Server", "Notebook": KUBEFLOW, "Workspace": KUBEFLOW}
NO_SHIELD = "An idle timeout can still stop the notebook, so save your work."


def notice(
    finding: Finding,
    hold: Hold | None = None,
    stop_url: str | None = None,
    shadow: bool = False,
    as_of: datetime | None = None,
) -> Message:
    """With `as_of`, it has not been found idle since."""
    quiet, noun = duration(finding.evidence.hours or 0), "notebook" if finding.is_notebook else finding.object_kind
    takes, has, when = ("held", "had", f", as of {moment(as_of)}") if as_of else ("holds", "has", "")
    return kit.message(
        f"Your {noun} {finding.name} has held a GPU with no work for {quiet}",
        [
            kit.small_print(f"Shadow mode: this would go to {finding.user}.") if shadow else None,
            kit.header("Are you done with this GPU?"),
            kit.rich(
                kit.line(
                    kit.words(f"Your {noun} "),
                    kit.words(finding.label, "code"),
                    kit.words(f" {takes} {count(finding.gpus, 'GPU')} ({finding.gpu_model})"),
                    kit.words(f" and {has} done no GPU work for {quiet}{when}."),
                )
            ),
            evidence.cost([finding]),
            *(holds.decided([hold], 1) if hold else [_how_to_stop(finding), _choices(finding, stop_url)]),
            kit.section(kit.plain(NO_SHIELD)) if hold and finding.is_notebook else None,
            kit.small_print(
                *["This message stops nothing, though an idle timeout may."] * (not hold), *pricing([finding])
            ),
        ],
    )


def _how_to_stop(finding: Finding) -> Block:
    how = HOW_TO_STOP[finding.object_kind] if finding.is_notebook else "stop it, or scale it to zero"
    return kit.rich(kit.line(kit.words("If you are done, save your work, then: "), kit.words(how, "bold")))


def _choices(finding: Finding, stop_url: str | None) -> Block:
    value = f"workload:{finding.id}"
    return kit.buttons(
        *([kit.button("Go and stop it", "link", "link", primary=True) | {"url": stop_url}] if stop_url else []),
        kit.button("Still need it", HoldKind.SNOOZE, value),
        kit.button(f"Keep {HOLD_DAYS[HoldKind.KEEP]} days", HoldKind.KEEP, value),
    )
