"""A pull request's words, as GitHub would render them."""

import re

import pytest
from markdown_it import MarkdownIt

from core.artifacts.pull_request import pull_request_for
from core.artifacts.search.proof import Proof
from core.model.base import replace
from core.model.reasons import Reason
from tests.support.values import HOSTILE, NOW, finding, findings_with_notes, hostile_finding, offer

APPROVED = {"approver_name": HOSTILE, "approved_at": NOW}


def test_names_stay_text_in_the_body_and_the_branch():
    pull = pull_request_for(offer(hostile_finding(), **APPROVED), [], "default")
    html = MarkdownIt("commonmark").enable("table").render(pull.body)
    outside_code = re.sub("<code>.*?</code>", "", html)
    assert "@here" in html
    assert not re.search("@here|<a |<h1|<em|channel", outside_code)
    assert len(re.findall("<td", html)) == 5
    assert re.fullmatch(r"gpuwaste/[a-z0-9-]+", pull.branch.rpartition("-id-")[0])
    assert pull.title.isprintable()


def test_a_body_for_thousands_of_workloads_fits_githubs_limit():
    pull = pull_request_for(offer(*(finding(f"{n}{'x' * 250}") for n in range(2000)), **APPROVED), [], "default")
    assert len(pull.body) < 65_536
    assert "And 1950 more." in pull.body


def test_a_weekly_rhythm_is_mentioned_among_any_number_of_notes():
    findings, weekly = findings_with_notes(60)
    assert weekly in pull_request_for(offer(*findings, **APPROVED), [], "default").body


def test_the_body_states_the_proof_of_source():
    approved = offer(finding("a"), **APPROVED)
    proof = Reason(Proof.VOUCHED_FOR, path="apps/ranker")
    proved = replace(approved, proposal=replace(approved.proposal, proofs=(proof,)))
    assert str(proof) in MarkdownIt("commonmark").render(pull_request_for(proved, [], "default").body)


def test_the_rows_add_up_and_a_cell_with_nothing_to_say_is_empty():
    findings = [*(finding(f"a{n}", 10.4) for n in range(5)), finding("waits", 0, team=None)]
    approved = offer(*findings, **APPROVED)
    html = MarkdownIt("commonmark").enable("table").render(pull_request_for(approved, [], "default").body)
    rows = [re.findall("<td.*?>(.*)</td>", row) for row in html.split("<tr>")[2:]]
    assert [row[1] for row in rows] == ["$11", "$11", "$10", "$10", "$10", ""]
    assert rows[-1][-1] == ""


@pytest.mark.parametrize(("freed_gpus", "is_explained"), [(2, True), (0.5, False), (None, False)])
def test_a_saving_that_is_more_than_the_waste_is_explained(freed_gpus, is_explained):
    approved = offer(finding(), **APPROVED)
    proposal = replace(approved.proposal, advice=replace(approved.proposal.advice, freed_gpus=freed_gpus))
    body = pull_request_for(replace(approved, proposal=proposal), [], "default").body
    assert ("cautious" in body) is is_explained
