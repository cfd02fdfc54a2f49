"""A pull request's words, as GitHub would render them."""

import re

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
