"""Makes a message plainer, step by step, for when Slack refuses it as it is.

Slack documents no limit on a message's size, but has one, and a workspace may lack the newer blocks. Each step keeps
the buttons and each block's id, by which a click finds its cluster.
"""

import html
from collections.abc import Iterator

from bot.blocks import kit
from bot.blocks.kit import Block

CHART = "data_visualization"
# How much text each plain version has. Slack is said to refuse messages from about 11,000 characters.
TEXT_BUDGETS = (6000, 1500)
LONGEST_SECTION = 3000
MOST_BLOCKS = 50
CUT = "Slack refused this message in full, so parts may be cut. `/gpuwaste explain NAME` has the evidence."


def versions(blocks: list[Block], summary: str = "") -> Iterator[list[Block]]:
    """Yields the blocks as they are, and then ever plainer ones. The last has only the `summary`, which is mrkdwn."""
    yield blocks
    without_charts = [block for block in blocks if block["type"] != CHART]
    if without_charts and without_charts != blocks:
        yield without_charts
    note = kit.section(kit.mrkdwn(CUT))
    for budget in TEXT_BUDGETS:
        yield [*_as_sections(without_charts, budget)[: MOST_BLOCKS - 1], note]
    yield [kit.section(kit.plain(html.unescape(summary))), note] if summary else [note]


def _as_sections(blocks: list[Block], budget: int) -> list[Block]:
    """Turns all but the rows of buttons into paragraphs, of which the longest are cut until they fit the budget."""
    texts = [_text_of(block).strip() for block in blocks]
    longest = LONGEST_SECTION
    while sum(min(len(text), longest) for text in texts) > budget:
        longest = longest * 9 // 10

    sections = []
    for block, text in zip(blocks, texts, strict=True):
        if block["type"] == "actions":
            sections.append(block)
        elif text:
            kept = {key: block[key] for key in ("block_id", "accessory") if key in block}
            is_mrkdwn = block.get("text", {}).get("type") == "mrkdwn"
            shown = kit.mrkdwn(_cut_mrkdwn(text, longest)) if is_mrkdwn else _cut_plain(text, longest)
            sections.append(kit.section(shown) | kept)
    return sections


def _text_of(part: Block) -> str:
    """Returns the words of a block, or of a part of one, with a line for each paragraph and bullet."""
    if isinstance(part.get("text"), str):
        return str(part["text"])
    if part["type"] == "actions":
        return ""
    inner = [part["text"]] if "text" in part else part.get("elements", [])
    is_one_line = part["type"] in ("rich_text_section", "rich_text_preformatted")
    return ("" if is_one_line else "\n").join(map(_text_of, inner))


def _cut_plain(text: str, most: int) -> Block:
    return {"type": "plain_text", "text": text if len(text) <= most else f"{text[: most - 1]}…", "emoji": False}


def _cut_mrkdwn(text: str, most: int) -> str:
    """Cuts mrkdwn, but not inside a link, and leaves no code open, which is what keeps somebody's words inert."""
    if len(text) <= most:
        return text
    kept = text[: most - 2]
    if kept.rfind("<") > kept.rfind(">"):
        kept = kept[: kept.rfind("<")]
    return f"{kept}…`" if kept.count("`") % 2 else f"{kept}…"
