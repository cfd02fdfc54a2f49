"""Undoing a change puts back its own lines, in its own object, or nothing."""

import pytest

from core.model.remedies.undo import undone


def service(name, replicas, image="1"):
    return f"---\nkind: Deployment\nmetadata:\n  name: {name}\nspec:\n  replicas: {replicas}\n  image: {image}\n"


def pools(**minimums):
    entries = [f'  {{\n    min_count = {count}\n    name = "{name}"\n  }},\n' for name, count in minimums.items()]
    return f"node_pools = [\n{''.join(entries)}]\n"


def models(**replicas):
    return "models:\n" + "".join(f"- name: {name}\n  replicas: {count}\n" for name, count in replicas.items())


@pytest.mark.parametrize(
    ("before", "after", "today", "restored"),
    [
        (service("a", 4), service("a", 0), service("a", 0, "2"), service("a", 4, "2")),
        (service("a", 4), service("a", 0), service("b", 0) + service("a", 0), service("b", 0) + service("a", 4)),
        (pools(a=0, b=2), pools(a=0, b=0), pools(c=0, b=0, a=0), pools(c=0, b=2, a=0)),
        (models(a=0, b=2), models(a=0, b=0), models(b=0, a=0), models(b=2, a=0)),
        ("r:\n- a\n", "r:\n- a\n- ours\n", "r:\n- a\n- ours\n- theirs\n", "r:\n- a\n- theirs\n"),
        ("a: 1\nb: 2\nc: 3\n", "a: 1\nc: 3\n", "z: 0\na: 1\nc: 3\n", "z: 0\na: 1\nb: 2\nc: 3\n"),
        ("a: 1\r\n", "a: 0\r\n", "b: 2\r\na: 0\r\n", "b: 2\r\na: 1\r\n"),
        ("a: 1", "a: 0", "a: 0\nb: 2\n", "a: 1\nb: 2\n"),
    ],
    ids=["neighbour", "like object", "terraform", "list item", "added", "removed", "crlf", "last line"],
)
def test_only_the_changed_lines_go_back(before, after, today, restored):
    assert undone(before, after, today) == restored


@pytest.mark.parametrize(
    ("before", "after", "today"),
    [
        (service("a", 4), service("a", 0), service("a", 1)),
        (service("a", 4), service("a", 0), service("a", 4)),
        (service("a", 4), service("a", 0), service("b", 0)),
        (service("a", 4), service("a", 0), service("a", 0) * 2),
        (pools(a=2), pools(a=0), pools(a=1, b=0)),
    ],
    ids=["changed again", "put back", "another object", "twice", "another pool"],
)
def test_lines_that_are_not_surely_there_are_left_alone(before, after, today):
    assert undone(before, after, today) is None
