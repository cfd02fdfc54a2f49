"""A pull request as a page like GitHub's. Everything that came from the bot is escaped here."""

import re
from collections.abc import Iterator
from html import escape
from pathlib import Path
from string import Template

from markdown_it import MarkdownIt

from sandbox.loopback import Json

TEMPLATE = Path(__file__).parent / "pull.html"
WISHES = {"open": "wants to merge", "merged": "had this merged", "closed": "wanted to merge"}
OUTCOMES = {
    "open": (
        "<p>You are the reviewer. gpuwaste never merges.</p>"
        '<button class="merge" data-path="/api/merge" data-number="{number}">Merge pull request</button>'
        '<button data-path="/api/close" data-number="{number}">Close pull request</button>'
        '<p role="alert"></p>'
    ),
    "merged": (
        "<p>Merged. Its card will say so within a minute. A merged saving has Restore there, which opens the pull "
        "request that undoes it. The simulated cluster itself does not change.</p>"
    ),
    "closed": "<p>Closed without merging. Its card will say so within a minute.</p>",
}
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_COMMENT = re.compile(r"(?:<!--(?:(?!-->).)*-->\s*)+", re.DOTALL)


class _Markdown(MarkdownIt):
    """A Markdown parser that makes links only of http and https URLs."""

    def validateLink(self, url: str) -> bool:  # noqa: N802 (markdown-it's name)
        return url.lower().startswith(("http://", "https://"))


def pull_request_html(repo: str, pull: Json, diff: str) -> str:
    files = re.split(r"^diff --git ", diff, flags=re.MULTILINE)[1:]
    texts = {key: escape(str(pull[key])) for key in ("title", "number", "head", "base")}
    state = "merged" if pull["merged"] else pull["state"]
    return Template(TEMPLATE.read_text(encoding="utf-8")).substitute(
        texts,
        repo=escape(repo),
        state=state,
        wish=WISHES[state],
        outcome=OUTCOMES[state].format(number=texts["number"]),
        body=_markdown_html(pull["body"] or "*No description provided.*"),
        file_count=len(files),
        files="".join(map(_file_html, files)),
    )


def _markdown_html(text: str) -> str:
    # Images are off so that the page fetches nothing.
    markdown = _Markdown("commonmark", {"html": False, "breaks": True})
    markdown.enable(["table", "strikethrough"]).disable("image")
    tokens = markdown.parse(text)
    # GitHub hides HTML comments, which bots use as markers.
    shown = [token for token in tokens if not (token.type == "inline" and _COMMENT.fullmatch(token.content))]
    return str(markdown.renderer.render(shown, markdown.options, {}))


def _file_html(diff: str) -> str:
    """Returns one file's diff as a box with its path, its counts of changed lines, and a table of the lines."""
    names, *lines = diff.removesuffix("\n").split("\n")
    path = names[2 : len(names) // 2]  # "a/PATH b/PATH", where PATH may hold spaces
    rows = list(_rows(lines))
    kinds = [row[0] for row in rows]
    counts = f'<b class="plus">+{kinds.count("added")}</b> <b class="minus">-{kinds.count("removed")}</b>'
    table = "".join(
        f'<tr class="{kind}"><th>{old}</th><th>{new}</th><td>{escape(line)}</td></tr>' for kind, old, new, line in rows
    )
    heading = f"<header><code>{escape(path)}</code><span>{counts}</span></header>"
    return f'<section class="box">{heading}<table class="diff">{table}</table></section>'


def _rows(lines: list[str]) -> Iterator[tuple[str, str, str, str]]:
    """Yields each line of one file's diff as its kind, its old number, its new number and its text."""
    old = new = 0
    for raw_line in lines:
        line = raw_line.removesuffix("\r")
        if hunk := _HUNK.match(line):
            old = int(hunk[1])
            new = int(hunk[2])
        in_old = line.startswith((" ", "-"))
        in_new = line.startswith((" ", "+"))
        if not in_old and not in_new:
            yield "note", "", "", line
        elif old or new:  # before the first hunk, --- and +++ only name the file
            kind = {" ": "same", "-": "removed", "+": "added"}[line[0]]
            yield kind, str(old) if in_old else "", str(new) if in_new else "", line
            if in_old:
                old += 1
            if in_new:
                new += 1
