# Each target sets up what it needs inside the checkout: packages in .venv/, servers in .tools/.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/installed-demo
	@$(BIN)/python -m sandbox.tools demo
	@$(BIN)/python -m sandbox.demo

test: .venv/installed-dev
	@$(BIN)/python -m sandbox.tools test
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The stem names the extra to install.
.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing gpuwaste[$*] into .venv/"
	@$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "gpuwaste needs Python 3.11 or newer: install it, or name it, as in: make PYTHON=python3.12" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || \
		{ echo "$(PYTHON) cannot make virtual environments: install python3-venv" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
