"""Names from the cluster stay text in every format, and a table fits its terminal."""

import csv
import io
import re

import pytest
from markdown_it import MarkdownIt

from gpuwaste.output.formats import print_report
from tests.support.values import finding, hostile_finding, report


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


@pytest.mark.parametrize("columns", [60, 80, 140])
def test_the_table_fits_the_terminal_and_cuts_no_figure(printed, monkeypatch, columns):
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": str(columns), "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    output = re.sub(r"\x1b\[[\d;]*m", "", printed("table", finding("a-long-name-" * 6, 12345.0)))
    assert max(map(len, output.splitlines())) <= columns
    assert re.search(r"1 +3,086 +\$12,345", output)
