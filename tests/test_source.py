"""Rules that hold for all of the source, and that neither mypy nor import-linter can check."""

import ast
import re
from importlib import import_module
from string import Formatter

from core.model.reasons import Wording
from tests.support import ROOT

FILES = sorted(path for folder in ("core", "bot", "gpuwaste") for path in (ROOT / folder).rglob("*.py"))
SEAMS = ("core/sources/exporters", "core/sources/allocators", "core/actions")
VENDORS_NAMES = re.compile(r"DCGM_FI|vllm:|(nvidia|amd)[._]com[/_]")


def texts_in_code(path):
    """Every string but the docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [node.value for node in constants if isinstance(node.value, str)]


def test_no_vendors_metric_or_resource_is_named_outside_the_seams():
    outside = [path for path in FILES if not any(path.is_relative_to(ROOT / seam) for seam in SEAMS)]
    assert [(path.name, text) for path in outside for text in texts_in_code(path) if VENDORS_NAMES.search(text)] == []


def test_every_reason_is_given_exactly_the_facts_that_its_words_need():
    """A mistake here would otherwise show only when that rare reason is first given."""
    checked = 0
    for path in FILES:
        module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"))
        for call in ast.walk(ast.parse(path.read_text())):
            if not (
                isinstance(call, ast.Call) and getattr(call.func, "id", "") in ("Reason", "Caution", "DeclinedError")
            ):
                continue
            owner, _, name = ast.unparse(call.args[0]).partition(".")
            kind = getattr(getattr(module, owner, None), name, None)
            given = {keyword.arg for keyword in call.keywords}
            if isinstance(kind, Wording) and None not in given:
                needed = {field.partition(".")[0] for _, field, _, _ in Formatter().parse(kind.value) if field}
                assert given == needed, f"{path}:{call.lineno}"
                checked += 1
    assert checked > 100
