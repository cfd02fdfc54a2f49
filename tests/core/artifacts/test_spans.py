"""An edit changes its own value and no other byte."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from core.actions.changes import DeclinedError
from core.artifacts.formats.format import END, INSIDE
from core.artifacts.formats.yaml.sections import set_fields_in_sections
from core.artifacts.formats.yaml.spans import YamlDecline, set_fields

REPLICAS = (0, "spec", "replicas")
QUICK = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("spec:\n    replicas: 12   # one per zone\n", "spec:\n    replicas: 0   # one per zone\n"),
        ("spec:\n  replicas: '2'\n", "spec:\n  replicas: '0'\n"),
        ('spec: {"replicas": "2", a: b}', 'spec: {"replicas": "0", a: b}'),
        ("spec:\n  replicas: !!int 2", "spec:\n  replicas: !!int 0"),
        ("spec:\n  replicas: &unused 2", "spec:\n  replicas: &unused 0"),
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
        ("x: &d {replicas: 2}\nspec:\n  <<: *d\n", "x: &d {replicas: 2}\nspec:\n  <<: *d\n  replicas: 0\n"),
        ("other: &n 2\nspec:\n  replicas: *n\n", "other: &n 2\nspec:\n  replicas: 0\n"),
        ("spec: {}  # empty\nb: c\n", "spec:  # empty\n  replicas: 0\nb: c\n"),
        ("spec:\nb: c", "spec:\n  replicas: 0\nb: c"),
        ("a:\n    b: c", "a:\n    b: c\nspec:\n    replicas: 0"),
        ("# nothing yet\n", "# nothing yet\nspec:\n  replicas: 0\n"),
    ],
)
def test_comments_quotes_indentation_and_line_ends_stay(before, after):
    assert set_fields(before, [(REPLICAS, 0)]) == after


def test_only_the_named_document_changes():
    one = "---\nspec:\n  replicas: 2\n"
    assert set_fields(one * 3, [((1, "spec", "replicas"), 0)]) == one + one.replace("2", "0") + one


@pytest.mark.parametrize("text", ["spec:\n  replicas: &n 2\nother: *n\n", "other: &s\n  replicas: 2\nspec: *s\n"])
def test_a_value_shared_through_an_anchor_is_declined(text):
    with pytest.raises(DeclinedError) as declined:
        set_fields(text, [(REPLICAS, 0)])
    assert declined.value.reason.kind is YamlDecline.WOULD_CHANGE_MORE


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("spec: [replicas]\n", YamlDecline.PARENT_OF_OTHER_TYPE),
        ("spec:\n  replicas: {min: 1}\n", YamlDecline.NOT_A_SCALAR),
        ("spec:\n  replicas: >\n    2\n", YamlDecline.NOT_A_LITERAL_BLOCK),
    ],
)
def test_a_field_of_another_shape_is_declined(text, reason):
    with pytest.raises(DeclinedError) as declined:
        set_fields(text, [(REPLICAS, 0)])
    assert declined.value.reason.kind is reason


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("to:\n- a\n# the rest\nb: c\n", "to:\n- a\n- z\n# the rest\nb: c\n"),
        ("to:\r\n    - a:\r\n        b: c\r\n", "to:\r\n    - a:\r\n        b: c\r\n    - z\r\n"),
        ("to: [a, ]\n", "to: [a, z ]\n"),
        ("to: []\n", "to:\n  - z\n"),
    ],
)
def test_a_list_is_added_to_in_its_own_style(before, after):
    assert set_fields(before, [((0, "to", END), "z")]) == after


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_yaml_inside_a_block_is_edited_where_it_lies(newline):
    before = "values: |  # inline\n    a: 1  # one\n\n    b:\n      c: 2\nnext: x\n".replace("\n", newline)
    after = set_fields(before, [((0, "values", INSIDE, 0, "b", "d"), "two\nlines")])
    assert after == before.replace("next", "      d: |-\n        two\n        lines\nnext".replace("\n", newline))


TEXT = st.text("ab é🙂#:'\"-\n", max_size=8)
KEY = st.text("ab é🙂#:'\"-", min_size=1, max_size=8)
TREES = st.recursive(TEXT, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEY, inner, max_size=2))
FIELDS = st.dictionaries(KEY, TREES, max_size=3)
LAYOUTS = st.fixed_dictionaries(
    {
        "default_flow_style": st.sampled_from([False, True, None]),
        "indent": st.integers(2, 6),
        "line_break": st.sampled_from(["\n", "\r\n"]),
        "explicit_start": st.booleans(),
    }
)


@pytest.mark.slow
@QUICK
@given(FIELDS, FIELDS, LAYOUTS)
def test_in_any_layout_only_the_value_changes_and_only_once(around, beside, layout):
    before = yaml.safe_dump(around | {"spec": beside | {"replicas": 17}}, allow_unicode=True, **layout)
    after = set_fields(before, [(REPLICAS, 0)])
    assert after == before.replace("17", "0") == set_fields(after, [(REPLICAS, 0)])


@pytest.mark.slow
@QUICK
@given(FIELDS, FIELDS.filter(bool), LAYOUTS, st.sampled_from([0, "true", "two\nlines"]))
def test_in_any_layout_a_new_field_is_one_insertion_and_is_made_once(around, beside, layout, value):
    before = yaml.safe_dump(around | {"spec": beside}, allow_unicode=True, **layout)
    field = [((0, "spec", "labels", "a/b"), value)]
    after = set_fields(before, field)
    assert yaml.safe_load(after) == around | {"spec": beside | {"labels": {"a/b": value}}}
    assert any(after.startswith(before[:cut]) and after.endswith(before[cut:]) for cut in range(len(before) + 1))
    assert after.count("\r\n") == after.count("\n") * ("\r\n" in before)
    assert set_fields(after, field) == after


LONG = "resources:\n" + "- ../../apps/some-app\n" * 1000


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        "replicas:\n- {name: a, count: 1}  # kept\n\n# The apps.\n" + LONG,
        LONG + 'note: "a\nreplicas: in quotes"\n',
        "other: &same [x]\n" + LONG + "more: *same\n",
    ],
    ids=["absent", "first", "in quotes", "anchors"],
)
def test_a_long_file_gets_the_same_edit_through_its_sections(text):
    fields = [((0, "replicas", END), {"name": "b", "count": 0})]
    assert set_fields_in_sections(text, fields) == set_fields(text, fields) != text
