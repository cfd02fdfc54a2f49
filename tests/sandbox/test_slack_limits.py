"""Each of Block Kit's limits accepts its maximum and refuses one more."""

import pytest

from sandbox.slack import problems


def plain(text):
    return {"type": "plain_text", "text": text}


def mrkdwn(text):
    return {"type": "mrkdwn", "text": text, "verbatim": True}


def button(label="Go", **rest):
    return {"type": "button", "text": plain(label), **rest}


def actions(*elements):
    return [{"type": "actions", "elements": list(elements)}]


def confirm(**changes):
    texts = {"title": "Sure?", "text": "It stops.", "confirm": "Yes", "deny": "No"} | changes
    return actions(button(confirm={key: plain(text) for key, text in texts.items()}))


def chart(title="Week", names=("Held",), categories=("Mon",), labels=None, value=1, kind="bar", **axis):
    series = [{"name": n, "data": [{"label": c, "value": value} for c in labels or categories]} for n in names]
    drawing = {"type": kind, "series": series, "axis_config": {"categories": list(categories), **axis}}
    return [{"type": "data_visualization", "title": title, "chart": drawing}]


def rich(*inline, kind="rich_text_section", **rest):
    return [{"type": "rich_text", "elements": [{"type": kind, "elements": list(inline), **rest}]}]


LIMITS = {
    "blocks": (50, lambda n: [{"type": "divider"}] * n),
    "block_id": (255, lambda n: [{"type": "divider", "block_id": "x" * n}]),
    "header": (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
    "section text": (3000, lambda n: [{"type": "section", "text": mrkdwn("x" * n)}]),
    "fields": (10, lambda n: [{"type": "section", "fields": [mrkdwn("x")] * n}]),
    "field text": (2000, lambda n: [{"type": "section", "fields": [mrkdwn("x" * n)]}]),
    "accessory": (75, lambda n: [{"type": "section", "text": plain("x"), "accessory": button("x" * n)}]),
    "context elements": (10, lambda n: [{"type": "context", "elements": [mrkdwn("x")] * n}]),
    "buttons": (25, lambda n: actions(*[button()] * n)),
    "button label": (75, lambda n: actions(button("x" * n))),
    "button value": (2000, lambda n: actions(button(value="x" * n))),
    "button url": (3000, lambda n: actions(button(url="https://example.com/".ljust(n, "x")))),
    "action_id": (255, lambda n: actions(button(action_id="x" * n))),
    "confirm title": (100, lambda n: confirm(title="x" * n)),
    "confirm text": (300, lambda n: confirm(text="x" * n)),
    "confirm button": (30, lambda n: confirm(deny="x" * n)),
    "charts": (2, lambda n: chart() * n),
    "chart title": (50, lambda n: chart(title="x" * n)),
    "axis label": (50, lambda n: chart(y_label="x" * n)),
    "series": (12, lambda n: chart(names=[str(i) for i in range(n)])),
    "series name": (20, lambda n: chart(names=["x" * n])),
    "points": (20, lambda n: chart(categories=[str(i) for i in range(n)])),
    "point label": (20, lambda n: chart(categories=["x" * n])),
}

MISTAKES = {
    "blocks[0].type: 'banner'": [{"type": "banner"}],
    "blocks: must be a list": {"type": "divider"},
    "blocks[0]: must be an object": ["divider"],
    "blocks[0].text: must be an object": [{"type": "section"}],
    "blocks[0].text.text: must not be empty": [{"type": "section", "text": mrkdwn("")}],
    "'mrkdwn' is not one of plain_text": [{"type": "header", "text": mrkdwn("x")}],
    "verbatim: not allowed": [{"type": "header", "text": plain("x") | {"verbatim": True}}],
    "blocks[0].elements: must not be empty": actions(),
    "block_id 'a' is repeated": [{"type": "divider", "block_id": "a"}] * 2,
    "action_id 'a' is repeated": actions(button(action_id="a"), button(action_id="a")),
    "style: 'default'": actions(button(style="default")),
    "value: must not be empty": actions(button(value="")),
    "chart.type: 'radar'": chart(kind="radar"),
    "name 'Held' is repeated": chart(names=["Held", "Held"]),
    "category 'Mon' is repeated": chart(categories=["Mon", "Mon"]),
    "one point for each category": chart(categories=["Mon", "Tue"], labels=["Mon"]),
    "must be a finite number": chart(value=float("nan")),
    "elements[0].text: must not be empty": rich({"type": "text", "text": ""}),
    "url: must be a string": rich({"type": "link", "text": "x"}),
    "'blink' is not one of": rich({"type": "text", "text": "x", "style": {"blink": True}}),
    "'text' is not one of rich_text_section": rich({"type": "text"}, kind="rich_text_list", style="bullet"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_accepts_its_maximum_and_refuses_one_more(name):
    most, blocks_of = LIMITS[name]
    assert problems(blocks_of(most)) == []
    assert str(most) in problems(blocks_of(most + 1))[0]


@pytest.mark.parametrize("explanation", MISTAKES)
def test_a_mistake_is_refused_with_its_reason(explanation):
    [problem] = problems(MISTAKES[explanation])
    assert explanation in problem


def test_an_action_id_may_return_in_another_block():
    assert problems(actions(button(action_id="a")) * 2) == []
