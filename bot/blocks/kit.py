"""The few Block Kit shapes that we use, cut to Slack's limits.

Names go in rich text or plain text, where Slack interprets nothing. Only our own words, figures
and Slack's own ids go in mrkdwn.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from core.model.words import printable

Block = dict[str, Any]


class Message(NamedTuple):
    text: str
    """What a notification shows."""
    blocks: list[Block]


def message(text: str, blocks: Sequence[Block | None]) -> Message:
    return Message(escape(clip(text, 300)), [block for block in blocks if block])


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def clip(text: str, most: int) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


def plain(text: str, most: int = 1000) -> Block:
    return {"type": "plain_text", "text": clip(text, most), "emoji": False}


def mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def divider() -> Block:
    return {"type": "divider"}


def section(text: Block, accessory: Block | None = None) -> Block:
    return {"type": "section", "text": text} | ({"accessory": accessory} if accessory else {})


def figures(*pairs: tuple[str, str]) -> Block:
    return {"type": "section", "fields": [mrkdwn(f"{name}\n{value}") for name, value in pairs]}


def small_print(*sentences: str) -> Block | None:
    return {"type": "context", "elements": [plain(" ".join(sentences), 2000)]} if sentences else None


def button(label: str, action: str, value: str, *, primary: bool = False) -> Block:
    style = {"style": "primary"} if primary else {}
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": value, **style}


def buttons(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


def rich(*parts: Block | None) -> Block:
    return {"type": "rich_text", "elements": [part for part in parts if part]}


def line(*pieces: Block) -> Block:
    return {"type": "rich_text_section", "elements": list(pieces)}


def prose(text: str) -> Block:
    """Our own sentence, with what is between backticks shown as code."""
    return line(*(words(part, "code" if n % 2 else None) for n, part in enumerate(text.split("`")) if part))


def bullets(lines: Sequence[Block]) -> Block | None:
    return {"type": "rich_text_list", "style": "bullet", "elements": list(lines)} if lines else None


def listing(lines: Sequence[str]) -> Block:
    text = "\n".join(clip(one.expandtabs(), 200) for one in lines)
    return {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}


def words(text: str, style: str | None = None, most: int = 500) -> Block:
    """`style` is bold, italic, strike or code."""
    return {"type": "text", "text": clip(text, 120 if style == "code" else most)} | (
        {"style": {style: True}} if style else {}
    )


def pull_link(url: str) -> str:
    """For mrkdwn."""
    return f"<{escape(url)}|Pull request #{escape(url.rpartition('/')[2])}>"


def day(time: datetime) -> str:
    """For mrkdwn: each reader sees it in their own time zone."""
    return f"<!date^{int(time.timestamp())}^{{date_short}}|{time:%b} {time.day}, {time.year}>"
