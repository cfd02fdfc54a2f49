"""The few Block Kit shapes that we use, cut to Slack's limits.

Names go in rich text or plain text, where Slack interprets nothing. Only our own words, figures
and Slack's own ids go in mrkdwn. A function that has nothing to show returns None, which `message` leaves out.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from core.model.base import fingerprint
from core.model.reasons import Reason
from core.model.words import printable

Block = dict[str, Any]
Style = Literal["bold", "italic", "strike", "code"]
# What mrkdwn takes for formatting or an emoji. An underscore within a word is neither.
MARKUP = re.compile(r"[*~`]|\b_|_\b|:[\w+-]+:")


class Message(NamedTuple):
    text: str
    """What a notification shows."""
    blocks: list[Block]


# Whole messages


def message(text: str, blocks: Sequence[Block | None]) -> Message:
    """Makes a message of the blocks that have something to show."""
    return Message(escape(clip(text, 300)), [block for block in blocks if block])


def note(text: str) -> Message:
    """Makes a message of one plain paragraph."""
    return message(text, [section(plain(text))])


def signed(message: Message, cluster: str) -> Message:
    """Puts the cluster's name in each block's id, since Slack may hand a click to any cluster's bot.

    A cluster with a name of its own is also named at the foot.
    """
    blocks: list[Block | None] = list(message.blocks)
    if cluster != "default":
        blocks.append(small_print(f"Cluster {cluster}"))
    edition = fingerprint(message)  # Slack wants a new id for an edited block
    with_ids = []
    for index, block in enumerate(filter(None, blocks)):
        with_ids.append(block | {"block_id": f"{cluster}/{edition}/{index}"})
    return Message(message.text, with_ids)


def cluster_of(action: Block) -> str:
    """Returns the cluster that `signed` the block in which a button was pressed, or "" if none did."""
    cluster, slash, _ = str(action.get("block_id")).partition("/")
    return cluster if slash else ""


# Text


def escape(text: str) -> str:
    """Escapes the three characters with which mrkdwn makes links and mentions."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def clip(text: str, most: int) -> str:
    """Cuts text to a number of characters, and makes it one printable line."""
    return printable(_cut(text, most))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def plain(text: str, most: int = 1000) -> Block:
    return {"type": "plain_text", "text": clip(text, most), "emoji": False}


def mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def code(text: str, most: int = 120) -> str:
    """Returns somebody's words as inert code for mrkdwn, which is needed where a button has to stand beside them."""
    return "`" + escape(clip(text, most)).replace("`", "'") + "`"


def inert(text: str, most: int = 300) -> str:
    """Returns somebody's words for mrkdwn: as they are, or as code if any of their characters would format them."""
    return code(text, most) if MARKUP.search(text) else escape(clip(text, most))


def channel(name: str) -> str:
    """Returns a channel's name with one # before it."""
    return f"#{name.removeprefix('#')}"


def pull_link(url: str) -> str:
    """Returns a mrkdwn link that reads "Pull request #12"."""
    return f"<{escape(url)}|Pull request #{escape(url.rpartition('/')[2])}>"


def day(time: datetime) -> str:
    """Returns a mrkdwn date, which each reader sees in their own time zone."""
    return f"<!date^{int(time.timestamp())}^{{date_short}}|{time:%b} {time.day}, {time.year}>"


# Blocks


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text, 150)}


def divider() -> Block:
    return {"type": "divider"}


def section(text: Block, accessory: Block | None = None) -> Block:
    """Returns a paragraph, with a button or a menu beside it if one is given."""
    block: Block = {"type": "section", "text": text}
    if accessory:
        block["accessory"] = accessory
    return block


def figures(*pairs: tuple[str, str]) -> Block:
    """Returns names and values on a line each, since Slack's fields are too narrow for them on a phone."""
    return section(mrkdwn("\n".join(f"{name}: {value}" for name, value in pairs)))


def small_print(*sentences: str | Reason | None) -> Block | None:
    """Returns the sentences as one grey paragraph. Those that are None are left out."""
    text = " ".join(str(sentence) for sentence in sentences if sentence)
    return {"type": "context", "elements": [plain(text, 2000)]} if text else None


def small_list(sentences: Sequence[str]) -> Block | None:
    """Returns small print with a line for each sentence, so that one risk does not hide among others."""
    if len(sentences) <= 1:
        return small_print(*sentences)
    text = _cut("\n".join(f"• {printable(sentence)}" for sentence in sentences), 2000)
    return {"type": "context", "elements": [{"type": "plain_text", "text": text, "emoji": False}]}


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Block:
    """Returns a chart with a group of bars for each label. Each series has one value for each label."""
    return _chart("bar", title, labels, series)


def line_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Block:
    return _chart("line", title, labels, series)


def _chart(kind: str, title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Block:
    bars = []
    for name, values in series.items():
        points = [{"label": label, "value": round(value, 2)} for label, value in zip(labels, values, strict=True)]
        bars.append({"name": name, "data": points})
    chart = {"type": kind, "series": bars, "axis_config": {"categories": list(labels)}}
    return {"type": "data_visualization", "title": title, "chart": chart}


# Buttons and menus


def button(label: str, action: str, value: str, *, primary: bool = False) -> Block:
    style = {"style": "primary"} if primary else {}
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": value, **style}


def buttons(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


def option(label: str, value: str) -> Block:
    return {"text": plain(label, 75), "value": value}


def menu(options: Sequence[Block]) -> Block:
    return {"type": "overflow", "action_id": "menu", "options": list(options)}


# Rich text. A `rich` block holds lines, bullets and listings, and a line holds words.


def rich(*parts: Block | None) -> Block:
    return {"type": "rich_text", "elements": [part for part in parts if part]}


def titled(title: str, lines: Sequence[str | Block], most: int | None = None) -> Block | None:
    """Returns a bold title above bullets, or None if there are no lines. Lines past `most` are only counted."""
    shown = list(lines[:most])
    if len(lines) > len(shown):
        shown.append(f"{len(lines) - len(shown):,} more")
    if not shown:
        return None
    rows = [line(words(row)) if isinstance(row, str) else row for row in shown]
    return rich(line(words(title, "bold")), bullets(rows))


def line(*pieces: Block) -> Block:
    return {"type": "rich_text_section", "elements": list(pieces)}


def prose(text: str) -> Block:
    """Returns a line of our own words, with what is between backticks shown as code."""
    pieces = []
    for index, part in enumerate(text.split("`")):
        if part:
            pieces.append(words(part, "code" if index % 2 else None))
    return line(*pieces)


def bullets(lines: Sequence[Block]) -> Block | None:
    return {"type": "rich_text_list", "style": "bullet", "elements": list(lines)} if lines else None


def listing(lines: Sequence[str]) -> Block:
    """Returns lines in a fixed-width box, as for a diff."""
    text = "\n".join(clip(row.expandtabs(), 200) for row in lines)
    return {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": text}]}


def words(text: str | Reason, style: Style | None = None, most: int = 500) -> Block:
    """Returns a run of text in one style, for a line."""
    piece: Block = {"type": "text", "text": clip(str(text), 120 if style == "code" else most)}
    if style:
        piece["style"] = {style: True}
    return piece
