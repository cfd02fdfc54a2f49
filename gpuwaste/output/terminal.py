"""What everything printed for a person has in common."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from core.model.words import printable

BARS = "▂▃▄▅▆▇█"
NO_WORK, NO_SAMPLES = "_", "·"
# A pipe has no width of its own, and a row that is not folded is easier to search.
PIPE_WIDTH = 160


def terminal() -> Console:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPE_WIDTH)
    return console


def text(words: str | None, style: str = "") -> Text:
    """As Text, a name cannot be read as markup."""
    return Text(printable(words or "-"), style)


def indented(what: RenderableType, by: int = 2) -> Padding:
    return Padding(what, (0, 0, 0, by), expand=False)


def bar(share: float) -> str:
    return BARS[min(int(share * len(BARS)), len(BARS) - 1)]
