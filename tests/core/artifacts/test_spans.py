"""An edit changes its own value and no other byte."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from core.actions.action import DeclinedError
from core.artifacts.spans import edits_between, set_field

REPLICAS = ("spec", "replicas")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("spec:\n    replicas: 12   # one per zone\n", "spec:\n    replicas: 0   # one per zone\n"),
        ("spec:\n  replicas: '2'\n", "spec:\n  replicas: '0'\n"),
        ('spec: {"replicas": "2", a: b}', 'spec: {"replicas": "0", a: b}'),
        ("spec:\n  replicas: !!int 2", "spec:\n  replicas: !!int 0"),
        ("spec:\n  replicas:\n    2\n", "spec:\n  replicas:\n    0\n"),
        ("\ufeff# café 🙂\r\nspec:\r\n  replicas: 2\r\n", "\ufeff# café 🙂\r\nspec:\r\n  replicas: 0\r\n"),
        ("spec:\n  replicas:\t2\t# tabs\n", "spec:\n  replicas:\t0\t# tabs\n"),
        (
            "replicas: 2\nspec:\n  a: {replicas: 2}\n  replicas: 2\n",
            "replicas: 2\nspec:\n  a: {replicas: 2}\n  replicas: 0\n",
        ),
        (
            "spec:  # why\r\n   # about a\r\n   a: b\r\n",
            "spec:  # why\r\n   replicas: 0\r\n   # about a\r\n   a: b\r\n",
        ),
        ("spec: {a: b}\n", "spec: {replicas: 0, a: b}\n"),
        ('{"spec": {\n\t"a": "b"}}\n', '{"spec": {\n\t"replicas": 0, "a": "b"}}\n'),
        ("x: &d {replicas: 2}\nspec:\n  <<: *d\n", "x: &d {replicas: 2}\nspec:\n  replicas: 0\n  <<: *d\n"),
    ],
)
def test_comments_quotes_indentation_and_line_ends_stay(before, after):
    assert set_field(before, 0, REPLICAS, "0") == after


def test_only_the_named_document_changes():
    one = "---\nspec:\n  replicas: 2\n"
    assert set_field(one * 3, 1, REPLICAS, "0") == one + one.replace("2", "0") + one


@pytest.mark.parametrize(
    "text",
    [
        "spec:\n  replicas: &n 2\nother: *n\n",
        "other: &n 2\nspec:\n  replicas: *n\n",
        "other: &s\n  replicas: 2\nspec: *s\n",
    ],
)
def test_a_value_shared_through_an_anchor_is_declined(text):
    with pytest.raises(DeclinedError, match="anchor"):
        set_field(text, 0, REPLICAS, "0")


TEXT = st.text("ab é🙂#:'\"-\n", max_size=8)
FIELDS = st.dictionaries(TEXT.filter(bool), st.one_of(TEXT, st.lists(TEXT, max_size=2)), max_size=3)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(FIELDS, FIELDS, st.sampled_from([False, True, None]), st.integers(2, 6), st.sampled_from(["\n", "\r\n"]))
def test_in_any_layout_exactly_one_line_changes(around, beside, flow, indent, newline):
    content = around | {"spec": beside | {"replicas": 17}}
    before = yaml.safe_dump(content, default_flow_style=flow, indent=indent, line_break=newline, allow_unicode=True)
    after = set_field(before, 0, REPLICAS, "0")
    assert after == before.replace("17", "0")
    (edit,) = edits_between("f", before, after)
    assert (len(edit.removed), len(edit.added)) == (1, 1)
