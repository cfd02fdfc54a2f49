"""Each of Block Kit's limits accepts its maximum and refuses one more."""

import pytest

from sandbox.slack import problems, view_problems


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


def option(label="One", value="1"):
    return {"text": plain(label), "value": value}


def overflow(*options):
    return {"type": "overflow", "options": list(options)}


def modal(*blocks, **rest):
    return {"type": "modal", "title": plain("Keep"), "submit": plain("Save"), "blocks": list(blocks), **rest}


def field(kind="plain_text_input", **rest):
    return {"type": "input", "label": plain("Why"), "element": {"type": kind, **rest}}


LIMITS = {
    "overflow options": (5, lambda n: actions(overflow(*[option()] * n))),
    "option label": (75, lambda n: actions(overflow(option("x" * n)))),
    "option value": (
        150,
        lambda n: [{"type": "section", "text": plain("x"), "accessory": overflow(option("x", "x" * n))}],
    ),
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
    "options: must not be empty": actions(overflow()),
    "blocks[0].type: 'input'": [field()],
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

VIEW_LIMITS = {
    "modal blocks": (100, lambda n: modal(*[{"type": "divider"}] * n)),
    "home blocks": (100, lambda n: {"type": "home", "blocks": chart() + [{"type": "divider"}] * (n - 1)}),
    "title": (24, lambda n: modal(title=plain("x" * n))),
    "submit": (24, lambda n: modal(submit=plain("x" * n))),
    "close": (24, lambda n: modal(close=plain("x" * n))),
    "private_metadata": (3000, lambda n: modal(private_metadata="x" * n)),
    "hint": (2000, lambda n: modal(field() | {"hint": plain("x" * n)})),
    "placeholder": (150, lambda n: modal(field(placeholder=plain("x" * n)))),
    "max_length": (3000, lambda n: modal(field(max_length=n))),
    "options": (100, lambda n: modal(field("static_select", options=[option()] * n, initial_option=option()))),
    "multiple options": (100, lambda n: modal(field("multi_static_select", options=[option()] * n))),
}

VIEW_MISTAKES = {
    "view: must be an object": None,
    "view.type: 'popup'": modal(type="popup"),
    "view.title: must be an object": {"type": "modal", "blocks": []},
    "view.submit: needed": {"type": "modal", "title": plain("Keep"), "blocks": [field()]},
    "type: 'data_visualization'": modal(*chart()),
    "element.type: 'datepicker'": modal(field("datepicker")),
    "optional: must be true or false": modal(field() | {"optional": "yes"}),
    "among the options": modal(field("static_select", options=[option()], initial_option=option("Two"))),
    "initial_option: not allowed": modal(field("multi_static_select", options=[option()], initial_option=option())),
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


@pytest.mark.parametrize("name", VIEW_LIMITS)
def test_a_limit_of_views_accepts_its_maximum_and_refuses_one_more(name):
    most, view_of = VIEW_LIMITS[name]
    assert view_problems(view_of(most)) == []
    assert str(most) in view_problems(view_of(most + 1))[0]


@pytest.mark.parametrize("explanation", VIEW_MISTAKES)
def test_a_mistake_in_a_view_is_refused_with_its_reason(explanation):
    [problem] = view_problems(VIEW_MISTAKES[explanation])
    assert explanation in problem
