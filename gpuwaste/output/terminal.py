"""The console, the text and the small bars that everything printed for a person shares."""

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from core.model.words import printable

BARS = "▂▃▄▅▆▇█"
NO_WORK = "_"
NO_SAMPLES = "·"
# A pipe has no width of its own, and a row that is not folded is easier to search.
PIPE_WIDTH = 160


def terminal() -> Console:
    """Returns the console for standard output."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPE_WIDTH)
    return console


def text(words: str | None, style: str = "") -> Text:
    """Wraps words so that Rich cannot read a name in them as markup. Nothing becomes a dash."""
    return Text(printable(words or "-"), style)


def indented(what: RenderableType, by: int = 2) -> Padding:
    return Padding(what, (0, 0, 0, by), expand=False)


def bar(share: float) -> str:
    """Returns one character whose height shows a share between 0 and 1."""
    return BARS[min(int(share * len(BARS)), len(BARS) - 1)]
