"""The direct message to the owner of an idle notebook."""

from bot.blocks import evidence, kit
from bot.blocks.kit import Message
from core.model.findings import Finding
from core.model.prices import priced_at
from core.model.words import count, duration


def notice(finding: Finding) -> Message:
    quiet = duration(finding.evidence.hours or 0)
    holds = f"{count(finding.gpus, 'GPU')} ({finding.gpu_model})"
    how = (
        "File → Hub Control Panel → Stop My Server" if finding.object_kind == "Pod" else "Notebooks → Stop, in Kubeflow"
    )
    return kit.message(
        f"Your notebook {finding.name} has held a GPU with no work for {quiet}",
        [
            kit.header("Are you done with this GPU?"),
            kit.rich(
                kit.line(
                    kit.words("Your notebook "),
                    kit.words(finding.label, "code"),
                    kit.words(f" holds {holds} and has done no GPU work for {quiet}."),
                )
            ),
            evidence.cost([finding]),
            kit.rich(
                kit.line(
                    kit.words("If you are done, save your work and free it for someone else: "),
                    kit.words(how, "bold"),
                    kit.words(
                        ". If you still need it, carry on: this message stops nothing, though an idle timeout may."
                    ),
                )
            ),
            kit.small_print("This is the only message about this quiet spell.", priced_at([finding.price])),
        ],
    )
