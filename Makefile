# Each target sets up what it needs inside the checkout: packages in .venv/, servers in .tools/.

PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest -n 3 --dist loadgroup
# The report's total mixes in statements, which are easier to cover.
BRANCHES_ALONE := import json, sys; share = json.load(sys.stdin)["totals"]["percent_branches_covered"]; \
	print(f"{share:.1f}% of branches"); sys.exit(share < 90)

# The tests start many processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE
# glibc would hand freed arrays back to the system, and fault them in again for the next test.
test test-slow coverage: export MALLOC_TOP_PAD_ = 64000000
test test-slow coverage: export MALLOC_ARENA_MAX = 1

.PHONY: demo test test-slow coverage lint test-servers

demo: .venv/installed-demo
	@$(BIN)/python -m sandbox.tools demo
	@$(BIN)/python -m sandbox.demo

test: test-servers
	$(BIN)/$(PYTEST) -m "not slow"

test-slow: test-servers
	$(BIN)/$(PYTEST) -m slow

coverage: test-servers
	$(BIN)/coverage erase
	$(BIN)/coverage run -m $(PYTEST)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report --skip-covered
	@$(BIN)/coverage json --quiet -o - | $(BIN)/python -c '$(BRANCHES_ALONE)'

test-servers: .venv/installed-dev
	@$(BIN)/python -m sandbox.tools test
	@$(BIN)/python -m sandbox.published

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stem names the extra to install.
.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpuwaste[$*] into .venv/"
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@$(BIN)/python -m compileall -q bot core gpuwaste  # as pip does for any install but an editable one
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "gpuwaste needs Python 3.11 or newer: install it, or name it, as in: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(PYTHON) cannot make virtual environments: install python3-venv" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
