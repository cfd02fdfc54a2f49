"""The few Block Kit shapes that we use, cut to Slack's limits.

Names go in rich text or plain text, where Slack interprets nothing. Only our own words, figures
and Slack's own ids go in mrkdwn.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from core.model.base import fingerprint
from core.model.words import printable

Block = dict[str, Any]


class Message(NamedTuple):
    text: str
    """What a notification shows."""
    blocks: list[Block]


def message(text: str, blocks: Sequence[Block | None]) -> Message:
    return Message(escape(clip(text, 300)), [block for block in blocks if block])


def signed(message: Message, cluster: str) -> Message:
    """Its blocks name their cluster, since Slack may hand a click to any cluster's bot."""
    edition = fingerprint(message)  # an edited block needs a new id
    name = [small_print(f"Cluster {cluster}")] * (cluster != "default")
    blocks = enumerate(filter(None, [*message.blocks, *name]))
    return Message(message.text, [block | {"block_id": f"{cluster}/{edition}/{n}"} for n, block in blocks])


def cluster_of(action: Block) -> str:
    cluster, is_signed, _ = str(action.get("block_id")).partition("/")
    return cluster if is_signed else ""


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def clip(text: str, most: int) -> str:
    return printable(_cut(text, most))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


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
    """A line each, since Slack's fields are too narrow for them on a phone."""
    return section(mrkdwn("\n".join(f"{name}: {value}" for name, value in pairs)))


def small_print(*sentences: str) -> Block | None:
    return {"type": "context", "elements": [plain(" ".join(sentences), 2000)]} if sentences else None


def small_list(sentences: Sequence[str]) -> Block | None:
    """Small print with a line for each, so that one risk does not hide among others."""
    if not sentences[1:]:
        return small_print(*sentences)
    text = _cut("\n".join(f"• {printable(sentence)}" for sentence in sentences), 2000)
    return {"type": "context", "elements": [{"type": "plain_text", "text": text, "emoji": False}]}


def button(label: str, action: str, value: str, *, primary: bool = False) -> Block:
    style = {"style": "primary"} if primary else {}
    return {"type": "button", "text": plain(label, 75), "action_id": action, "value": value, **style}


def buttons(*elements: Block) -> Block:
    return {"type": "actions", "elements": list(elements)}


def option(label: str, value: str) -> Block:
    return {"text": plain(label, 75), "value": value}


def menu(options: Sequence[Block]) -> Block:
    return {"type": "overflow", "action_id": "menu", "options": list(options)}


def bar_chart(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Block:
    bars = [
        {"name": name, "data": [{"label": at, "value": round(n, 2)} for at, n in zip(labels, values, strict=True)]}
        for name, values in series.items()
    ]
    chart = {"type": "bar", "series": bars, "axis_config": {"categories": list(labels)}}
    return {"type": "data_visualization", "title": title, "chart": chart}


def titled(title: str, lines: Sequence[str | Block], most: int | None = None) -> Block | None:
    """Nothing, if there are no lines."""
    shown = [*lines[:most], f"{len(lines) - most:,} more"] if most and lines[most:] else lines
    rows = bullets([line(words(one)) if isinstance(one, str) else one for one in shown])
    return rows and rich(line(words(title, "bold")), rows)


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


def code(text: str, most: int = 120) -> str:
    """For mrkdwn, where a button has to stand beside somebody's words."""
    return "`" + escape(clip(text, most)).replace("`", "'") + "`"


def channel(name: str) -> str:
    return f"#{name.removeprefix('#')}"


def pull_link(url: str) -> str:
    """For mrkdwn."""
    return f"<{escape(url)}|Pull request #{escape(url.rpartition('/')[2])}>"


def day(time: datetime) -> str:
    """For mrkdwn: each reader sees it in their own time zone."""
    return f"<!date^{int(time.timestamp())}^{{date_short}}|{time:%b} {time.day}, {time.year}>"
