"""Turns Slack messages into plain text, for a dry run."""

import html
from collections.abc import Iterator

from bot.blocks.kit import Block, Message
from core.model.words import printable


def lines_of(message: Message) -> list[str]:
    return [printable(line) for block in message.blocks for line in _lines(block)]


def _lines(block: Block) -> Iterator[str]:
    """Yields the text of one block. A chart has none."""
    match block["type"]:
        case "header" | "section":
            yield from _text(block["text"]).split("\n")
        case "context":
            yield from map(_text, block["elements"])
        case "rich_text":
            yield from (line for part in block["elements"] for line in _lines(part))
        case "rich_text_section":
            yield "".join(piece["text"] for piece in block["elements"])
        case "rich_text_list":
            yield from (f"• {line}" for part in block["elements"] for line in _lines(part))
        case "rich_text_preformatted":
            yield from (f"    {line}" for line in block["elements"][0]["text"].split("\n"))
        case "actions":
            yield " ".join(f"[{_text(one['text'])}]" for one in block["elements"] if one["type"] == "button")
        case "divider":
            yield ""


def _text(part: Block) -> str:
    text: str = part["text"]
    return html.unescape(text.replace("*", "")) if part["type"] == "mrkdwn" else text
