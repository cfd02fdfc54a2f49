"""Names from the cluster stay text in every format, and a table fits its terminal."""

import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from core.artifacts.plan import PlannedProposal
from core.model.waste.findings import Evidence
from core.model.words import percent
from core.service.proposals.plan import CheckoutPlan
from gpuwaste.output.sheet import Grid, print_sheet
from gpuwaste.output.waste.plan import print_plan
from gpuwaste.output.waste.report import print_report
from tests.support.values import finding, hostile_finding, offer, report


@pytest.fixture
def printed(capsys):
    def printed(format_, *findings):
        print_report(report(*findings), format_)
        return capsys.readouterr().out

    return printed


def test_a_terminal_gets_no_markup_or_escape_code_from_a_name(printed):
    output = printed("table", hostile_finding())
    assert "[red]e[/red]" in output
    assert "\x1b" not in output


def test_a_spreadsheet_gets_no_formula(printed):
    _, row = csv.reader(io.StringIO(printed("csv", hostile_finding())))
    assert sum(cell.startswith("'=1+1") for cell in row) == 6
    assert not any(cell.startswith("=") for cell in row)


def test_markdown_keeps_its_table_and_gains_no_link(printed):
    html = MarkdownIt("commonmark").enable("table").render(printed("markdown", hostile_finding()))
    assert len(re.findall("<td", html)) == 9
    assert not re.search("@here|<a |<h1|<em", re.sub("<code>.*?</code>", "", html))


@pytest.fixture
def at_width(monkeypatch, capsys):
    def at_width(columns, print_, *what):
        for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": str(columns), "TERM": "xterm"}.items():
            monkeypatch.setenv(name, value)
        print_(*what, "table")
        output = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
        assert max(map(len, output.splitlines())) <= columns
        return output

    return at_width


@pytest.mark.parametrize("columns", [60, 80, 140])
def test_the_table_fits_the_terminal_and_cuts_no_figure(at_width, columns):
    output = at_width(columns, print_report, report(finding("a-long-name-" * 6, 12345.0)))
    assert re.search(r"1 +3,086 +\$12,345", output)


@pytest.mark.parametrize("columns", [80, 120, 160])
def test_a_name_of_usual_length_is_in_one_piece_to_copy(at_width, columns):
    name = "jupyter-researcher-01-example-com"
    assert f"ml/{name}" in at_width(columns, print_report, report(finding(name)))
    grid = Grid("", ["Pod", "Image", "Evidence"], [[name, name, f"It is as busy as {name} is, and has been all day."]])
    assert at_width(columns, print_sheet, "Alerts", [grid]).count(name) == 3


def test_a_plan_has_the_cards_figures_and_cautions(capsys):
    note = "A weekly rhythm cannot be ruled out."
    proposal = offer(finding(cost=100, evidence=Evidence(summary="Idle", notes=(note,)))).proposal
    print_plan(CheckoutPlan([PlannedProposal(proposal, ())], [], 0, {}))
    output = capsys.readouterr().out
    assert "# Last 7 days: $100 wasted. If nothing changes: $672 a week." in output
    assert note in output


@pytest.mark.parametrize(
    ("share", "whole", "finer"),
    [(0, "0%", "0%"), (0.0004, "under 1%", "under 0.1%"), (0.409, "41%", "40.9%"), (0.9996, "over 99%", "over 99.9%")],
)
def test_rounding_makes_no_share_look_like_none_or_all(share, whole, finer):
    assert (percent(share), percent(share, 1)) == (whole, finer)
