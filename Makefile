PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check lock reference

demo: .venv/installed
	$(BIN)/rankloop demo $(ARGS)

# The browser tests use the system's Chromium, or else one that Playwright fetches; with neither they are skipped.
test: .venv/installed
	@(command -v chromium || command -v chromium-browser || command -v google-chrome) >/dev/null || $(BIN)/playwright install chromium || true
	$(BIN)/pytest $(ARGS)

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	RANKLOOP_HOME=.mypy_cache/home $(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Rankloop needs Python 3.11 or later; try make PYTHON=python3.11" * (sys.version_info < (3, 11)) or 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo 'Installing torch and the rest, which takes a few minutes the first time.'
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[dev]'
	touch $@

# Records the versions in .venv. A local suffix such as torch's +cpu is left off, so that any build of it will do.
lock:
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' > requirements.lock

reference: .venv/installed
	$(BIN)/python -m tests.docs.reference > docs/reference.md
